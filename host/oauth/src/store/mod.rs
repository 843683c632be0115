//! Keeps tokens where other processes can use them: in private files, or encrypted in Redis.

mod cipher;
mod disk;
mod shared;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use callgate_store::Store;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::DropGuard;

use self::cipher::Cipher;
use self::disk::Disk;
use self::shared::Shared;
use crate::clock::{millis, now_ms};
use crate::error::Error;

/// The environment variable with the key that encrypts tokens in Redis.
pub const KEY_VARIABLE: &str = "CALLGATE_TOKEN_KEY";
/// The version of [`Record`], and of the values that this crate puts in it.
const FORMAT: u32 = 1;
const LOCK_WAIT: Duration = Duration::from_secs(45);
const LOCK_POLL: Duration = Duration::from_millis(25);

/// Secret values by name. Neither a name nor a value is readable by other users, or in Redis.
#[derive(Clone)]
pub struct TokenStore(Arc<Backend>);

enum Backend {
    Disk(Disk),
    Shared(Box<Shared>),
    /// Redis with no key. That is no fault until someone needs to sign in.
    NoKey,
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    #[serde(default)]
    expires_at_ms: u64,
    #[serde(default)]
    value: Value,
}

/// Keeps every other process from taking the same lock, until it is dropped.
pub(crate) struct Lock {
    _file: Option<File>,
    _lease: Option<DropGuard>,
}

impl TokenStore {
    /// Keeps values in `tokens`, in the state folder. Stores with different prefixes share nothing.
    pub fn on_disk(state_folder: &Path, prefix: &str) -> Self {
        Self(Arc::new(Backend::Disk(Disk::new(state_folder.join("tokens"), prefix))))
    }

    /// Keeps values in a store that replicas share. Without a key, every operation fails with [`Error::NoKey`].
    pub fn shared(store: Arc<dyn Store>, key: Option<&str>) -> Result<Self, Error> {
        Ok(Self(Arc::new(match key {
            Some(key) => Backend::Shared(Box::new(Shared::new(store, Cipher::new(key)?))),
            None => Backend::NoKey,
        })))
    }

    /// Whether nothing can be stored, because Redis is used and [`KEY_VARIABLE`] is not set.
    pub fn lacks_key(&self) -> bool {
        matches!(*self.0, Backend::NoKey)
    }

    /// Stores a value for `ttl`, in place of any other of that name.
    pub async fn put<T: Serialize>(&self, name: &str, value: &T, ttl: Duration) -> Result<(), Error> {
        let value = serde_json::to_value(value).map_err(Error::store)?;
        let record = Record { version: FORMAT, expires_at_ms: now_ms().saturating_add(millis(ttl)), value };
        let bytes = serde_json::to_vec(&record).map_err(Error::store)?;
        match &*self.0 {
            Backend::Disk(disk) => disk.write(name, bytes).await,
            Backend::Shared(shared) => shared.write(name, bytes, ttl).await,
            Backend::NoKey => Err(Error::NoKey),
        }
    }

    /// Returns a value, unless it has expired.
    pub async fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        decode(match &*self.0 {
            Backend::Disk(disk) => disk.read(name)?,
            Backend::Shared(shared) => shared.read(name).await?,
            Backend::NoKey => return Err(Error::NoKey),
        })
    }

    /// Deletes a value and returns it. Of several processes that try at once, only one gets it.
    pub async fn take<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        decode(self.remove(name).await?)
    }

    pub(crate) async fn remove(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        match &*self.0 {
            Backend::Disk(disk) => disk.remove(name),
            Backend::Shared(shared) => shared.remove(name).await,
            Backend::NoKey => Err(Error::NoKey),
        }
    }

    pub(crate) async fn lock(&self, name: &str) -> Result<Lock, Error> {
        let lock = async {
            match &*self.0 {
                Backend::Disk(disk) => Ok(Lock { _file: Some(disk.lock(name).await?), _lease: None }),
                Backend::Shared(shared) => Ok(Lock { _file: None, _lease: Some(shared.lock(name).await?) }),
                Backend::NoKey => Err(Error::NoKey),
            }
        };
        let late = |_| Err(Error::store("another Callgate process is still renewing this token"));
        tokio::time::timeout(LOCK_WAIT, lock).await.unwrap_or_else(late)
    }

    pub(crate) fn is_shared(&self) -> bool {
        !matches!(*self.0, Backend::Disk(_))
    }
}

/// A damaged record counts as absent, so that a new sign-in repairs it.
fn decode<T: DeserializeOwned>(bytes: Option<Vec<u8>>) -> Result<Option<T>, Error> {
    let Some(record) = bytes.and_then(|bytes| serde_json::from_slice::<Record>(&bytes).ok()) else {
        return Ok(None);
    };
    if record.version > FORMAT {
        return Err(Error::store("a later Callgate wrote this token, so upgrade this one"));
    }
    Ok(if record.has_expired() { None } else { serde_json::from_value(record.value).ok() })
}

impl Record {
    fn has_expired(&self) -> bool {
        self.version <= FORMAT && self.expires_at_ms <= now_ms()
    }
}
