//! Writes records that came from other machines to local files, so that they can be read and searched as a log.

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
    files: VecDeque<MirrorFile>,
    files_created: u64,
}

#[derive(Debug)]
struct MirrorFile {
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
    /// Keeps records under `state_dir`, which must be private and hold no log.
    pub fn new(state_dir: &Path) -> io::Result<Self> {
        let folder = state_dir.join(FOLDER);
        fs::create_dir_all(&folder)?;
        Ok(Self { folder, files: VecDeque::new(), files_created: 0 })
    }

    /// Adds lines, but none twice, and then deletes the oldest files beyond 256 MiB or 4,096. Says how many of
    /// the lines were not records.
    pub fn add<'a>(&mut self, lines: impl IntoIterator<Item = &'a [u8]>) -> io::Result<usize> {
        let invalid = lines.into_iter().filter(|line| self.buffer(line).is_none()).count();
        self.files
            .iter_mut()
            .filter(|mirrored| !mirrored.unwritten.is_empty())
            .try_for_each(MirrorFile::write)?;
        let mut bytes: usize = self.files.iter().map(|mirrored| mirrored.bytes).sum();
        while (bytes > MAX_BYTES || self.files.len() > MAX_FILES)
            && let Some(oldest) = self.files.pop_front()
        {
            bytes -= oldest.bytes;
            fs::remove_file(oldest.path)?;
        }
        Ok(invalid)
    }

    /// Adds a line to its writer's unwritten bytes. Returns `None` if it is not a record.
    fn buffer(&mut self, line: &[u8]) -> Option<()> {
        let MirroredRecord { time, writer, seq } = serde_json::from_slice(line).ok()?;
        let time: Timestamp = time.parse().ok()?;
        // The writer becomes part of a file's name.
        let is_id = writer.len() == 16 && writer.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !is_id || line.len() as u64 >= MAX_LINE_BYTES || line.contains(&b'\n') {
            return None;
        }
        let mirrored = match self.files.iter_mut().rfind(|mirrored| mirrored.writer == writer) {
            // A batch is sent again when its reply is lost.
            Some(mirrored) if seq <= mirrored.last_seq => return Some(()),
            Some(mirrored) if mirrored.bytes < MAX_FILE_BYTES => mirrored,
            _ => {
                self.files_created += 1;
                let name =
                    format!("{:013}-{writer}-{:06}.{EXTENSION}", time.as_millisecond(), self.files_created);
                self.files.push_back(MirrorFile {
                    path: self.folder.join(name),
                    writer: writer.into(),
                    last_seq: seq,
                    latest: time,
                    bytes: 0,
                    unwritten: Vec::new(),
                });
                self.files.back_mut()?
            }
        };
        mirrored.unwritten.extend_from_slice(line);
        mirrored.unwritten.push(b'\n');
        mirrored.bytes += line.len() + 1;
        mirrored.last_seq = seq;
        mirrored.latest = mirrored.latest.max(time);
        Some(())
    }
}

impl MirrorFile {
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
