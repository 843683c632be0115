//! One private file for each value.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use callgate_os::private;
use parking_lot::Mutex;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{LOCK_POLL, Record};
use crate::error::Error;

const SWEEP_INTERVAL: Duration = Duration::from_secs(600);

pub(super) struct Disk {
    folder: PathBuf,
    prefix: String,
    swept_at: Mutex<Option<Instant>>,
}

impl Disk {
    pub(super) fn new(folder: PathBuf, prefix: &str) -> Self {
        Self { folder, prefix: prefix.to_owned(), swept_at: Mutex::default() }
    }

    pub(super) fn read(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        self.if_found(fs::read(self.path(name, "json")))
    }

    pub(super) async fn write(&self, name: &str, bytes: Vec<u8>) -> Result<(), Error> {
        let (folder, path, sweeps) = (self.folder.clone(), self.path(name, "json"), self.is_sweep_due());
        let writing = tokio::task::spawn_blocking(move || {
            replace(&folder, &path, &bytes)?;
            if sweeps {
                sweep(&folder);
            }
            io::Result::Ok(())
        });
        writing.await.map_err(Error::store)?.map_err(|error| self.failed(&error))
    }

    pub(super) fn remove(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        let Some(bytes) = self.read(name)? else { return Ok(None) };
        Ok(self.if_found(fs::remove_file(self.path(name, "json")))?.map(|()| bytes))
    }

    /// The system releases the lock if this process dies. The file stays, since another may be waiting on it.
    pub(super) async fn lock(&self, name: &str) -> Result<File, Error> {
        private::create_folder(&self.folder).map_err(|error| self.failed(&error))?;
        let opened =
            private::options().write(true).create(true).truncate(false).open(self.path(name, "lock"));
        let file = opened.map_err(|error| self.failed(&error))?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(self.failed(&error)),
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }

    fn path(&self, name: &str, extension: &str) -> PathBuf {
        let digest = Sha256::digest(json!([self.prefix, name]).to_string());
        self.folder.join(format!("{}.{extension}", hex::encode(digest)))
    }

    fn is_sweep_due(&self) -> bool {
        let mut swept_at = self.swept_at.lock();
        let is_due = swept_at.is_none_or(|at| at.elapsed() >= SWEEP_INTERVAL);
        if is_due {
            *swept_at = Some(Instant::now());
        }
        is_due
    }

    fn if_found<T>(&self, result: io::Result<T>) -> Result<Option<T>, Error> {
        match result {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            result => result.map(Some).map_err(|error| self.failed(&error)),
        }
    }

    fn failed(&self, error: &io::Error) -> Error {
        Error::store(format!("cannot use {:?}: {error}", self.folder))
    }
}

/// Readers see the old file or the new one, whole. A temporary file is private from the start.
fn replace(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    private::create_folder(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}

/// Deletes the files that have expired, such as sign-ins that nobody finished.
fn sweep(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let record =
            fs::read(entry.path()).ok().and_then(|bytes| serde_json::from_slice::<Record>(&bytes).ok());
        if record.is_some_and(|record| record.has_expired()) {
            _ = fs::remove_file(entry.path());
        }
    }
}
