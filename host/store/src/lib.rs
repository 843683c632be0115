//! Exact counters for limits, and plugins' states, shared between processes. Internal to Callgate.
//!
//! The caller passes the time to every method, although the Redis store uses Redis's clock instead. Amounts are
//! integers, in millionths of a unit.

mod limit;
mod loss;
mod name;
mod redis;
mod sqlite;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

pub use limit::{Gauge, Limit, Peek, Receipt, Refusal, Take, UNIT, Window};
pub use loss::LossDetector;
pub use name::stored_name;
pub use sqlite::SqliteStore;

pub use self::redis::RedisStore;

/// The counters and states of one prefix. Times are milliseconds since the Unix epoch.
pub trait Store: Send + Sync {
    /// Charges all of `limits` or none, in one step that is atomic across processes.
    fn take<'a>(&'a self, limits: &'a [Limit], now_ms: u64) -> StoreFuture<'a, Take>;

    /// Does what [`Store::take`] does, and deletes the state `key` in the same step if the limits are charged.
    /// Returns `None`, and changes nothing, if that state is gone or no longer has this version.
    fn take_spending<'a>(
        &'a self,
        limits: &'a [Limit],
        key: &'a str,
        version: u64,
        now_ms: u64,
    ) -> StoreFuture<'a, Option<Take>>;

    /// Says what [`Store::take`] would do and how full each counter is, and writes nothing.
    fn peek<'a>(&'a self, limits: &'a [Limit], now_ms: u64) -> StoreFuture<'a, Peek>;

    /// Undoes the charges in a receipt, in the windows that they were made in.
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

    /// Lists up to [`MAX_LISTED`] keys of states that start with `family`, which must end in a slash.
    fn keys<'a>(&'a self, family: &'a str, now_ms: u64) -> StoreFuture<'a, Vec<String>>;

    /// Lists the counters that are not empty, up to the [`MAX_LISTED`] most recently charged.
    fn gauges(&self, now_ms: u64) -> StoreFuture<'_, Vec<Gauge>>;

    /// Lists up to [`MAX_LISTED`] prefixes that are in use anywhere in the store.
    fn prefixes(&self, now_ms: u64) -> StoreFuture<'_, Vec<String>>;

    /// A handle on another prefix of the same store.
    fn under(&self, prefix: &str) -> Arc<dyn Store>;

    /// Tells this store from others that a state folder has been used with. It holds no password.
    fn location(&self) -> &str;

    /// Does the upkeep that a proxy runs at its start and every few seconds, such as erasing expired approvals.
    ///
    /// It fails with [`StoreError::Evicts`] if Redis may evict keys. After the first call, such a Redis is also
    /// unavailable to every other operation.
    fn maintain(&self, now_ms: u64) -> StoreFuture<'_, ()>;
}

/// The start of every approval's key. These states hold a call's arguments, so a store erases them when they are
/// deleted or expire.
pub const APPROVALS: &str = "approval/";

/// How many keys, prefixes or counters a list holds.
pub const MAX_LISTED: u32 = 10_000;

/// A state as it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Versioned {
    /// `None` if it is absent or has expired.
    pub value: Option<String>,
    /// The version to pass to [`Store::set_state`]. An absent state has one too, and a key's versions never repeat.
    pub version: u64,
}

/// The result of a store operation. It is safe to drop early: the operation then happens completely or not at all.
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
    /// The Redis address cannot be parsed.
    #[error("invalid --state-dsn: {0}")]
    Dsn(String),
    /// Redis may drop counters when it is short of memory. The text is its `maxmemory-policy`.
    #[error(
        "Redis may evict keys (maxmemory-policy {0}), which would reset limits: run \
         `CONFIG SET maxmemory-policy noeviction`, and set the same in redis.conf or your provider's settings"
    )]
    Evicts(String),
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
    /// A state's key is too long.
    #[error("a state's key is longer than {0} bytes")]
    LongKey(usize),
    /// The limits make no sense, or are out of bounds.
    #[error("invalid limit: {0}")]
    Invalid(String),
}
