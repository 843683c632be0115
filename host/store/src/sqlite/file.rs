//! Notices that the database file was damaged, deleted or replaced, and opens it anew.
//!
//! SQLite would go on counting in a deleted file, which other processes no longer share.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use callgate_os::file::{Identity, ThrottledCheck, identity};
use parking_lot::Mutex;
use rusqlite::{Connection, Error, ErrorCode};

use super::open;
use crate::StoreError;

/// How long reopening waits for a lock. It is short because it blocks a runtime thread, and the next call tries
/// again.
const TIMEOUT: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub(super) struct File {
    dir: PathBuf,
    path: PathBuf,
    /// The file that the connection has open, or `None` if the connection is of no use.
    opened: Mutex<Option<Identity>>,
    seen: Mutex<ThrottledCheck>,
    generation: AtomicU64,
}

impl File {
    pub(super) fn new(dir: &Path) -> Self {
        let path = dir.join(open::FILE_NAME);
        let opened = Mutex::new(identity(&path));
        Self { dir: dir.to_owned(), path, opened, seen: Mutex::default(), generation: AtomicU64::new(0) }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn generation(&self) -> u64 {
        self.generation.load(Ordering::Relaxed)
    }

    pub(super) fn is_stale(&self) -> bool {
        let Some(opened) = *self.opened.lock() else { return true };
        !self.seen.lock().is_good(|| identity(&self.path) == Some(opened))
    }

    pub(super) fn record_error(&self, error: &Error) {
        if matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)) {
            *self.opened.lock() = None;
        }
    }

    pub(super) fn reopen(&self, connection: &mut Connection) -> Result<(), StoreError> {
        if !self.is_stale() {
            return Ok(());
        }
        *self.opened.lock() = None;
        self.generation.fetch_add(1, Ordering::Relaxed);
        // The old connection must close the write-ahead log before the file is reopened. The in-memory database
        // that replaces it has no tables, so every query fails if reopening does.
        *connection = Connection::open_in_memory()?;
        *connection = open::read_write(&self.dir, TIMEOUT)
            .map_err(|error| StoreError::Unavailable(error.to_string()))?;
        *self.opened.lock() = identity(&self.path);
        tracing::warn!("the store's file was damaged, deleted or replaced: going on with what it holds now");
        Ok(())
    }
}
