//! Runs transactions from async code.
//!
//! A transaction takes less time than waking another thread, so it runs on the caller's thread. It never spans an
//! `await`, so dropping a future cannot leave one open.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, Result};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::file::File;
use super::{checkpoint, open};
use crate::StoreError;

/// How long a call waits for the lock. It is under two seconds, so that even a busy runtime reports the error by
/// then.
const TIMEOUT: Duration = Duration::from_millis(1800);

/// How many times the lock is tried before sleeping. It is usually free within microseconds, sooner than a timer
/// fires.
const TRIES_PER_PAUSE: u32 = 8;

/// The pause never grows: backing off would favour newcomers over those who have waited longest.
const PAUSE: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
pub(super) enum Access {
    Read,
    Write,
}

#[derive(Debug)]
pub(super) struct Database {
    /// This mutex is fair, so calls run in order of arrival. Only its holder competes with other processes for the
    /// file.
    connection: Mutex<Connection>,
    file: Option<File>,
}

impl Database {
    pub(super) fn new(connection: Connection) -> Self {
        Self { connection: Mutex::new(connection), file: None }
    }

    pub(super) fn in_file(state_dir: &Path) -> Result<Self, StoreError> {
        let connection = Mutex::new(open::read_write(state_dir, open::TIMEOUT)?);
        Ok(Self { connection, file: Some(File::new(state_dir)) })
    }

    /// Returns a number that changes each time the file is reopened. A counter's id is valid only within one
    /// generation.
    pub(super) fn generation(&self) -> u64 {
        self.file.as_ref().map_or(0, File::generation)
    }

    /// Leaves no copy of a deleted approval in the files. What a failure leaves, the next call erases.
    pub(super) async fn erase_deleted(&self) {
        let Some(Ok(path)) = self.file.as_ref().map(|file| std::path::absolute(file.path())) else { return };
        let is_due = |db: &Connection, _| {
            db.prepare_cached("SELECT erased < deleted FROM upkeep")?.query_row([], |row| row.get(0))
        };
        if self.run(Access::Read, is_due).await.unwrap_or(false)
            && let Ok(outcome) = tokio::task::spawn_blocking(move || checkpoint::erase_deleted(&path)).await
            && !is_busy(&outcome)
            && let Err(error) = outcome
        {
            tracing::warn!(%error, "cannot erase deleted approvals from the store's files");
        }
    }

    /// Runs `work` in a transaction, and tells it how many milliseconds it had to wait.
    pub(super) async fn run<T: Send>(
        &self,
        access: Access,
        work: impl Fn(&Connection, u64) -> Result<T> + Send + Sync,
    ) -> Result<T, StoreError> {
        if let Some(file) = self.file.as_ref().filter(|file| file.is_stale()) {
            let mut connection = timeout(TIMEOUT, self.connection.lock()).await.map_err(|_| locked())?;
            file.reopen(&mut connection)?;
        }
        if let Ok(connection) = self.connection.try_lock() {
            let outcome = transaction(&connection, access, |db| work(db, 0));
            if !is_busy(&outcome) {
                return self.checked(outcome);
            }
        }
        match timeout(TIMEOUT, self.wait_and_run(access, work)).await {
            Ok(outcome) => self.checked(outcome),
            Err(_) => Err(locked()),
        }
    }

    fn checked<T>(&self, outcome: Result<T>) -> Result<T, StoreError> {
        if let (Some(file), Err(error)) = (&self.file, &outcome) {
            file.record_error(error);
        }
        Ok(outcome?)
    }

    async fn wait_and_run<T: Send>(
        &self,
        access: Access,
        work: impl Fn(&Connection, u64) -> Result<T> + Send + Sync,
    ) -> Result<T> {
        let started = Instant::now();
        let connection = self.connection.lock().await;
        loop {
            for _ in 0..TRIES_PER_PAUSE {
                let waited_ms = u64::try_from(started.elapsed().as_millis()).unwrap_or(u64::MAX);
                let outcome = transaction(&connection, access, |db| work(db, waited_ms));
                if !is_busy(&outcome) {
                    return outcome;
                }
                tokio::task::yield_now().await;
            }
            sleep(PAUSE).await;
        }
    }
}

fn locked() -> StoreError {
    StoreError::Unavailable(format!("it stayed locked for {TIMEOUT:?}"))
}

/// Unlike rusqlite's own transactions, this does not parse `BEGIN` and `COMMIT` anew each time.
pub(super) fn transaction<T>(
    db: &Connection,
    access: Access,
    work: impl FnOnce(&Connection) -> Result<T>,
) -> Result<T> {
    let _rollback = RollbackUnlessCommitted(db);
    let begin = match access {
        Access::Read => "BEGIN",
        Access::Write => "BEGIN IMMEDIATE",
    };
    db.prepare_cached(begin)?.execute([])?;
    let value = work(db)?;
    db.prepare_cached("COMMIT")?.execute([])?;
    Ok(value)
}

pub(super) fn is_busy<T>(outcome: &Result<T>) -> bool {
    matches!(outcome, Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy))
}

struct RollbackUnlessCommitted<'a>(&'a Connection);

impl Drop for RollbackUnlessCommitted<'_> {
    fn drop(&mut self) {
        if !self.0.is_autocommit()
            && let Err(error) = self.0.execute_batch("ROLLBACK")
        {
            tracing::warn!(%error, "cannot roll back a transaction in the store");
        }
    }
}
