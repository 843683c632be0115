//! One session in the table, with its owner and its streams.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use callgate_store::StoreError;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::record::RecordHandle;
use super::sync::{LocalCopy, RecordSync};
use crate::http::admission::Claim;
use crate::http::auth::Identity;
use crate::http::request::AuthenticatedRequest;
use crate::http::stream::Stream;
use crate::session::Session;

/// How many finished streams a session keeps, for a client that missed their end.
const KEPT_STREAMS: usize = 16;
/// How long a request waits for the record of a session that is known here, before it continues without it.
const SAVE_TIMEOUT: Duration = Duration::from_millis(400);

pub(in crate::http) struct Entry {
    pub(in crate::http) session: Arc<Session>,
    /// The stream for messages that belong to no request.
    pub(in crate::http) standalone: Arc<Stream>,
    pub(super) owner: Identity,
    pub(super) alias: String,
    /// Set if other replicas may serve the session too.
    record_sync: OnceLock<Arc<RecordSync>>,
    streams: Mutex<VecDeque<Arc<Stream>>>,
    last_used: Mutex<Instant>,
    _claims: Vec<Claim>,
}

/// Keeps a session from counting as idle.
pub(in crate::http) struct InUse(pub(in crate::http) Arc<Entry>);

impl Entry {
    /// The session belongs to the caller of `request`. `claims` are released when the entry is dropped.
    pub(super) fn new(
        session: Arc<Session>,
        standalone: Arc<Stream>,
        request: &AuthenticatedRequest,
        claims: Vec<Claim>,
    ) -> Arc<Self> {
        Arc::new(Self {
            session,
            standalone,
            owner: request.identity.clone(),
            alias: request.alias.clone(),
            record_sync: OnceLock::new(),
            streams: Mutex::default(),
            last_used: Mutex::new(Instant::now()),
            _claims: claims,
        })
    }

    pub(super) fn idle_for(&self) -> Duration {
        self.last_used.lock().elapsed()
    }

    /// Lets a request's stream be resumed.
    pub(in crate::http) fn keep(&self, stream: &Arc<Stream>) {
        stream.mark_resumable();
        let mut streams = self.streams.lock();
        let mut excess =
            streams.iter().filter(|stream| stream.is_finished()).count().saturating_sub(KEPT_STREAMS);
        streams.retain(|stream| {
            let dropped = excess > 0 && stream.is_finished();
            excess -= usize::from(dropped);
            !dropped
        });
        streams.push_back(Arc::clone(stream));
    }

    pub(in crate::http) fn stream(&self, number: u64) -> Option<Arc<Stream>> {
        std::iter::once(&self.standalone)
            .chain(&*self.streams.lock())
            .find(|stream| stream.number == number)
            .cloned()
    }

    /// Makes this copy number `copy` of a shared session, and starts the task that keeps it in sync.
    pub(super) fn share(self: &Arc<Self>, handle: RecordHandle, copy: u64) -> Arc<RecordSync> {
        let record_sync = Arc::new(RecordSync::new(&self.session, handle, copy));
        _ = self.record_sync.set(Arc::clone(&record_sync));
        self.session.spawn_until_ended(Self::keep_in_sync(Arc::downgrade(self), Arc::clone(&record_sync)));
        record_sync
    }

    /// Saves changes as they come, renews the record while a stream is open, and notices when it has expired.
    async fn keep_in_sync(entry: Weak<Self>, record_sync: Arc<RecordSync>) {
        loop {
            let changed = record_sync.wait_for_change().await;
            let in_use = entry.strong_count() > 1;
            let Some(entry) = entry.upgrade() else { return };
            let stale = !in_use && record_sync.could_expire_after(entry.idle_for());
            if changed || in_use || stale || record_sync.has_unsaved_changes() {
                Box::pin(record_sync.sync(entry.local_copy(), in_use)).await;
            }
            record_sync.set_stale(stale);
        }
    }

    fn local_copy(&self) -> LocalCopy<'_> {
        LocalCopy { session: &self.session, caller: &self.owner.caller.id, alias: &self.alias }
    }

    pub(in crate::http) fn is_shared(&self) -> bool {
        self.record_sync.get().is_some()
    }

    /// Whether the session is shared, and this or another replica has ended it.
    pub(super) fn has_ended_everywhere(&self) -> bool {
        self.record_sync.get().is_some_and(|record_sync| record_sync.has_ended())
    }

    /// Brings the record and this copy up to date with each other, if the store answers soon.
    pub(in crate::http) async fn save(&self) {
        if let Some(record_sync) = self.record_sync.get() {
            _ = timeout(SAVE_TIMEOUT, Box::pin(record_sync.sync(self.local_copy(), true))).await;
        }
    }

    /// Ends the session for every replica. Each drops its copy when it finds that the record has gone.
    pub(in crate::http) async fn end_everywhere(&self) -> Result<(), StoreError> {
        let Some(record_sync) = self.record_sync.get() else { return Ok(()) };
        record_sync.delete().await
    }

    /// Whether this copy can be removed from the table, given whether it is idle.
    pub(super) fn is_over(&self, idle: bool) -> bool {
        self.record_sync.get().map_or(idle, |record_sync| record_sync.is_over(idle))
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        *self.0.last_used.lock() = Instant::now();
    }
}
