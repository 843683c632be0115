//! Finds the newest records, by reading files from their ends.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::files::{self, LogFile, unreadable};
use crate::filter::CompiledFilter;
use crate::join::LaterRecords;
use crate::merge::{Position, newest_first};
use crate::raw::{self, RawRecord};
use crate::summary::Tally;
use crate::{FOLDER, Filter, ReadError};

const MAX_PAGE_CALLS: usize = 1000;
const MAX_PAGE_BYTES: usize = 8 << 20;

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
    /// Records as written, each with its `labels`, and with its `outcome` record or the `answer` to its request
    /// for approval if there is one.
    pub calls: Vec<Box<RawValue>>,
    /// What to pass as `before` for the calls before these.
    pub next: Option<String>,
}

impl Search {
    /// Searches the log under `state_dir`: all of it, or the records of one prefix.
    pub fn new(state_dir: &Path, prefix: Option<&str>) -> Self {
        Self { folder: state_dir.join(FOLDER), prefix: prefix.map(str::to_owned), tallies: Mutex::default() }
    }

    /// Returns up to `limit` decisions, and at most 1,000 or about 8 MiB. An invalid `before` gives an empty page.
    pub fn newest(&self, filter: &Filter, before: Option<&str>, limit: usize) -> Result<Page, ReadError> {
        let before = before.map(|cursor| parse_cursor(cursor).unwrap_or_default());
        let (mut page, mut bytes, mut last) = (Page::default(), 0, None);
        let Some(filter) = self.compile(filter) else { return Ok(page) };
        let (limit, mut later) = (limit.clamp(1, MAX_PAGE_CALLS), LaterRecords::default());
        newest_first(&self.files()?, |position, line| {
            let Some(record) = RawRecord::of(line) else { return true };
            let Some(call) = later.join(&record, line) else { return true };
            if before.is_some_and(|before| position >= before) || !filter.accepts(&record, &call) {
                return true;
            }
            if page.calls.len() == limit || bytes > MAX_PAGE_BYTES {
                page.next = last.take();
                return false;
            }
            if let Some(json) = call.to_json() {
                bytes += json.get().len();
                page.calls.push(json);
                last = Some(cursor(position));
            }
            true
        })?;
        Ok(page)
    }

    /// The time of the earliest among the last `count` records, of any event, that match.
    pub fn start_of_last(&self, filter: &Filter, count: usize) -> Result<Option<Timestamp>, ReadError> {
        let Some(filter) = self.compile(filter) else { return Ok(None) };
        let mut files = self.files()?;
        files.retain(|file| filter.overlaps(file));
        let (mut found, mut earliest) = (0, None);
        newest_first(&files, |(stamp, ..), line| {
            if !filter.rejects(line) {
                (found, earliest) = (found + 1, Some(stamp));
            }
            found < count.max(1) && filter.since.is_none_or(|since| since <= stamp)
        })?;
        Ok(earliest.as_ref().and_then(raw::time))
    }

    pub(crate) fn files(&self) -> Result<Vec<LogFile>, ReadError> {
        files::list(&self.folder).map_err(unreadable(&self.folder))
    }

    /// `None` if the filter asks for a prefix other than this search's.
    fn compile(&self, filter: &Filter) -> Option<CompiledFilter> {
        if self.prefix.as_ref().zip(filter.prefix.as_ref()).is_some_and(|(own, asked)| own != asked) {
            return None;
        }
        let prefix = self.prefix.clone().or(filter.prefix.clone());
        Some(CompiledFilter::new(Filter { prefix, ..filter.clone() }))
    }
}

fn cursor((stamp, name, offset): Position<'_>) -> String {
    format!("{}_{offset}_{name}", String::from_utf8_lossy(&stamp))
}

fn parse_cursor(cursor: &str) -> Option<Position<'_>> {
    let (stamp, rest) = cursor.split_once('_')?;
    let (offset, name) = rest.split_once('_')?;
    Some((stamp.as_bytes().try_into().ok()?, name, offset.parse().ok()?))
}
