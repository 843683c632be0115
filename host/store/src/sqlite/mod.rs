//! The embedded store: one SQLite file that any number of processes share.

mod checkpoint;
mod counter;
mod database;
mod file;
mod group_commit;
mod list;
mod open;
mod state;
mod sweep;
mod take;
#[cfg(test)]
mod tests;
mod upgrade;

use std::path::Path;
use std::sync::Arc;

use rusqlite::{Connection, ErrorCode};
use tokio::runtime::{Handle, RuntimeFlavor};

use self::database::{Access, Database};
use self::state::{Capacity, StateRow};
use crate::limit::{MAX_COUNTERS, MAX_NAME_BYTES, MAX_STATE_BYTES, MAX_STATES, bounded_ms, validate};
use crate::{APPROVALS, Gauge, Limit, Peek, Receipt, Store, StoreError, StoreFuture, Take, Versioned};

const STATE_CAPACITY: Capacity = Capacity { states: MAX_STATES, bytes: MAX_STATE_BYTES };

/// A handle on the counters and states of one prefix in a SQLite store. Clones share a connection.
#[derive(Clone, Debug)]
pub struct SqliteStore {
    database: Arc<Database>,
    prefix: String,
    max_counters: i64,
    capacity: Capacity,
    group: Arc<group_commit::Group>,
}

impl SqliteStore {
    /// Opens the store in `state_dir`, creating both if need be. Blocks while another process does so.
    pub fn open(state_dir: &Path, prefix: &str) -> Result<Self, StoreError> {
        Ok(Self::new(Database::in_file(state_dir)?, prefix))
    }

    /// Opens the store for reading, without creating or changing any file. A missing store reads as empty, and
    /// every write fails.
    pub fn read_only(state_dir: &Path, prefix: &str) -> Result<Self, StoreError> {
        Ok(Self::new(Database::new(open::read_only(state_dir)?), prefix))
    }

    /// An empty store that lasts as long as its handles.
    pub fn in_memory(prefix: &str) -> Result<Self, StoreError> {
        Ok(Self::new(Database::new(open::in_memory()?), prefix))
    }

    /// A handle on another prefix of the same store.
    #[must_use]
    pub fn with_prefix(&self, prefix: &str) -> Self {
        Self { prefix: prefix.to_owned(), group: Arc::default(), ..self.clone() }
    }

    fn new(database: Database, prefix: &str) -> Self {
        let database = Arc::new(database);
        Self {
            database,
            prefix: prefix.to_owned(),
            max_counters: MAX_COUNTERS,
            capacity: STATE_CAPACITY,
            group: Arc::default(),
        }
    }

    fn row<'a>(&'a self, key: &'a str, now_ms: u64) -> Result<StateRow<'a>, StoreError> {
        if key.len() > MAX_NAME_BYTES {
            return Err(StoreError::LongKey(MAX_NAME_BYTES));
        }
        Ok(StateRow { prefix: &self.prefix, key, now: bounded_ms(now_ms) })
    }

    /// Charges the limits inside a transaction. The time spent waiting for the lock is added to `now_ms`, or the
    /// charge would expire too soon.
    fn take_in(
        &self,
        db: &Connection,
        limits: &[Limit],
        now_ms: u64,
        waited_ms: u64,
    ) -> rusqlite::Result<Option<Take>> {
        let mut take = take::take(
            db,
            &self.prefix,
            limits,
            bounded_ms(now_ms.saturating_add(waited_ms)),
            self.max_counters,
        )?;
        if let Some(Take::Taken { receipt, .. }) = &mut take {
            receipt.generation = self.database.generation();
        }
        Ok(take)
    }
}

impl Store for SqliteStore {
    fn take<'a>(&'a self, limits: &'a [Limit], now_ms: u64) -> StoreFuture<'a, Take> {
        Box::pin(async move {
            if limits.is_empty() {
                return Ok(Take::Taken { receipt: Receipt::default(), monitored: Vec::new() });
            }
            validate(limits)?;
            // A single-threaded runtime serves one client, so waiting for other calls to share the commit would
            // gain nothing.
            let take = if Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread {
                self.database
                    .run(Access::Write, |db, waited_ms| self.take_in(db, limits, now_ms, waited_ms))
                    .await
            } else {
                self.take_in_group(limits, now_ms).await
            };
            take?.ok_or(StoreError::Full(self.max_counters))
        })
    }

