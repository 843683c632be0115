//! The store that replicas share: Redis 7 or later, or Valkey. Each operation is one Lua script.

mod audit;
mod client;
mod dsn;
mod scripts;
#[cfg(test)]
pub(crate) mod server;
mod take;
#[cfg(test)]
mod tests;
mod upgrade;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use redis::{FromRedisValue, Script, ToRedisArgs};
use tokio::sync::OnceCell;

use self::client::ScriptClient;
use self::take::{amount, hex};
use crate::limit::{MAX_COUNTERS, MAX_NAME_BYTES, MAX_STATE_BYTES, MAX_STATES, bounded_ms};
use crate::{
    APPROVALS, Gauge, Limit, MAX_LISTED, Peek, Receipt, Store, StoreError, StoreFuture, Take, Versioned,
    Window,
};

/// The start of every key. The number is the version of the stored format.
const ROOT: &str = "callgate:v1:";
const SESSIONS_ROOT: &str = "callgate:v1:sessions:";
const TOKENS_ROOT: &str = "callgate:v1:tokens:";
const GAUGES_PER_PAGE: usize = 200;

/// A counter's name, label, `max` and window, whether that is fixed, and what it holds.
type GaugeRow = (String, String, String, u64, bool, String);

/// A handle on the counters and states of one prefix in Redis. Clones share a connection.
///
/// It uses Redis's clock, and ignores the time that the caller passes.
#[derive(Clone)]
pub struct RedisStore {
    client: Arc<ScriptClient>,
    /// The address without its scheme, login and options.
    location: Arc<str>,
    upgraded: Arc<OnceCell<()>>,
    /// The start of all this store's keys, including the indexes and totals that enforce its capacity.
    root: &'static str,
    /// The start of this prefix's keys. It includes the prefix's length, so that no two prefixes share a key.
    scope: String,
    max_counters: i64,
    /// Makes the scripts use the caller's time instead of Redis's clock. Only tests set it.
    callers_clock: bool,
}

impl RedisStore {
    /// Reads a `redis://`, `rediss://` or `redis+sentinel://` address. The first operation connects.
    pub fn open(dsn: &str, prefix: &str) -> Result<Self, StoreError> {
        let client = Arc::new(ScriptClient::new(dsn::parse(dsn).map_err(StoreError::Dsn)?));
        Ok(Self {
            client,
            location: dsn::location(dsn).into(),
            upgraded: Arc::default(),
            root: ROOT,
            scope: scope(ROOT, prefix),
            max_counters: MAX_COUNTERS,
            callers_clock: false,
        })
    }

    /// A handle on a prefix's sessions. They have a capacity of their own, since any caller can make them.
    pub fn sessions(&self, prefix: &str) -> Self {
        Self { root: SESSIONS_ROOT, scope: scope(SESSIONS_ROOT, prefix), ..self.clone() }
    }

    /// A handle on a prefix's OAuth tokens. They have a capacity of their own, so other states cannot crowd them out.
    pub fn tokens(&self, prefix: &str) -> Self {
        Self { root: TOKENS_ROOT, scope: scope(TOKENS_ROOT, prefix), ..self.clone() }
    }

    async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        now_ms: u64,
        arguments: impl ToRedisArgs,
    ) -> Result<T, StoreError> {
        let now = if self.callers_clock { bounded_ms(now_ms).to_string() } else { String::new() };
        let arguments = (now, self.root, self.scope.as_str(), arguments).to_redis_args();
        redis::from_redis_value(self.client.run(script, &arguments).await?).map_err(|_| damaged())
    }

    fn state_key(&self, key: &str) -> Result<String, StoreError> {
        if key.len() > MAX_NAME_BYTES {
            return Err(StoreError::LongKey(MAX_NAME_BYTES));
        }
        Ok(format!("{}s:{key}", self.scope))
    }
}

impl Store for RedisStore {
    fn take<'a>(&'a self, limits: &'a [Limit], now_ms: u64) -> StoreFuture<'a, Take> {
        Box::pin(async move {
            if limits.is_empty() {
                return Ok(Take::Taken { receipt: Receipt::default(), monitored: Vec::new() });
            }
            self.charge(limits, "", 0, now_ms).await?.ok_or_else(damaged)
        })
    }

