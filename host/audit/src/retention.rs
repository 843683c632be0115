//! Deletes old files, from the start of each writer's series, and leaves a mark of where its chain resumes.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use callgate_os::{lock, private};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::files::{self, LogFile, present};
use crate::raw::{self, RawRecord};
use crate::{AuditLog, Record, WriteError, encode};

const MAX_FILE_AGE: Duration = Duration::from_hours(24);
const MARK_EXTENSION: &str = "pruned";
const NOTICE_EXTENSION: &str = "due";
const LOCK_TRIES: u32 = 20;
const LOCK_PAUSE: Duration = Duration::from_millis(25);

/// A position in a writer's chain. Saved as `WRITER.pruned`, it marks the last record that retention deleted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ChainPosition {
    pub(crate) file: u64,
    pub(crate) seq: u64,
    pub(crate) hash: String,
}

impl AuditLog {
    /// Deletes this prefix's files whose records are all older than `keep`, and its oldest beyond `max_size` bytes.
    /// It blocks. Call it several times in each `keep`: it is also what ends a file for its age.
    pub fn prune(&self, keep: Duration, max_size: Option<u64>) -> Result<(), WriteError> {
        self.prune_at(Timestamp::now(), keep, max_size)
    }

    pub(crate) fn prune_at(
        &self,
        now: Timestamp,
        keep: Duration,
        max_size: Option<u64>,
    ) -> Result<(), WriteError> {
        // Files are deleted whole, so each must be a small part of what may be kept.
        self.series.lock().max_file_bytes = max_size.map(|bytes| bytes / 10);
        // Old files are deleted even if rotation fails, because a full disk makes it fail.
        let rotated = self.rotate(before(now, step(keep)));
        self.delete_confirmed(now, keep, max_size).and(rotated).map_err(|cause| self.failure(cause))
    }

    /// One reading of the clock may be far ahead. So a round that finds old files only saves its time in a notice. A
    /// round at least a [`step`] later deletes the files that were old at that time, and one before it drops the notice.
    fn delete_confirmed(&self, now: Timestamp, keep: Duration, max_size: Option<u64>) -> io::Result<()> {
        let folder = lock::for_folder(&self.folder).ok();
        if folder.as_ref().is_some_and(|folder| !try_lock_briefly(folder)) {
            return Ok(());
        }
        let name = encode::sha256_text(self.prefix.as_bytes());
        let notice = self.folder.join(name).with_extension(NOTICE_EXTENSION);
        let noticed = read_notice(&notice).filter(|time| *time <= now);
        let confirmed = Some(noticed.unwrap_or(now)).filter(|time| *time <= before(now, step(keep)));
        self.delete_old(confirmed.map_or(Timestamp::MIN, |time| before(time, keep)), max_size)?;

        if !self.has_old_files(before(now, keep))? {
            present(fs::remove_file(notice))?;
        } else if noticed.is_none() || confirmed.is_some() {
            let mut out = private::options().write(true).create(true).truncate(true).open(notice)?;
            out.write_all(now.to_string().as_bytes())?;
        }
        Ok(())
    }

