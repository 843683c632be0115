//! The embedded store: one SQLite file that any number of processes share.

mod checkpoint;
mod counter;
mod database;
mod ledger;
mod open;
mod sweep;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use rusqlite::Connection;

use self::database::{Access, Database};
use crate::limit::{bounded_ms, validate};
use crate::{Limit, Peek, Receipt, Store, StoreError, StoreFuture, Take};

const MAX_COUNTERS: i64 = 1_000_000;

/// A handle on the counters of one prefix in a SQLite store. Clones share a connection.
#[derive(Clone, Debug)]
pub struct SqliteStore {
    database: Arc<Database>,
    prefix: String,
    max_counters: i64,
}

impl SqliteStore {
    /// Opens the store in `state_dir`, creating both if need be. Blocks while another process does so.
    pub fn open(state_dir: &Path, prefix: &str) -> Result<Self, StoreError> {
        Ok(Self::new(open::read_write(state_dir)?, prefix))
    }

    /// Opens the store for a brief look, creating and changing nothing. A missing store reads as
    /// empty. Only [`Store::peek`] works.
    pub fn read_only(state_dir: &Path, prefix: &str) -> Result<Self, StoreError> {
        Ok(Self::new(open::read_only(state_dir)?, prefix))
    }

    /// An empty store that lasts as long as its handles.
    pub fn in_memory(prefix: &str) -> Result<Self, StoreError> {
        Ok(Self::new(open::in_memory()?, prefix))
    }

    /// A handle on another prefix of the same store.
    #[must_use]
    pub fn with_prefix(&self, prefix: &str) -> Self {
        Self { prefix: prefix.to_owned(), ..self.clone() }
    }

    fn new(connection: Connection, prefix: &str) -> Self {
        let database = Arc::new(Database::new(connection));
        Self { database, prefix: prefix.to_owned(), max_counters: MAX_COUNTERS }
    }
}

impl Store for SqliteStore {
    fn take<'a>(&'a self, limits: &'a [Limit], now_ms: u64) -> StoreFuture<'a, Take> {
        Box::pin(async move {
            if limits.is_empty() {
                return Ok(Take::Taken { receipt: Receipt::default(), monitored: Vec::new() });
            }
            validate(limits)?;
            // A charge dated before its wait for the lock would stop counting too soon.
            let take = self.database.run(Access::Write, |db, waited_ms| {
                let now = bounded_ms(now_ms.saturating_add(waited_ms));
                ledger::take(db, &self.prefix, limits, now, self.max_counters)
            });
            take.await?.ok_or(StoreError::Full(self.max_counters))
        })
    }

    fn peek<'a>(&'a self, limits: &'a [Limit], now_ms: u64) -> StoreFuture<'a, Peek> {
        Box::pin(async move {
            validate(limits)?;
            let now = bounded_ms(now_ms);
            self.database.run(Access::Read, |db, _| ledger::peek(db, &self.prefix, limits, now)).await
        })
    }

    fn refund(&self, receipt: Receipt) -> StoreFuture<'_, ()> {
        Box::pin(async move {
            if receipt.is_empty() {
                return Ok(());
            }
            self.database.run(Access::Write, |db, _| counter::refund(db, &receipt)).await
        })
    }

    fn forget<'a>(&'a self, counter_prefix: &'a str) -> StoreFuture<'a, ()> {
        Box::pin(async move {
            self.database.run(Access::Write, |db, _| sweep::forget(db, &self.prefix, counter_prefix)).await
        })
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}
