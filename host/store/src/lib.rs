//! Exact counters for limits, shared between processes. Internal to Callgate.
//!
//! The store has no clock: every call says what time it is. Amounts are whole millionths.

mod limit;
mod sqlite;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::pin::Pin;

pub use limit::{Limit, Peek, Receipt, Refusal, Take, UNIT, Window};
pub use sqlite::SqliteStore;

/// The counters of one prefix. Times are milliseconds since the Unix epoch.
pub trait Store: Send + Sync {
    /// Charges all of `limits` or none, in one step that is atomic across processes.
    fn take<'a>(&'a self, limits: &'a [Limit], now_ms: u64) -> StoreFuture<'a, Take>;

    /// Says what [`Store::take`] would do and how full each counter is, and writes nothing.
    fn peek<'a>(&'a self, limits: &'a [Limit], now_ms: u64) -> StoreFuture<'a, Peek>;

    /// Gives a take back, into the windows that it was taken from.
    fn refund(&self, receipt: Receipt) -> StoreFuture<'_, ()>;

    /// Drops every counter whose name starts with `counter_prefix`.
    fn forget<'a>(&'a self, counter_prefix: &'a str) -> StoreFuture<'a, ()>;
}

/// A store's answer. Dropping it early is safe: the work is then either whole or not begun.
pub type StoreFuture<'a, T> = Pin<Box<dyn Future<Output = Result<T, StoreError>> + Send + 'a>>;

/// Why the store gave no answer. Nothing was charged.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// The store is locked, damaged, read-only or out of space.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// The store could not be created or opened.
    #[error("cannot open the store {path:?}: {cause}")]
    Open {
        /// The database file.
        path: PathBuf,
        /// What went wrong.
        cause: String,
    },
    /// A later Callgate wrote the store.
    #[error(
        "the store {path:?} has format version {found}, and this Callgate reads version {known}: \
         upgrade Callgate, or use another --state-dir"
    )]
    NewerFormat {
        /// The database file.
        path: PathBuf,
        /// The file's version.
        found: i64,
        /// The version that this build reads.
        known: i64,
    },
    /// The call needs a new counter, and there is no room for one.
    #[error("the store is full: it holds at most {0} counters")]
    Full(i64),
    /// The limits make no sense, or are out of bounds.
    #[error("invalid limit: {0}")]
    Invalid(String),
}