    fn take_spending<'a>(
        &'a self,
        limits: &'a [Limit],
        key: &'a str,
        version: u64,
        now_ms: u64,
    ) -> StoreFuture<'a, Option<Take>> {
        Box::pin(async move {
            validate(limits)?;
            let row = self.row(key, now_ms)?;
            let spend = |db: &Connection, waited_ms| {
                if !row.has_version(db, version.cast_signed())? {
                    return Ok(None);
                }
                let take = self.take_in(db, limits, now_ms, waited_ms)?;
                if let Some(Take::Taken { .. }) = take {
                    row.delete(db)?;
                }
                Ok(Some(take))
            };
            let take = self.database.run(Access::Write, spend).await?;
            self.database.erase_deleted().await;
            take.map(|take| take.ok_or(StoreError::Full(self.max_counters))).transpose()
        })
    }

    fn peek<'a>(&'a self, limits: &'a [Limit], now_ms: u64) -> StoreFuture<'a, Peek> {
        Box::pin(async move {
            validate(limits)?;
            let now = bounded_ms(now_ms);
            self.database.run(Access::Read, |db, _| take::peek(db, &self.prefix, limits, now)).await
        })
    }

    fn refund(&self, receipt: Receipt) -> StoreFuture<'_, ()> {
        Box::pin(async move {
            if receipt.is_empty() {
                return Ok(());
            }
            let refund = |db: &Connection, _| {
                if receipt.generation == self.database.generation() {
                    counter::refund(db, &receipt)
                } else {
                    Ok(())
                }
            };
            self.database.run(Access::Write, refund).await
        })
    }

    fn state<'a>(&'a self, key: &'a str, now_ms: u64) -> StoreFuture<'a, Versioned> {
        Box::pin(async move {
            let row = self.row(key, now_ms)?;
            self.database.run(Access::Read, |db, _| row.read(db)).await
        })
    }

    fn set_state<'a>(
        &'a self,
        key: &'a str,
        expected_version: u64,
        value: Option<&'a str>,
        ttl_ms: u64,
        now_ms: u64,
    ) -> StoreFuture<'a, bool> {
        Box::pin(async move {
            let row = self.row(key, now_ms)?;
            let (expected, ttl) = (expected_version.cast_signed(), bounded_ms(ttl_ms));
            let swapped = self
                .database
                .run(Access::Write, |db, _| row.swap(db, expected, value, ttl, self.capacity))
                .await?;
            if key.starts_with(APPROVALS) {
                self.database.erase_deleted().await;
            }
            swapped.ok_or(StoreError::StatesFull { states: self.capacity.states, bytes: self.capacity.bytes })
        })
    }

    fn forget<'a>(&'a self, name_prefix: &'a str) -> StoreFuture<'a, ()> {
        Box::pin(async move {
            self.database.run(Access::Write, |db, _| sweep::forget(db, &self.prefix, name_prefix)).await
        })
    }

    fn keys<'a>(&'a self, family: &'a str, now_ms: u64) -> StoreFuture<'a, Vec<String>> {
        Box::pin(
            self.database
                .run(Access::Read, move |db, _| list::keys(db, &self.prefix, family, bounded_ms(now_ms))),
        )
    }

    fn gauges(&self, now_ms: u64) -> StoreFuture<'_, Vec<Gauge>> {
        Box::pin(
            self.database.run(Access::Read, move |db, _| list::gauges(db, &self.prefix, bounded_ms(now_ms))),
        )
    }

    fn prefixes(&self, now_ms: u64) -> StoreFuture<'_, Vec<String>> {
        Box::pin(self.database.run(Access::Read, move |db, _| list::prefixes(db, bounded_ms(now_ms))))
    }

    fn under(&self, prefix: &str) -> Arc<dyn Store> {
        Arc::new(self.with_prefix(prefix))
    }

    fn location(&self) -> &str {
        open::FILE_NAME
    }

    fn maintain(&self, now_ms: u64) -> StoreFuture<'_, ()> {
        Box::pin(async move {
            let now = bounded_ms(now_ms);
            if self.database.run(Access::Read, |db, _| sweep::has_expired_approvals(db, now)).await? {
                self.database.run(Access::Write, |db, _| sweep::expired_approvals(db, now)).await?;
            }
            self.database.erase_deleted().await;
            Ok(())
        })
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Unavailable(describe(error))
    }
}

/// SQLite reports a write past the file-size limit only as an I/O error.
fn describe(error: rusqlite::Error) -> String {
    let is_io = error.sqlite_error_code() == Some(ErrorCode::SystemIoFailure);
    match callgate_os::signals::file_size_limit().filter(|_| is_io) {
        Some(bytes) => format!("{error}, under a file-size limit (ulimit -f) of {bytes} bytes"),
        None => error.to_string(),
    }
}
