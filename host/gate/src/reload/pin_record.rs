//! The store's record of whether a policy has pins, which outlives its lock file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use callgate_policy::Pins;
use callgate_store::{Store, StoreError};
use serde::Deserialize;
use serde_json::json;

use crate::clock::now_ms;

const FORMAT_VERSION: u64 = 1;
/// Everything in the store expires. Each start with a lock file renews the record.
const LIFETIME_MS: u64 = 10 * 365 * 24 * 3_600_000;
const MAX_WRITE_ATTEMPTS: usize = 16;

/// Says whether a policy has pins, so that a lost lock file is not taken for the end of pinning.
pub struct PinRecord {
    store: Arc<dyn Store>,
    key: String,
    pub(super) lock_file: PathBuf,
}

/// The end of pinning is written down, since a store that has lost its data must not end it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Pinning {
    Unknown,
    On,
    Ended,
}

#[derive(Deserialize)]
struct Stored {
    version: u64,
    pinned: bool,
}

impl PinRecord {
    /// The record is named after the lock file without its folder, which may differ between replicas.
    pub fn new(store: Arc<dyn Store>, policy: &Path) -> Self {
        let lock_file = Pins::path_for(policy);
        let key = format!("pins/{}", lock_file.file_name().unwrap_or_default().to_string_lossy());
        Self { store, key, lock_file }
    }

    /// Records that the policy has pins.
    pub async fn remember(&self) -> Result<(), StoreError> {
        self.write(true).await
    }

    /// Records that pinning has ended. Each proxy drops its pins once it has no lock file.
    pub async fn forget(&self) -> Result<(), StoreError> {
        self.write(false).await
    }

    /// A record that cannot be understood counts as pins.
    pub(super) async fn read(&self) -> Result<Pinning, StoreError> {
        let text = self.store.state(&self.key, now_ms()).await?.value;
        Ok(match text.as_deref().map(serde_json::from_str) {
            None => Pinning::Unknown,
            Some(Ok(Stored { version: FORMAT_VERSION, pinned: false })) => Pinning::Ended,
            Some(_) => Pinning::On,
        })
    }

    async fn write(&self, pinned: bool) -> Result<(), StoreError> {
        let text = json!({"version": FORMAT_VERSION, "pinned": pinned}).to_string();
        for _ in 0..MAX_WRITE_ATTEMPTS {
            let version = self.store.state(&self.key, now_ms()).await?.version;
            if self.store.set_state(&self.key, version, Some(&text), LIFETIME_MS, now_ms()).await? {
                return Ok(());
            }
        }
        Err(StoreError::Unavailable("other processes keep changing the record of pins".into()))
    }
}
