//! Merges every writer's files by time.
//!
//! Each file has a small cursor in a heap, and only the few that were read last are open.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::files::{self, CHUNK_BYTES, unreadable};
use crate::filter::CompiledFilter;
use crate::{FOLDER, Filter, MAX_LINE_BYTES, Record};

pub(crate) const MAX_OPEN_FILES: usize = 32;

/// An iterator over the log, oldest first. It goes on after an error, and after [`Reader::poll`].
#[derive(Debug)]
pub struct Reader {
    folder: PathBuf,
    filter: CompiledFilter,
    unread: BinaryHeap<Reverse<Cursor>>,
    finished: Vec<Cursor>,
    /// The most recently used comes first.
    pub(crate) open: VecDeque<OpenFile>,
}

/// A record, as written and as parsed.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The line, without its line feed.
    pub line: String,
    /// What it says.
    pub record: Record,
}

/// A part of the log that could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The folder, or the rest of one file.
    #[error("cannot read {path:?}: {cause}")]
    Io {
        /// The folder or the file.
        path: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
    /// One line.
    #[error("cannot read line {line} of {path:?}: {problem}")]
    Damaged {
        /// The file.
        path: PathBuf,
        /// The line's number, from 1.
        line: u64,
        /// What is wrong with it.
        problem: String,
    },
}

/// How far a file has been read. The order of the fields is the order of the merge.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Cursor {
    /// The time of the next record, or of the previous one until the next has been read.
    time: Timestamp,
    path: PathBuf,
    offset: u64,
    lines: u64,
    /// The file's size at the last poll.
    size: u64,
}

#[derive(Debug)]
pub(crate) struct OpenFile {
    path: PathBuf,
    bytes: BufReader<File>,
    /// The line at the cursor, if it was read before its turn.
    ahead: Option<Line>,
}

#[derive(Debug)]
struct Line {
    length: u64,
    /// More than one for a run of lines that the filter rejects.
    count: u64,
    /// `None` if the filter rejects it.
    entry: Result<Option<Entry>, String>,
}

impl Reader {
    /// Reads the log under `state_dir`: all of it, or the records of one prefix. No log reads as empty.
    pub fn open(state_dir: &Path, prefix: Option<&str>) -> Result<Self, ReadError> {
        Self::filtered(state_dir, Filter { prefix: prefix.map(str::to_owned), ..Filter::default() })
    }

    /// Reads the records that match. Damage is reported only where it may hide one.
    pub fn filtered(state_dir: &Path, filter: Filter) -> Result<Self, ReadError> {
        let mut reader = Self {
            folder: state_dir.join(FOLDER),
            filter: CompiledFilter::new(filter),
            unread: BinaryHeap::new(),
            finished: Vec::new(),
            open: VecDeque::new(),
        };
        reader.poll()?;
        Ok(reader)
    }

    /// Looks for new records and files, which the iterator then yields. To follow the log, call this
    /// each time the iterator ends, after a pause.
    pub fn poll(&mut self) -> Result<(), ReadError> {
        let files = files::list(&self.folder).map_err(unreadable(&self.folder))?;
        let mut sizes: HashMap<_, _> = files
            .into_iter()
            .filter(|file| self.filter.overlaps(file))
            .map(|file| (file.path, file.bytes))
            .collect();
        for Reverse(cursor) in &self.unread {
            sizes.remove(&cursor.path);
        }
        for cursor in std::mem::take(&mut self.finished) {
            match sizes.remove(&cursor.path) {
                Some(size) if size == cursor.size => self.finished.push(cursor),
                Some(size) => self.unread.push(Reverse(Cursor { size, ..cursor })),
                None => {}
            }
        }
        for (path, size) in sizes {
            self.unread.push(Reverse(Cursor { time: Timestamp::MIN, path, offset: 0, lines: 0, size }));
        }
        Ok(())
    }

