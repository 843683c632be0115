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
use crate::filter::Sieve;
use crate::head::{self, Head, Stamp};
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

/// Some calls, newest first.
#[derive(Debug, Default, Serialize)]
pub struct Page {
    /// Records as written, each with its outcome record as `outcome` if that was found.
    pub calls: Vec<Box<RawValue>>,
    /// What to pass as `before` for the calls before these.
    pub next: Option<String>,
}

/// A record's time, its file's name and its offset: the order of all records.
type Position<'a> = (Stamp, &'a str, u64);

impl Search {
    /// Searches the log under `state_dir`: all of it, or the records of one prefix.
    pub fn new(state_dir: &Path, prefix: Option<&str>) -> Self {
        Self { folder: state_dir.join(FOLDER), prefix: prefix.map(str::to_owned), tallies: Mutex::default() }
    }

    /// Up to `limit` calls, and at most 1,000 or about 8 MiB. Nothing is before a cursor that no page gave.
    pub fn newest(&self, filter: &Filter, before: Option<&str>, limit: usize) -> Result<Page, ReadError> {
        let before = before.map(|cursor| place_of(cursor).unwrap_or_default());
        let (files, limit) = (self.files()?, limit.clamp(1, MAX_PAGE_CALLS));
        let mut places = self.places(&files, filter, before, limit + 1, |head| head.is_call())?;
        let (mut page, mut bytes) = (Page::default(), 0);
        for _ in 0..limit {
            let Some((stamp, name, offset)) = places.pop_last() else { break };
            if let Some(file) = files.iter().find(|file| file.name == name)
                && let Some(call) = with_outcome(file, offset).map_err(unreadable(&file.path))?
            {
                bytes += call.get().len();
                page.calls.push(call);
            }
            page.next =
                (!places.is_empty()).then(|| format!("{}_{offset}_{name}", String::from_utf8_lossy(&stamp)));
            if bytes > MAX_PAGE_BYTES {
                break;
            }
        }
        Ok(page)
    }

    /// The time of the earliest among the last `count` records, of any event, that match.
    pub fn start_of_last(&self, filter: &Filter, count: usize) -> Result<Option<Timestamp>, ReadError> {
        let files = self.files()?;
        let places = self.places(&files, filter, None, count.max(1), |_| true)?;
        Ok(places.first().and_then(|(stamp, ..)| head::time(stamp)))
    }

    /// The most recently changed comes first.
    pub(crate) fn files(&self) -> Result<Vec<LogFile>, ReadError> {
        let mut files = files::list(&self.folder).map_err(unreadable(&self.folder))?;
        files.sort_by_key(|file| Reverse(file.latest));
        Ok(files)
    }

    fn places<'f>(
        &self,
        files: &'f [LogFile],
        filter: &Filter,
        before: Option<Position<'_>>,
        count: usize,
        wanted: impl Fn(&Head<'_>) -> bool,
    ) -> Result<BTreeSet<Position<'f>>, ReadError> {
        let mut places = BTreeSet::new();
        if self.prefix.as_ref().zip(filter.prefix.as_ref()).is_some_and(|(own, asked)| own != asked) {
            return Ok(places);
        }
        let sieve =
            Sieve::new(Filter { prefix: self.prefix.clone().or(filter.prefix.clone()), ..filter.clone() });
        // Nothing earlier than this can be among the answers.
        let mut floor = sieve.since.unwrap_or_default();
        for file in files.iter().filter(|file| sieve.spans(file)) {
            let too_new =
                before.zip(file.named()).is_some_and(|((stamp, ..), name)| stamp < head::stamp(name.start));
            if too_new || head::stamp(file.latest) < floor {
                continue;
            }
            file.backwards(|offset, line| {
                let Some((stamp, _)) = head::stamp_of(line) else { return true };
                let place = (*stamp, file.name.as_str(), offset);
                if *stamp < floor {
                    return false;
                }
                if before.is_none_or(|before| place < before)
                    && !sieve.rejects(line)
                    && Head::of(line).is_some_and(|head| wanted(&head))
                {
                    places.insert(place);
                    if places.len() > count {
                        places.pop_first();
                        floor = places.first().map_or(floor, |(stamp, ..)| *stamp);
                    }
                }
                true
            })
            .map_err(unreadable(&file.path))?;
        }
        Ok(places)
    }
}

fn place_of(cursor: &str) -> Option<Position<'_>> {
    let (stamp, rest) = cursor.split_once('_')?;
    let (offset, name) = rest.split_once('_')?;
    Some((stamp.as_bytes().try_into().ok()?, name, offset.parse().ok()?))
}

/// The call at `offset`. `None` if it is damaged or gone.
fn with_outcome(file: &LogFile, offset: u64) -> io::Result<Option<Box<RawValue>>> {
    let (mut text, mut id) = (Vec::new(), None);
    file.forwards(offset, |at, line| {
        let head = Head::of(line);
        if at == offset {
            text.extend_from_slice(line);
            let allowed = head.filter(|head| head.field("decision").is_some_and(|word| *word == *b"allow"));
            id = allowed.and_then(|head| head.field("call_id")).map(|id| id.into_owned());
            return id.is_some();
        }
        let found =
            head.is_some_and(|head| head.is_outcome() && head.field("call_id").as_deref() == id.as_deref());
        if found && serde_json::from_slice::<&RawValue>(line).is_ok() {
            text.pop();
            text.extend_from_slice(&[br#","outcome":"#, line, b"}"].concat());
        }
        !found && at < offset + text.len() as u64 + NEARBY_BYTES
    })?;
    Ok(serde_json::from_slice(&text).ok())
}
