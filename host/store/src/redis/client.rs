//! Runs scripts on Redis. A script takes effect at most once, and does nothing if it reaches Redis after its
//! deadline.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use redis::{InfoDict, RedisError, Script, Value};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};

use super::dsn::Target;
use crate::StoreError;

const TIMEOUT: Duration = Duration::from_millis(1400);
/// A script that starts later than this does nothing. The rest of the timeout is for its reply.
const START_WITHIN: Duration = Duration::from_millis(1100);
/// After this long without a reply, Redis's clock is read again before the next script. That also detects a dead
/// connection.
const CLOCK_READING_LIFETIME: Duration = Duration::from_secs(30);
const PROBE_TIMEOUT: Duration = Duration::from_millis(400);
/// After a timeout, new requests fail immediately for this long. Otherwise each queued call would wait for its own
/// timeout.
const FAIL_FAST_PERIOD: Duration = Duration::from_millis(500);
const MAX_IN_FLIGHT: usize = 512;

pub(super) struct ScriptClient {
    target: Target,
    current: Mutex<Option<Arc<Connection>>>,
    connecting: tokio::sync::Mutex<()>,
    in_flight: Semaphore,
    last_timeout: Mutex<Option<Instant>>,
    /// Whether a Redis that may evict keys is refused. Commands that only look at the store leave this off.
    forbids_eviction: AtomicBool,
}

struct Connection {
    manager: ConnectionManager,
    /// `None` after an error: the next server to answer may have another clock.
    reading: Mutex<Option<ClockReading>>,
}

/// Redis's clock showed `redis_ms` no later than `at`. A deadline computed from this can be early, but never late.
#[derive(Clone, Copy)]
struct ClockReading {
    redis_ms: u64,
    at: Instant,
}

impl ScriptClient {
    pub(super) fn new(target: Target) -> Self {
        Self {
            target,
            current: Mutex::default(),
            connecting: Default::default(),
            in_flight: Semaphore::new(MAX_IN_FLIGHT),
            last_timeout: Mutex::default(),
            forbids_eviction: AtomicBool::new(false),
        }
    }

    /// Fails if Redis may evict keys. From now on each new connection is checked too, before its first script.
    pub(super) async fn forbid_eviction(&self) -> Result<(), StoreError> {
        self.forbids_eviction.store(true, Ordering::Relaxed);
        let check = async {
            let (connection, _) = self.ready().await?;
            self.check_eviction(&connection).await
        };
        timeout(START_WITHIN, check).await.map_err(|_| timed_out())?
    }

    pub(super) async fn run(&self, script: &Script, arguments: &[Vec<u8>]) -> Result<Value, StoreError> {
        let started = Instant::now();
        if self.last_timeout.lock().is_some_and(|at| started < at + FAIL_FAST_PERIOD) {
            return Err(timed_out());
        }
        let (start_by, give_up) = (started + START_WITHIN, started + TIMEOUT);
        let _permit = timeout_at(start_by, self.in_flight.acquire())
            .await
            .map_err(|_| unavailable("too many requests are waiting for it"))?;
        // A script is sent again only if it reports that it missed its deadline and did nothing, as it does when
        // Redis's clock has jumped.
        for _ in 0..2 {
            let ready = timeout_at(start_by, self.ready()).await.map_err(|_| self.record_timeout())?;
            let (connection, reading) = ready.map_err(|error| match error {
                StoreError::Evicts(_) => StoreError::Unavailable(error.to_string()),
                error => error,
            })?;
            let left = start_by.saturating_duration_since(reading.at);
            if start_by <= Instant::now() {
                break;
            }
            let mut call =
                script.arg(reading.redis_ms.saturating_add(left.as_millis().try_into().unwrap_or(0)));
            call.arg(arguments);
            let mut manager = connection.manager.clone();
            match timeout_at(give_up, call.invoke_async::<(u64, bool, Value)>(&mut manager)).await {
                Ok(Ok((redis_ms, in_time, value))) => {
                    connection.record_time(redis_ms);
                    if in_time {
                        return Ok(value);
                    }
                }
                Ok(Err(error)) => {
                    self.failed(&connection, &error);
                    return Err(unavailable(error));
                }
                Err(_) => {
                    self.abandon(&connection);
                    return Err(self.record_timeout());
                }
            }
        }
        Err(unavailable("it came to the request too late"))
    }