    fn take_spending<'a>(
        &'a self,
        limits: &'a [Limit],
        key: &'a str,
        version: u64,
        now_ms: u64,
    ) -> StoreFuture<'a, Option<Take>> {
        Box::pin(async move { self.charge(limits, &self.state_key(key)?, version, now_ms).await })
    }

    fn peek<'a>(&'a self, limits: &'a [Limit], now_ms: u64) -> StoreFuture<'a, Peek> {
        Box::pin(self.check_limits(limits, now_ms))
    }

    fn refund(&self, receipt: Receipt) -> StoreFuture<'_, ()> {
        Box::pin(async move {
            if receipt.is_empty() {
                return Ok(());
            }
            let charges: Vec<_> = receipt
                .charges
                .into_iter()
                .map(|one| (one.key, one.counter, one.until, hex(one.amount)))
                .collect();
            self.run(&scripts::REFUND, 0, (charges.len(), charges)).await
        })
    }

    fn state<'a>(&'a self, key: &'a str, now_ms: u64) -> StoreFuture<'a, Versioned> {
        Box::pin(async move {
            let (value, version) = self.run(&scripts::STATE, now_ms, self.state_key(key)?).await?;
            Ok(Versioned { value, version })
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
            let bytes = key.len() + value.map_or(0, str::len);
            let (key, ttl) = (self.state_key(key)?, bounded_ms(ttl_ms));
            let arguments = (key, expected_version, ttl, MAX_STATES, MAX_STATE_BYTES, bytes, value);
            let swapped: Option<bool> = self.run(&scripts::SET_STATE, now_ms, arguments).await?;
            swapped.ok_or(StoreError::StatesFull { states: MAX_STATES, bytes: MAX_STATE_BYTES })
        })
    }

    fn forget<'a>(&'a self, name_prefix: &'a str) -> StoreFuture<'a, ()> {
        Box::pin(async move {
            while self.run::<bool>(&scripts::FORGET, 0, name_prefix).await? {}
            Ok(())
        })
    }

    fn keys<'a>(&'a self, family: &'a str, now_ms: u64) -> StoreFuture<'a, Vec<String>> {
        Box::pin(self.run(&scripts::KEYS, now_ms, (family, MAX_LISTED)))
    }

    fn gauges(&self, now_ms: u64) -> StoreFuture<'_, Vec<Gauge>> {
        Box::pin(async move {
            // Redis serves nobody else while a script runs, so each run reads only one page.
            let mut rows = Vec::new();
            for first in (0..MAX_LISTED).step_by(GAUGES_PER_PAGE) {
                let (is_last, page): (bool, Vec<GaugeRow>) =
                    self.run(&scripts::GAUGES, now_ms, (first, GAUGES_PER_PAGE)).await?;
                rows.extend(page);
                if is_last {
                    break;
                }
            }
            // A counter that is charged meanwhile moves others to the next page.
            let mut seen = HashSet::new();
            rows.retain(|(counter, ..)| seen.insert(counter.clone()));
            rows.into_iter()
                .map(|(counter, label, max, length, fixed, used)| {
                    let window = if fixed { Window::Fixed(length) } else { Window::Sliding(length) };
                    let limit = Limit { counter, label, max: amount(&max)?, cost: 0, window, monitor: false };
                    Ok(Gauge { limit, used: amount(&used)? })
                })
                .collect()
        })
    }

    fn prefixes(&self, now_ms: u64) -> StoreFuture<'_, Vec<String>> {
        Box::pin(self.run(&scripts::PREFIXES, now_ms, MAX_LISTED))
    }

    fn under(&self, prefix: &str) -> Arc<dyn Store> {
        Arc::new(Self { scope: scope(self.root, prefix), ..self.clone() })
    }

    fn location(&self) -> &str {
        &self.location
    }

    fn maintain(&self, now_ms: u64) -> StoreFuture<'_, ()> {
        Box::pin(async move {
            self.client.forbid_eviction().await?;
            self.upgrade().await?;
            self.run(&scripts::DROP_EXPIRED, now_ms, APPROVALS).await
        })
    }
}

/// Leaves out the address, which may hold a password.
impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").field("scope", &self.scope).finish_non_exhaustive()
    }
}

fn scope(root: &str, prefix: &str) -> String {
    format!("{root}{}:{prefix}:", prefix.len())
}

fn damaged() -> StoreError {
    StoreError::Unavailable("a value in Redis is not as Callgate wrote it".into())
}
