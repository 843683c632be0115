//! Encrypted values and locks in a store that replicas share.

use std::sync::Arc;
use std::time::Duration;

use callgate_store::{Store, Versioned};
use oauth2::CsrfToken;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::LOCK_POLL;
use super::cipher::Cipher;
use crate::background;
use crate::clock::{millis, now_ms};
use crate::error::Error;

const MAX_SWAPS: usize = 16;
/// How often a lock's holder shows that it is alive.
const HEARTBEAT: Duration = Duration::from_secs(2);
/// A waiter takes a lock that it has seen unchanged for this long. The lock does not simply expire, because after an
/// outage of the store its holder may still have a new refresh token to write.
const ABANDONED_AFTER: Duration = Duration::from_secs(10);
const LOCK_TTL: Duration = Duration::from_secs(900);

pub(super) struct Shared {
    store: Arc<dyn Store>,
    cipher: Cipher,
}

/// One key of the store.
struct Entry {
    store: Arc<dyn Store>,
    key: String,
}

impl Shared {
    pub(super) fn new(store: Arc<dyn Store>, cipher: Cipher) -> Self {
        Self { store, cipher }
    }

    pub(super) async fn read(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        let sealed = self.entry("token", name).read().await?.value;
        Ok(sealed.and_then(|sealed| self.cipher.open(name, &sealed)))
    }

    pub(super) async fn write(&self, name: &str, bytes: Vec<u8>, ttl: Duration) -> Result<(), Error> {
        let sealed = self.cipher.seal(name, bytes)?;
        self.entry("token", name).replace(Some(&sealed), ttl).await.map(drop)
    }

    pub(super) async fn remove(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        let sealed = self.entry("token", name).replace(None, LOCK_TTL).await?;
        Ok(sealed.and_then(|sealed| self.cipher.open(name, &sealed)))
    }

    pub(super) async fn lock(&self, name: &str) -> Result<DropGuard, Error> {
        let (entry, holder) = (self.entry("lock", name), CsrfToken::new_random().into_secret());
        let (mut last_version, mut changed_at) = (None, Instant::now());
        loop {
            let Versioned { value, version } = entry.read().await?;
            if last_version.replace(version) != Some(version) {
                changed_at = Instant::now();
            }
            let is_free = value.is_none() || changed_at.elapsed() >= ABANDONED_AFTER;
            if is_free && entry.swap(version, Some(&holder), LOCK_TTL).await? {
                let released = CancellationToken::new();
                background::spawn(entry.hold(holder, released.clone()));
                return Ok(released.drop_guard());
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }

    fn entry(&self, family: &str, name: &str) -> Entry {
        Entry { store: Arc::clone(&self.store), key: format!("{family}/{}", self.cipher.hide(name)) }
    }
}

impl Entry {
    async fn read(&self) -> Result<Versioned, Error> {
        self.store.state(&self.key, now_ms()).await.map_err(Error::store)
    }

    async fn swap(&self, version: u64, value: Option<&str>, ttl: Duration) -> Result<bool, Error> {
        self.store.set_state(&self.key, version, value, millis(ttl), now_ms()).await.map_err(Error::store)
    }

    /// Returns the value that was there.
    async fn replace(&self, value: Option<&str>, ttl: Duration) -> Result<Option<String>, Error> {
        for _ in 0..MAX_SWAPS {
            let old = self.read().await?;
            if (old.value.is_none() && value.is_none()) || self.swap(old.version, value, ttl).await? {
                return Ok(old.value);
            }
        }
        Err(Error::store("too many processes are writing the same token"))
    }

    /// Renews a lock until it is released, and then deletes it. If that fails, waiters find it abandoned.
    async fn hold(self, holder: String, released: CancellationToken) {
        loop {
            let is_released = tokio::time::timeout(HEARTBEAT, released.cancelled()).await.is_ok();
            if let Ok(Versioned { value, version }) = self.read().await {
                if value.as_ref() != Some(&holder) {
                    return;
                }
                _ = self.swap(version, (!is_released).then_some(holder.as_str()), LOCK_TTL).await;
            }
            if is_released {
                return;
            }
        }
    }
}
