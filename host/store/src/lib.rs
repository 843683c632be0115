//! Exact counters for limits, and plugins' states, shared between processes. Internal to Callgate.
//!
//! Every call says what time it is, though Redis goes by its own clock. Amounts are whole millionths.

mod limit;
mod redis;
mod sqlite;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

pub use limit::{Gauge, Limit, Peek, Receipt, Refusal, Take, UNIT, Window};
pub use sqlite::SqliteStore;

pub use self::redis::RedisStore;

/// The counters and states of one prefix. Times are milliseconds since the Unix epoch.
pub trait Store: Send + Sync {
    /// Charges all of `limits` or none, in one step that is atomic across processes.
    fn take<'a>(&'a self, limits: &'a [Limit], now_ms: u64) -> StoreFuture<'a, Take>;

    /// As [`Store::take`], and deletes a state in the same step if the limits are taken. `None`, with nothing
    /// changed, if the state is gone or no longer has this version.
    fn take_spending<'a>(
        &'a self,
        limits: &'a [Limit],
        key: &'a str,
        version: u64,
        now_ms: u64,
    ) -> StoreFuture<'a, Option<Take>>;

    /// Says what [`Store::take`] would do and how full each counter is, and writes nothing.
    fn peek<'a>(&'a self, limits: &'a [Limit], now_ms: u64) -> StoreFuture<'a, Peek>;

    /// Gives a take back, into the windows that it was taken from.
    fn refund(&self, receipt: Receipt) -> StoreFuture<'_, ()>;

    /// Reads a state, and writes nothing.
    fn state<'a>(&'a self, key: &'a str, now_ms: u64) -> StoreFuture<'a, Versioned>;

    /// Keeps `value` for `ttl_ms` from now, or deletes the state if it is `None`, atomically across processes.
    ///
    /// `false` means that the state may have changed since [`Store::state`] gave `expected_version`, and
    /// was left alone: read it again.
    fn set_state<'a>(
        &'a self,
        key: &'a str,
        expected_version: u64,
        value: Option<&'a str>,
        ttl_ms: u64,
        now_ms: u64,
    ) -> StoreFuture<'a, bool>;

    /// Drops every counter and state whose name starts with `name_prefix`.
    fn forget<'a>(&'a self, name_prefix: &'a str) -> StoreFuture<'a, ()>;

    /// The keys of the states that start with `family`, which ends in a slash: [`MAX_LISTED`] at most.
    fn keys<'a>(&'a self, family: &'a str, now_ms: u64) -> StoreFuture<'a, Vec<String>>;

    /// The counters that hold something: the [`MAX_GAUGES`] that were charged last.
    fn gauges(&self, now_ms: u64) -> StoreFuture<'_, Vec<Gauge>>;

    /// The prefixes that are in use in the whole store: [`MAX_LISTED`] at most.
    fn prefixes(&self, now_ms: u64) -> StoreFuture<'_, Vec<String>>;

    /// A handle on another prefix of the same store.
    fn under(&self, prefix: &str) -> Arc<dyn Store>;
}

/// How many keys or prefixes a list holds.
pub const MAX_LISTED: u32 = 10_000;
/// How many counters a list holds.
pub const MAX_GAUGES: u32 = 200;

/// A state as it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Versioned {
    /// `None` if it is absent or has expired.
    pub value: Option<String>,
    /// What to hand to [`Store::set_state`]. An absent state has one too, and a key never returns to an old one.
    pub version: u64,
}

/// A store's answer. Dropping it early is safe: the work is then either whole or not begun.
pub type StoreFuture<'a, T> = Pin<Box<dyn Future<Output = Result<T, StoreError>> + Send + 'a>>;

/// Why the store gave no answer. Nothing was charged or changed, unless a reply from Redis was lost.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// The store is down, locked, damaged, read-only or out of space.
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
    /// The address of a Redis makes no sense.
    #[error("invalid --state-dsn: {0}")]
    Dsn(String),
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
    /// A state is new or has grown, and there is no room for it.
    #[error("the store is full: it holds at most {states} plugin states, of {bytes} bytes in all")]
    StatesFull {
        /// The most states.
        states: i64,
        /// The most bytes of keys and values.
        bytes: usize,
    },
    /// A state's key is out of bounds.
    #[error("a state's key is longer than {0} bytes")]
    LongKey(usize),
    /// The limits make no sense, or are out of bounds.
    #[error("invalid limit: {0}")]
    Invalid(String),
}
