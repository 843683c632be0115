//! Keeps an issuer's keys current, without letting requests flood the issuer.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use callgate_mcp::printable;
use callgate_policy::{Jwks, Jwt};
use callgate_web::Client;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use super::keys::KeySet;
use super::rejected::Rejected;

const MAX_BYTES: usize = 1 << 20;
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);

/// When keys are fetched, and how long they last.
pub(super) struct Timing {
    /// A key set is used for this long before it is fetched again.
    pub(super) fresh: Duration,
    /// While fetching fails, a key set is used until it is this old.
    pub(super) usable: Duration,
    /// The least time between two fetches.
    pub(super) min_interval: Duration,
    /// The least time between two fetches, if a stale key set can serve the request.
    pub(super) stale_min_interval: Duration,
}

impl Timing {
    pub(super) const DEFAULT: Self = Self {
        fresh: Duration::from_secs(5 * 60),
        usable: Duration::from_secs(60 * 60),
        min_interval: Duration::from_secs(1),
        stale_min_interval: Duration::from_secs(30),
    };
}

/// The last good set of keys.
pub(super) struct KeyCache {
    timing: Timing,
    good: Mutex<Option<(Instant, Arc<KeySet>)>>,
    /// Held for the length of a fetch, so that there is one at a time.
    attempts: tokio::sync::Mutex<Attempts>,
}

#[derive(Default)]
struct Attempts {
    last_started: Option<Instant>,
    /// When the last completed fetch started. A fetch is abandoned if its client disconnects.
    last_completed: Option<Instant>,
    failed: bool,
}

impl KeyCache {
    pub(super) fn new(timing: Timing) -> Self {
        Self { timing, good: Mutex::default(), attempts: tokio::sync::Mutex::default() }
    }

    /// The set, unless it is due to be fetched again.
    pub(super) fn fresh(&self) -> Option<Arc<KeySet>> {
        self.younger_than(self.timing.fresh)
    }

    /// The set under which to check a token with this key id.
    pub(super) async fn get<F: Future<Output = Result<Vec<u8>, String>>>(
        &self,
        id: Option<&str>,
        fetch: impl FnOnce() -> F,
    ) -> Result<Arc<KeySet>, Rejected> {
        let asked = Instant::now();
        if let Some(keys) = self.fresh().filter(|keys| keys.knows(id)) {
            return Ok(keys);
        }
        let stale = self.younger_than(self.timing.usable).filter(|keys| keys.knows(id));
        let may_fetch_again = |last: Instant| last.elapsed() >= self.timing.stale_min_interval;
        // A request that a stale key can serve does not wait in line for an issuer that may be down.
        let mut attempts = match stale {
            Some(keys) => match self.attempts.try_lock() {
                Ok(attempts) if attempts.last_started.is_none_or(may_fetch_again) => attempts,
                _ => return Ok(keys),
            },
            None => self.attempts.lock().await,
        };
        // Only a fetch that began after the token came can show that its key does not exist.
        let has_arrived = self.fresh().is_some_and(|keys| keys.knows(id));
        if !has_arrived && attempts.last_completed.is_none_or(|started| started <= asked) {
            self.refresh(&mut attempts, fetch).await;
        }
        let keys = self.younger_than(self.timing.usable).filter(|keys| !attempts.failed || keys.knows(id));
        keys.ok_or_else(|| {
            Rejected::unavailable(
                "the token cannot be checked, because the issuer's keys (JWKS) cannot be had",
            )
        })
    }

    async fn refresh<F: Future<Output = Result<Vec<u8>, String>>>(
        &self,
        attempts: &mut Attempts,
        fetch: impl FnOnce() -> F,
    ) {
        // Waiting, not refusing, lets a new key work the first time that it is used.
        if let Some(last) = attempts.last_started {
            sleep_until(last + self.timing.min_interval).await;
        }
        attempts.last_started = Some(Instant::now());
        // Boxed, so that the future of every request is not as large as that of a fetch.
        let bytes = timeout(FETCH_TIMEOUT, Box::pin(fetch()))
            .await
            .unwrap_or_else(|_| Err(format!("no answer in {} s", FETCH_TIMEOUT.as_secs())));
        let keys = bytes.and_then(|bytes| KeySet::parse(&bytes));
        attempts.last_completed = attempts.last_started;
        attempts.failed = keys.is_err();
        match keys {
            Ok(keys) => *self.good.lock() = Some((Instant::now(), Arc::new(keys))),
            Err(cause) => tracing::warn!("cannot get the JWKS: {}", printable(&cause)),
        }
    }

    fn younger_than(&self, age: Duration) -> Option<Arc<KeySet>> {
        let good = self.good.lock();
        good.as_ref().filter(|(fetched, _)| fetched.elapsed() < age).map(|(_, keys)| Arc::clone(keys))
    }
}

/// The bytes of an issuer's JWKS. Its URL is discovered anew each time, since an issuer may move it.
pub(super) async fn fetch(settings: &Jwt, client: &Client, policy_folder: &Path) -> Result<Vec<u8>, String> {
    match &settings.jwks {
        Jwks::Url(url) => client.get(url, MAX_BYTES).await.map_err(|error| error.to_string()),
        Jwks::Discovered => {
            let url = callgate_oauth::jwks_uri(client, &settings.issuer)
                .await
                .map_err(|error| error.to_string())?;
            client.get(url.as_str(), MAX_BYTES).await.map_err(|error| error.to_string())
        }
        Jwks::File(path) => {
            let path = policy_folder.join(path);
            let read = move || read_file(&path).map_err(|error| format!("{}: {error}", path.display()));
            tokio::task::spawn_blocking(read).await.map_err(|error| error.to_string())?
        }
    }
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_BYTES {
        return Err(io::Error::other(format!("it is larger than {MAX_BYTES} bytes")));
    }
    Ok(bytes)
}
