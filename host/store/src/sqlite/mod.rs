//! The embedded store: one SQLite file that any number of processes share.

mod checkpoint;
mod counter;
mod database;
mod group;
mod ledger;
mod open;
mod sweep;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use rusqlite::Connection;
use tokio::runtime::{Handle, RuntimeFlavor};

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
    group: Arc<group::Group>,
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
        Self { prefix: prefix.to_owned(), group: Arc::default(), ..self.clone() }
    }

    fn new(connection: Connection, prefix: &str) -> Self {
        let database = Arc::new(Database::new(connection));
        Self { database, prefix: prefix.to_owned(), max_counters: MAX_COUNTERS, group: Arc::default() }
    }

    /// A charge dated before its wait for the lock would stop counting too soon.
    fn take_in(
        &self,
        db: &Connection,
        limits: &[Limit],
        now_ms: u64,
        waited_ms: u64,
    ) -> rusqlite::Result<Option<Take>> {
        ledger::take(
            db,
            &self.prefix,
            limits,
            bounded_ms(now_ms.saturating_add(waited_ms)),
            self.max_counters,
        )
    }
}

impl Store for SqliteStore {
    fn take<'a>(&'a self, limits: &'a [Limit], now_ms: u64) -> StoreFuture<'a, Take> {
        Box::pin(async move {
            if limits.is_empty() {
                return Ok(Take::Taken { receipt: Receipt::default(), monitored: Vec::new() });
            }
            validate(limits)?;
            // With one thread there is one client, whose call should not wait for company.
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