    fn has_old_files(&self, cutoff: Timestamp) -> io::Result<bool> {
        for file in files::list(&self.folder)? {
            if file.named().is_some() && self.is_due(&file, cutoff, false)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn delete_old(&self, cutoff: Timestamp, max_size: Option<u64>) -> io::Result<()> {
        let files = files::list(&self.folder)?;
        let mut excess = max_size.map_or(Ok(0), |max_size| self.excess(&files, max_size))?;
        let mut series: HashMap<&str, Vec<(u64, &LogFile)>> = HashMap::new();
        for (name, file) in files.iter().filter_map(|file| Some((file.named()?, file))) {
            series.entry(name.writer).or_default().push((name.number, file));
        }
        series.values_mut().for_each(|files| files.sort_by_key(|(number, _)| std::cmp::Reverse(*number)));

        // Files are visited oldest first, but each writer's are deleted in the order of their numbers, so that its
        // chain has no gap. The two orders differ only if the clock stepped back.
        let mut kept = HashSet::new();
        for writer in files.iter().filter_map(|file| Some(file.named()?.writer)) {
            if !kept.contains(writer)
                && let Some((number, file)) = series.get_mut(writer).and_then(Vec::pop)
            {
                if self.is_due(file, cutoff, excess > 0)? && !lock::is_being_written(&file.path) {
                    self.delete(file, writer, number)?;
                    excess = excess.saturating_sub(file.bytes);
                } else {
                    kept.insert(writer);
                }
            }
        }
        // Listed again, since a writer may have moved on to a new file meanwhile.
        let remaining = files::list(&self.folder)?;
        let remaining: HashSet<_> = remaining.iter().filter_map(|file| Some(file.named()?.writer)).collect();
        for writer in series.keys().filter(|writer| !remaining.contains(*writer)) {
            present(fs::remove_file(ChainPosition::path(&self.folder, writer)))?;
        }
        Ok(())
    }

    /// By how many bytes this prefix's files are over `max_size`.
    fn excess(&self, files: &[LogFile], max_size: u64) -> io::Result<u64> {
        if files.iter().map(|file| file.bytes).sum::<u64>() <= max_size {
            return Ok(0);
        }
        let mut own = 0;
        for file in files {
            if last_record(file)?.is_some_and(|line| self.is_own(&line)) {
                own += file.bytes;
            }
        }
        Ok(own.saturating_sub(max_size))
    }

    fn is_own(&self, line: &[u8]) -> bool {
        RawRecord::of(line).is_some_and(|record| record.prefix == self.prefix.as_bytes())
    }

    fn is_due(&self, file: &LogFile, cutoff: Timestamp, over_size: bool) -> io::Result<bool> {
        if !over_size && file.named().is_some_and(|name| name.start >= cutoff) {
            return Ok(false);
        }
        let is_old = |line| raw::stamp_of(line).is_some_and(|(stamp, _)| *stamp < raw::stamp(cutoff));
        Ok(match &last_record(file)? {
            Some(line) => self.is_own(line) && (over_size || is_old(line)),
            // An empty file belongs to no prefix. A recent one is kept, since its writer may not have locked it yet.
            None => file.latest < if over_size { Timestamp::now() } else { cutoff },
        })
    }

    /// The mark comes first, so that a crash between the two does not look like tampering.
    fn delete(&self, file: &LogFile, writer: &str, number: u64) -> io::Result<()> {
        let before = ChainPosition::read(&self.folder, writer).unwrap_or_default();
        let mut mark = ChainPosition { file: number, ..before };
        if let Some(line) = last_record(file)? {
            mark.hash = encode::sha256_text(&line);
            let record = Record::parse(&String::from_utf8_lossy(&line), None).ok().flatten();
            mark.seq = record.map_or(mark.seq, |record| record.seq);
        }
        let draft = self.folder.join("mark.tmp");
        let mut out = private::options().write(true).create(true).truncate(true).open(&draft)?;
        out.write_all(&serde_json::to_vec(&mark)?)?;
        out.sync_data()?;
        fs::rename(draft, ChainPosition::path(&self.folder, writer))?;
        present(fs::remove_file(&file.path)).map(drop)
    }
}

impl ChainPosition {
    /// The start of a chain, if retention has deleted nothing of it.
    pub(crate) fn read(folder: &Path, writer: &str) -> io::Result<Self> {
        let Some(file) = present(File::open(Self::path(folder, writer)))? else { return Ok(Self::default()) };
        Ok(serde_json::from_reader(io::Read::take(file, 1024))?)
    }

    pub(crate) fn path(folder: &Path, writer: &str) -> PathBuf {
        folder.join(format!("{writer}.{MARK_EXTENSION}"))
    }
}

impl Default for ChainPosition {
    fn default() -> Self {
        Self { file: 0, seq: 0, hash: "0".repeat(64) }
    }
}

/// How long a file is written to, and how long an old one waits to be deleted.
fn step(keep: Duration) -> Duration {
    (keep / 10).min(MAX_FILE_AGE)
}

fn before(time: Timestamp, span: Duration) -> Timestamp {
    time.checked_sub(span).unwrap_or(Timestamp::MIN)
}

/// A notice that cannot be read counts as none, which only delays deletion.
fn read_notice(path: &Path) -> Option<Timestamp> {
    io::read_to_string(io::Read::take(File::open(path).ok()?, 64)).ok()?.parse().ok()
}

/// Returns false if another process keeps the lock to prune or verify. Pruning then waits for the next round.
fn try_lock_briefly(folder: &File) -> bool {
    (0..LOCK_TRIES).any(|_| {
        let busy = matches!(folder.try_lock(), Err(TryLockError::WouldBlock));
        if busy {
            thread::sleep(LOCK_PAUSE);
        }
        !busy
    })
}

/// The last line that is a record or, failing that, any line.
pub(crate) fn last_record(file: &LogFile) -> io::Result<Option<Vec<u8>>> {
    let mut last = None;
    file.backwards(|_, line| {
        last = Some(line.to_vec());
        RawRecord::of(line).is_none()
    })?;
    Ok(last)
}
