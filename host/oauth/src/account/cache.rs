//! One process's copy of an account's tokens.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use crate::grant::Grant;

/// How soon a sign-in or sign-out in another process is noticed.
const FRESH: Duration = Duration::from_secs(1);
/// Most servers need no token, and their calls should not wait for Redis. A 401 makes it be read at once.
const FRESH_IF_ABSENT_FROM_REDIS: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Cache {
    entry: Mutex<Entry>,
    renewal: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct Entry {
    grant: Option<Arc<Grant>>,
    read_at: Option<Instant>,
}

impl Cache {
    pub(super) fn get(&self) -> Option<Arc<Grant>> {
        self.entry.lock().grant.clone()
    }

    pub(super) fn set(&self, grant: Option<Grant>) {
        *self.entry.lock() = Entry { grant: grant.map(Arc::new), read_at: Some(Instant::now()) };
    }

    pub(super) fn needs_reading(&self, is_in_redis: bool) -> bool {
        let entry = self.entry.lock();
        let fresh = if is_in_redis && entry.grant.is_none() { FRESH_IF_ABSENT_FROM_REDIS } else { FRESH };
        entry.read_at.is_none_or(|at| at.elapsed() >= fresh)
    }

    pub(super) fn postpone_reading(&self) {
        self.entry.lock().read_at = Some(Instant::now());
    }

    /// Waits until no other task of this process is renewing the tokens.
    pub(super) async fn lock_renewal(&self) -> OwnedMutexGuard<()> {
        Arc::clone(&self.renewal).lock_owned().await
    }
}
