//! Finds the newest records, by reading files from their ends.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::files::{self, LogFile, unreadable};
use crate::filter::CompiledFilter;
use crate::raw::{self, RawRecord, Stamp};
use crate::summary::Tally;
use crate::{FOLDER, Filter, ReadError};

const MAX_PAGE_CALLS: usize = 1000;
const MAX_PAGE_BYTES: usize = 8 << 20;

/// How far after a call its outcome is looked for.
const NEARBY_BYTES: u64 = 1 << 20;

/// Answers questions about the log. Every method blocks.
#[derive(Debug)]
pub struct Search {
    pub(crate) folder: PathBuf,
    pub(crate) prefix: Option<String>,
    /// The most recently used comes first.
    pub(crate) tallies: Mutex<VecDeque<Tally>>,
}

/// Some decisions on tools, resources, prompts and unknown methods, newest first.
#[derive(Debug, Default, Serialize)]
pub struct Page {
    /// Records as written, each with its outcome record as `outcome` if that was found.
    pub calls: Vec<Box<RawValue>>,
    /// What to pass as `before` for the calls before these.
    pub next: Option<String>,
}

/// A record's time, its file's name and its offset. Sorting by these puts all records in one order.
type Position<'a> = (Stamp, &'a str, u64);

impl Search {
    /// Searches the log under `state_dir`: all of it, or the records of one prefix.
    pub fn new(state_dir: &Path, prefix: Option<&str>) -> Self {
        Self { folder: state_dir.join(FOLDER), prefix: prefix.map(str::to_owned), tallies: Mutex::default() }
    }

    /// Returns up to `limit` decisions, and at most 1,000 or about 8 MiB. An invalid `before` gives an empty page.
    pub fn newest(&self, filter: &Filter, before: Option<&str>, limit: usize) -> Result<Page, ReadError> {
        let before = before.map(|cursor| parse_cursor(cursor).unwrap_or_default());
        let (files, limit) = (self.files()?, limit.clamp(1, MAX_PAGE_CALLS));
        let mut positions = self.positions(&files, filter, before, limit + 1, |record| record.is_call())?;
        let (mut page, mut bytes) = (Page::default(), 0);
        for _ in 0..limit {
            let Some((stamp, name, offset)) = positions.pop_last() else { break };
            if let Some(file) = files.iter().find(|file| file.name == name)
                && let Some(call) = with_outcome(file, offset).map_err(unreadable(&file.path))?
            {
                bytes += call.get().len();
                page.calls.push(call);
            }
            page.next = (!positions.is_empty())
                .then(|| format!("{}_{offset}_{name}", String::from_utf8_lossy(&stamp)));
            if bytes > MAX_PAGE_BYTES {
                break;
            }
        }
        Ok(page)
    }

    /// The time of the earliest among the last `count` records, of any event, that match.
    pub fn start_of_last(&self, filter: &Filter, count: usize) -> Result<Option<Timestamp>, ReadError> {
        let files = self.files()?;
        let positions = self.positions(&files, filter, None, count.max(1), |_| true)?;
        Ok(positions.first().and_then(|(stamp, ..)| raw::time(stamp)))
    }

    /// Lists the log's files, the most recently changed first.
    pub(crate) fn files(&self) -> Result<Vec<LogFile>, ReadError> {
        let mut files = files::list(&self.folder).map_err(unreadable(&self.folder))?;
        files.sort_by_key(|file| Reverse(file.latest));
        Ok(files)
    }

    fn positions<'f>(
        &self,
        files: &'f [LogFile],
        filter: &Filter,
        before: Option<Position<'_>>,
        count: usize,
        wanted: impl Fn(&RawRecord<'_>) -> bool,
    ) -> Result<BTreeSet<Position<'f>>, ReadError> {
        let mut positions = BTreeSet::new();
        if self.prefix.as_ref().zip(filter.prefix.as_ref()).is_some_and(|(own, asked)| own != asked) {
            return Ok(positions);
        }
        let filter = CompiledFilter::new(Filter {
            prefix: self.prefix.clone().or(filter.prefix.clone()),
            ..filter.clone()
        });
        // Nothing earlier than this can be among the answers.
        let mut earliest = filter.since.unwrap_or_default();
        for file in files.iter().filter(|file| filter.overlaps(file)) {
            let too_new =
                before.zip(file.named()).is_some_and(|((stamp, ..), name)| stamp < raw::stamp(name.start));
            if too_new || raw::stamp(file.latest) < earliest {
                continue;
            }
            file.backwards(|offset, line| {
                let Some((stamp, _)) = raw::stamp_of(line) else { return true };
                let position = (*stamp, file.name.as_str(), offset);
                if *stamp < earliest {
                    return false;
                }
                if before.is_none_or(|before| position < before)
                    && !filter.rejects(line)
                    && RawRecord::of(line).is_some_and(|record| wanted(&record))
                {
                    positions.insert(position);
                    if positions.len() > count {
                        positions.pop_first();
                        earliest = positions.first().map_or(earliest, |(stamp, ..)| *stamp);
                    }
                }
                true
            })
            .map_err(unreadable(&file.path))?;
        }
        Ok(positions)
    }
}

fn parse_cursor(cursor: &str) -> Option<Position<'_>> {
    let (stamp, rest) = cursor.split_once('_')?;
    let (offset, name) = rest.split_once('_')?;
    Some((stamp.as_bytes().try_into().ok()?, name, offset.parse().ok()?))
}

/// Reads the decision at `offset`, and adds its outcome record. Returns `None` if it is damaged or deleted.
fn with_outcome(file: &LogFile, offset: u64) -> io::Result<Option<Box<RawValue>>> {
    let (mut text, mut id) = (Vec::new(), None);
    file.forwards(offset, |at, line| {
        let record = RawRecord::of(line);
        if at == offset {
            text.extend_from_slice(line);
            let allowed =
                record.filter(|record| record.field("decision").is_some_and(|word| *word == *b"allow"));
            id = allowed.and_then(|record| record.field("call_id")).map(|id| id.into_owned());
            return id.is_some();
        }
        let found = record
            .is_some_and(|record| record.is_outcome() && record.field("call_id").as_deref() == id.as_deref());
        if found && serde_json::from_slice::<&RawValue>(line).is_ok() {
            text.pop();
            text.extend_from_slice(&[br#","outcome":"#, line, b"}"].concat());
        }
        !found && at < offset + text.len() as u64 + NEARBY_BYTES
    })?;
    Ok(serde_json::from_slice(&text).ok())
}
