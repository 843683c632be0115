//! Files lines that other machines wrote, so that they can be read and searched as a log.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use callgate_os::private;
use jiff::Timestamp;
use serde::Deserialize;

use crate::{EXTENSION, FOLDER, MAX_LINE_BYTES};

const MAX_FILE_BYTES: usize = 8 << 20;
const MAX_BYTES: usize = 256 << 20;
const MAX_FILES: usize = 4096;

/// A copy of the latest records of many writers. Each writer has files of its own, which keeps them in order.
#[derive(Debug)]
pub struct Mirror {
    folder: PathBuf,
    /// Oldest first.
    parts: VecDeque<Part>,
    made: u64,
}

#[derive(Debug)]
struct Part {
    path: PathBuf,
    writer: String,
    last_seq: u64,
    latest: Timestamp,
    bytes: usize,
    unwritten: Vec<u8>,
}

#[derive(Deserialize)]
struct MirroredRecord<'a> {
    time: &'a str,
    writer: &'a str,
    seq: u64,
}

impl Mirror {
    /// Files records under `state_dir`, which must be private and hold no log.
    pub fn new(state_dir: &Path) -> io::Result<Self> {
        let folder = state_dir.join(FOLDER);
        fs::create_dir_all(&folder)?;
        Ok(Self { folder, parts: VecDeque::new(), made: 0 })
    }

    /// Adds lines, but none twice, and then deletes the oldest files beyond 256 MiB or 4,096. Says how many of
    /// the lines were not records.
    pub fn add<'a>(&mut self, lines: impl IntoIterator<Item = &'a [u8]>) -> io::Result<usize> {
        let foreign = lines.into_iter().filter(|line| self.place(line).is_none()).count();
        self.parts.iter_mut().filter(|part| !part.unwritten.is_empty()).try_for_each(Part::write)?;
        let mut bytes: usize = self.parts.iter().map(|part| part.bytes).sum();
        while (bytes > MAX_BYTES || self.parts.len() > MAX_FILES)
            && let Some(oldest) = self.parts.pop_front()
        {
            bytes -= oldest.bytes;
            fs::remove_file(oldest.path)?;
        }
        Ok(foreign)
    }

    fn place(&mut self, line: &[u8]) -> Option<()> {
        let MirroredRecord { time, writer, seq } = serde_json::from_slice(line).ok()?;
        let time: Timestamp = time.parse().ok()?;
        // The writer becomes part of a file's name.
        let is_id = writer.len() == 16 && writer.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !is_id || line.len() as u64 >= MAX_LINE_BYTES || line.contains(&b'\n') {
            return None;
        }
        let part = match self.parts.iter_mut().rfind(|part| part.writer == writer) {
            // A batch is sent again when its reply is lost.
            Some(part) if seq <= part.last_seq => return Some(()),
            Some(part) if part.bytes < MAX_FILE_BYTES => part,
            _ => {
                self.made += 1;
                let name = format!("{:013}-{writer}-{:06}.{EXTENSION}", time.as_millisecond(), self.made);
                self.parts.push_back(Part {
                    path: self.folder.join(name),
                    writer: writer.into(),
                    last_seq: seq,
                    latest: time,
                    bytes: 0,
                    unwritten: Vec::new(),
                });
                self.parts.back_mut()?
            }
        };
        part.unwritten.extend_from_slice(line);
        part.unwritten.push(b'\n');
        part.bytes += line.len() + 1;
        part.last_seq = seq;
        part.latest = part.latest.max(time);
        Some(())
    }
}

impl Part {
    fn write(&mut self) -> io::Result<()> {
        let lines = std::mem::take(&mut self.unwritten);
        let mut file = private::options().append(true).create(true).open(&self.path)?;
        file.write_all(&lines)?;
        // Readers take a file's time for that of its latest record, and the writer's clock may be ahead.
        if self.latest > Timestamp::now() {
            let since_epoch = std::time::Duration::from_millis(self.latest.as_millisecond().unsigned_abs());
            _ = file.set_modified(std::time::UNIX_EPOCH + since_epoch);
        }
        Ok(())
    }
}
