//! Lists the log's files, and reads their lines in either direction, many at a time.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use memchr::{memchr_iter, memrchr_iter};

use crate::{EXTENSION, MAX_LINE_BYTES, ReadError};

pub(crate) const CHUNK_BYTES: usize = 128 << 10;

/// File systems date a change more coarsely than a record's `time` does.
const MODIFIED_SLACK: SignedDuration = SignedDuration::from_secs(2);

#[derive(Debug)]
pub(crate) struct LogFile {
    pub(crate) path: PathBuf,
    pub(crate) name: String,
    pub(crate) bytes: u64,
    /// No record in it is later.
    pub(crate) latest: Timestamp,
}

/// What a writer puts in a file's name.
pub(crate) struct Name<'a> {
    pub(crate) start: Timestamp,
    pub(crate) writer: &'a str,
    pub(crate) number: u64,
}

/// The files in `folder`, by name. No folder has none.
pub(crate) fn list(folder: &Path) -> io::Result<Vec<LogFile>> {
    let mut files = Vec::new();
    for entry in present(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        let path = entry.path();
        if path.extension().is_some_and(|extension| extension == EXTENSION)
            && let Some(found) = present(fs::metadata(&path))?.filter(fs::Metadata::is_file)
        {
            let modified = found.modified().ok().and_then(|time| Timestamp::try_from(time).ok());
            let latest =
                modified.and_then(|time| time.checked_add(MODIFIED_SLACK).ok()).unwrap_or(Timestamp::MAX);
            files.push(LogFile {
                path,
                name: entry.file_name().to_string_lossy().into_owned(),
                bytes: found.len(),
                latest,
            });
        }
    }
    files.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(files)
}

/// `None` for a file that is gone, as any may be at any time.
pub(crate) fn present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

pub(crate) fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> ReadError {
    move |cause| ReadError::Io { path: path.to_owned(), cause }
}

impl LogFile {
    pub(crate) fn named(&self) -> Option<Name<'_>> {
        let (start, rest) = self.name.strip_suffix(EXTENSION)?.strip_suffix('.')?.split_once('-')?;
        let (writer, number) = rest.split_once('-')?;
        Some(Name {
            start: Timestamp::from_millisecond(start.parse().ok()?).ok()?,
            writer,
            number: number.parse().ok()?,
        })
    }

    /// Visits each whole line from `offset` on, with its offset, while `visit` says true. Gives the offset
    /// reached. Of a line that is too long, only a part is visited.
    pub(crate) fn forwards(
        &self,
        mut offset: u64,
        mut visit: impl FnMut(u64, &[u8]) -> bool,
    ) -> io::Result<u64> {
        let Some(mut file) = present(File::open(&self.path))? else { return Ok(offset) };
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            let chunk = read_at(&mut file, offset, &mut buffer)?;
            let mut start = 0;
            for end in memchr_iter(b'\n', chunk) {
                if !visit(offset + start as u64, chunk.get(start..end).unwrap_or_default()) {
                    return Ok(offset + start as u64);
                }
                start = end + 1;
            }
            let length = chunk.len();
            offset += start as u64;
            if length < buffer.len() {
                return Ok(offset);
            }
            if start == 0 && !grow(&mut buffer) {
                if !visit(offset, &buffer) {
                    return Ok(offset);
                }
                offset += length as u64;
            }
        }
    }

    /// Like `forwards`, but from the last whole line to the first. It stops at a line that is too long.
    pub(crate) fn backwards(&self, mut visit: impl FnMut(u64, &[u8]) -> bool) -> io::Result<()> {
        let mut lines = Backwards::new(self);
        while lines.step()? && visit(lines.offset(), lines.line()) {}
        Ok(())
    }
}

/// A place in a file that moves towards its start, a line at a time. It keeps no file open.
pub(crate) struct Backwards<'f> {
    pub(crate) file: &'f LogFile,
    chunk: Vec<u8>,
    chunk_offset: u64,
    /// The current line's place in the chunk.
    line: Range<usize>,
}

impl<'f> Backwards<'f> {
    pub(crate) fn new(file: &'f LogFile) -> Self {
        Self { file, chunk: Vec::new(), chunk_offset: file.bytes, line: 0..0 }
    }

    /// Moves to the whole line before. Returns false if there is none, or it is too long.
    pub(crate) fn step(&mut self) -> io::Result<bool> {
        let (until, mut wanted) = (self.offset(), CHUNK_BYTES as u64);
        loop {
            let mut feeds = memrchr_iter(b'\n', self.chunk.get(..self.line.start).unwrap_or_default());
            let (end, start) = (feeds.next(), feeds.next().map(|feed| feed + 1));
            if let Some((start, end)) = start.or((self.chunk_offset == 0).then_some(0)).zip(end) {
                self.line = start..end;
                return Ok(true);
            }
            if self.chunk_offset == 0 || wanted > 2 * MAX_LINE_BYTES {
                return Ok(false);
            }
            let Some(mut file) = present(File::open(&self.file.path))? else { return Ok(false) };
            self.chunk_offset = until.saturating_sub(wanted);
            self.chunk.resize((until - self.chunk_offset) as usize, 0);
            self.chunk.shrink_to_fit();
            let length = read_at(&mut file, self.chunk_offset, &mut self.chunk)?.len();
            (self.line, wanted) = (length..length, wanted * 2);
        }
    }

    pub(crate) fn line(&self) -> &[u8] {
        self.chunk.get(self.line.clone()).unwrap_or_default()
    }

    pub(crate) fn offset(&self) -> u64 {
        self.chunk_offset + self.line.start as u64
    }
}

fn grow(buffer: &mut Vec<u8>) -> bool {
    let may = (buffer.len() as u64) < MAX_LINE_BYTES;
    if may {
        buffer.resize(buffer.len() * 2, 0);
    }
    may
}

/// Fills `buffer`, as far as the file goes.
fn read_at<'b>(file: &mut File, offset: u64, buffer: &'b mut [u8]) -> io::Result<&'b [u8]> {
    file.seek(SeekFrom::Start(offset))?;
    let mut filled = 0;
    while let Some(room) = buffer.get_mut(filled..).filter(|room| !room.is_empty()) {
        match file.read(room) {
            Ok(0) => break,
            Ok(read) => filled += read,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(buffer.get(..filled).unwrap_or_default())
}