    fn record_timeout(&self) -> StoreError {
        *self.last_timeout.lock() = Some(Instant::now());
        timed_out()
    }

    async fn ready(&self) -> Result<(Arc<Connection>, ClockReading), StoreError> {
        if let Some(ready) = self.known() {
            return Ok(ready);
        }
        let _connecting = self.connecting.lock().await;
        if let Some(ready) = self.known() {
            return Ok(ready);
        }
        let current = self.current.lock().clone();
        if let Some(connection) = current {
            if let Ok(Ok(reading)) = timeout(PROBE_TIMEOUT, connection.ask_time()).await {
                self.check_eviction(&connection).await?;
                *connection.reading.lock() = Some(reading);
                return Ok((connection, reading));
            }
            self.abandon(&connection);
        }
        let client = self.target.find().await.map_err(unavailable)?;
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(None);
        let manager = ConnectionManager::new_with_config(client, config).await.map_err(unavailable)?;
        let connection = Arc::new(Connection { manager, reading: Mutex::default() });
        let reading = connection.ask_time().await.map_err(unavailable)?;
        *self.current.lock() = Some(connection.clone());
        self.check_eviction(&connection).await?;
        *connection.reading.lock() = Some(reading);
        Ok((connection, reading))
    }

    /// Reads `INFO`, because managed services often forbid `CONFIG`. A failure drops the clock reading, so that the
    /// next request checks again.
    async fn check_eviction(&self, connection: &Arc<Connection>) -> Result<(), StoreError> {
        static WARNING: Once = Once::new();
        if !self.forbids_eviction.load(Ordering::Relaxed) {
            return Ok(());
        }
        match redis::cmd("INFO").arg("memory").query_async::<InfoDict>(&mut connection.manager.clone()).await
        {
            Ok(info) => match info.get::<String>("maxmemory_policy") {
                Some(policy) if policy != "noeviction" && info.get::<u64>("maxmemory") != Some(0) => {
                    *connection.reading.lock() = None;
                    Err(StoreError::Evicts(policy))
                }
                _ => Ok(()),
            },
            // The user may not run the command, or it was renamed.
            Err(error) if matches!(error.code(), Some("NOPERM" | "ERR")) => {
                WARNING.call_once(|| {
                    tracing::warn!("Redis refuses INFO, so Callgate cannot tell if it evicts keys")
                });
                Ok(())
            }
            Err(error) => {
                self.failed(connection, &error);
                Err(unavailable(error))
            }
        }
    }

    fn known(&self) -> Option<(Arc<Connection>, ClockReading)> {
        let connection = self.current.lock().clone()?;
        let reading =
            (*connection.reading.lock()).filter(|reading| reading.at.elapsed() < CLOCK_READING_LIFETIME)?;
        Some((connection, reading))
    }

    /// Drops the connection if the master may have moved. The connection manager reconnects by itself, but only to
    /// the same address, and only once the socket has closed.
    fn failed(&self, connection: &Arc<Connection>, error: &RedisError) {
        *connection.reading.lock() = None;
        if matches!(self.target, Target::Sentinels { .. }) || error.code() == Some("READONLY") {
            self.abandon(connection);
        }
    }

    fn abandon(&self, connection: &Arc<Connection>) {
        self.current.lock().take_if(|current| Arc::ptr_eq(current, connection));
    }
}

impl Connection {
    async fn ask_time(&self) -> Result<ClockReading, RedisError> {
        let (seconds, micros): (u64, u64) = redis::cmd("TIME").query_async(&mut self.manager.clone()).await?;
        let redis_ms = seconds.saturating_mul(1000).saturating_add(micros / 1000);
        Ok(ClockReading { redis_ms, at: Instant::now() })
    }

    /// Renews the reading. One that was dropped stays so, until the connection has been checked again.
    fn record_time(&self, redis_ms: u64) {
        if let Some(reading) = self.reading.lock().as_mut() {
            *reading = ClockReading { redis_ms, at: Instant::now() };
        }
    }
}

fn timed_out() -> StoreError {
    unavailable("it did not answer in time")
}

fn unavailable(cause: impl Display) -> StoreError {
    StoreError::Unavailable(format!("Redis: {cause}"))
}
