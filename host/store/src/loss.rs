//! Notices that a store has lost what it held.
//!
//! A store holds a random id, and each state folder keeps a copy. An id that is gone or different means a loss.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use callgate_os::private;
use sha2::{Digest, Sha256};

use crate::{Store, StoreError};

const PREFIX: &str = "(store)";
const ID: &str = "id";
const LOST: &str = "lost";
const ID_BYTES: usize = 16;
const DAY_MS: u64 = 86_400_000;
const ID_LIFETIME_MS: u64 = 100 * 366 * DAY_MS;

/// Compares a store's id with the one that this process, or its state folder, saw last.
pub struct LossDetector {
    store: Arc<dyn Store>,
    file: PathBuf,
    known: Option<String>,
}

impl LossDetector {
    /// Reads what `state_dir` remembers of the store.
    pub fn new(store: &dyn Store, state_dir: &Path) -> Self {
        let name = format!("{:.24}", hex::encode(Sha256::digest(store.location())));
        let file = state_dir.join("stores").join(name);
        // A file that is being written, or that a crash cut short, says nothing.
        let known = std::fs::read_to_string(&file).ok().filter(|id| id.len() == 2 * ID_BYTES);
        Self { store: store.under(PREFIX), file, known }
    }

    /// Says whether the store was lost since the last check. If so, [`Self::last_loss`] reports it for a day.
    ///
    /// If this fails or is dropped early, the next check still finds the loss.
    pub async fn check(&mut self, now_ms: u64) -> Result<bool, StoreError> {
        let Some(id) = self.read_or_create_id(now_ms).await? else { return Ok(false) };
        if self.known.as_ref() == Some(&id) {
            return Ok(false);
        }
        let lost = self.known.is_some();
        if lost {
            // If another proxy writes first, it writes the same news.
            let version = self.store.state(LOST, now_ms).await?.version;
            self.store.set_state(LOST, version, Some(&now_ms.to_string()), DAY_MS, now_ms).await?;
        }
        if let Err(error) = self.remember(&id) {
            tracing::warn!(
                "cannot write {:?}, so only a running proxy notices a lost store: {error}",
                self.file
            );
        }
        self.known = Some(id);
        Ok(lost)
    }

    /// Returns when a loss was noticed in the last day, or `now_ms` if no proxy has noticed it yet. Writes nothing.
    pub async fn last_loss(&self, now_ms: u64) -> Result<Option<u64>, StoreError> {
        let noticed = self.store.state(LOST, now_ms).await?.value.and_then(|time| time.parse().ok());
        let id = self.store.state(ID, now_ms).await?.value;
        Ok(noticed.or((self.known.is_some() && self.known != id).then_some(now_ms)))
    }

    /// `None` if a concurrent write was in the way.
    async fn read_or_create_id(&self, now_ms: u64) -> Result<Option<String>, StoreError> {
        let stored = self.store.state(ID, now_ms).await?;
        if stored.value.is_some() {
            return Ok(stored.value);
        }
        let mut id = [0; ID_BYTES];
        getrandom::fill(&mut id).map_err(|error| StoreError::Unavailable(error.to_string()))?;
        self.store.set_state(ID, stored.version, Some(&hex::encode(id)), ID_LIFETIME_MS, now_ms).await?;
        Ok(self.store.state(ID, now_ms).await?.value)
    }

    fn remember(&self, id: &str) -> io::Result<()> {
        self.file.parent().map_or(Ok(()), private::create_folder)?;
        private::options().write(true).create(true).truncate(true).open(&self.file)?.write_all(id.as_bytes())
    }
}