    /// The line at `cursor`, and its file. `None` at the end, where the file is closed.
    fn line_at(&mut self, cursor: &Cursor) -> io::Result<Option<(Line, OpenFile)>> {
        let position = self.open.iter().position(|file| file.path.as_os_str() == cursor.path.as_os_str());
        let mut file = match position.and_then(|position| self.open.remove(position)) {
            Some(file) => file,
            None => {
                self.open.truncate(MAX_OPEN_FILES - 1);
                OpenFile::at(cursor)?
            }
        };
        let line = match file.ahead.take() {
            Some(line) => Some(line),
            None => file.read_line(&self.filter)?,
        };
        Ok(line.map(|line| (line, file)))
    }
}

impl Iterator for Reader {
    type Item = Result<Entry, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let Reverse(mut cursor) = self.unread.pop()?;
            let (line, mut file) = match self.line_at(&cursor) {
                Ok(Some(found)) => found,
                // A file may be deleted at any time, and that is no damage.
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                    let path = cursor.path.clone();
                    self.finished.push(cursor);
                    return Some(Err(ReadError::Io { path, cause }));
                }
                Ok(None) | Err(_) => {
                    self.finished.push(cursor);
                    continue;
                }
            };
            if let Ok(Some(entry)) = &line.entry {
                cursor.time = entry.record.time;
            }
            let item = if self.unread.peek().is_some_and(|Reverse(other)| *other < cursor) {
                file.ahead = Some(line);
                None
            } else {
                cursor.advance(line)
            };
            self.open.push_front(file);
            self.unread.push(Reverse(cursor));
            if item.is_some() {
                return item;
            }
        }
    }
}

impl Cursor {
    fn advance(&mut self, line: Line) -> Option<Result<Entry, ReadError>> {
        self.offset += line.length;
        self.lines += line.count;
        let damaged = |problem| ReadError::Damaged { path: self.path.clone(), line: self.lines, problem };
        line.entry.map_err(damaged).transpose()
    }
}

impl OpenFile {
    fn at(cursor: &Cursor) -> io::Result<Self> {
        let mut file = File::open(&cursor.path)?;
        file.seek(SeekFrom::Start(cursor.offset))?;
        Ok(Self {
            path: cursor.path.clone(),
            bytes: BufReader::with_capacity(CHUNK_BYTES, file),
            ahead: None,
        })
    }

    /// A last line with no line feed is torn or still being written, and is left for a later poll.
    fn read_line(&mut self, filter: &CompiledFilter) -> io::Result<Option<Line>> {
        let buffered = self.bytes.fill_buf()?;
        let (mut start, mut count) = (0, 0);
        for end in memchr::memchr_iter(b'\n', buffered) {
            if !buffered.get(start..end).is_some_and(|line| filter.rejects(line)) {
                break;
            }
            (start, count) = (end + 1, count + 1);
        }
        if count > 0 {
            self.bytes.consume(start);
            return Ok(Some(Line { length: start as u64, count, entry: Ok(None) }));
        }
        let mut bytes = Vec::new();
        let mut length = 0;
        loop {
            bytes.clear();
            length += self.bytes.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)? as u64;
            if bytes.ends_with(b"\n") {
                break;
            }
            if (bytes.len() as u64) < MAX_LINE_BYTES {
                return Ok(None);
            }
        }
        bytes.pop();
        let entry = if length > MAX_LINE_BYTES {
            Err(format!("it is longer than {MAX_LINE_BYTES} bytes"))
        } else if filter.rejects(&bytes) {
            Ok(None)
        } else {
            parse(bytes, filter.conditions.prefix.as_deref())
        };
        Ok(Some(Line { length, count: 1, entry }))
    }
}

fn parse(bytes: Vec<u8>, prefix: Option<&str>) -> Result<Option<Entry>, String> {
    let line = String::from_utf8(bytes).map_err(|_| "it is not UTF-8".to_owned())?;
    let record = Record::parse(&line, prefix)?;
    Ok(record.map(|record| Entry { line, record }))
}
