//! Keeps this replica's copy of a shared session and its record in the store up to date with each other.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use callgate_store::StoreError;
use callgate_upstream::SharedSession;
use tokio::time::timeout;

use super::record::{Record, RecordHandle, TRIES, contended, digest};
use crate::session::Session;

/// The bounds on the time between two reads of the record, for a session with an open stream.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct RecordSync {
    handle: RecordHandle,
    shared_session: Arc<SharedSession>,
    /// Whether the record has been in the store. If it has, a missing record means that the session has ended.
    published: AtomicBool,
    ended: AtomicBool,
    /// Whether the copy has been idle for longer than its last renewal lasts.
    stale: AtomicBool,
}

/// This replica's session, and whose it is. A new record is made from these.
#[derive(Clone, Copy)]
pub(super) struct LocalCopy<'a> {
    pub(super) session: &'a Session,
    pub(super) caller: &'a str,
    pub(super) alias: &'a str,
}

impl RecordSync {
    /// Makes `session` report the sessions that it opens with its servers, so that they can be saved.
    pub(super) fn new(session: &Session, handle: RecordHandle, copy: u64) -> Self {
        let shared_session = SharedSession::new(copy, digest);
        session.servers().handshake.share(Arc::clone(&shared_session));
        let (published, ended, stale) = Default::default();
        Self { handle, shared_session, published, ended, stale }
    }

    /// Waits until there is something new to save, or for one polling interval. Returns true in the first case.
    pub(super) async fn wait_for_change(&self) -> bool {
        timeout(self.poll_interval(), self.shared_session.changed.notified()).await.is_ok()
    }

    fn poll_interval(&self) -> Duration {
        self.handle.renewal_interval().clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL)
    }

    /// Whether the record has expired if this copy has been idle for so long and no other replica renewed it.
    pub(super) fn could_expire_after(&self, idle_for: Duration) -> bool {
        idle_for > self.handle.lifetime().saturating_add(self.poll_interval())
    }

    pub(super) fn has_unsaved_changes(&self) -> bool {
        !self.published.load(SeqCst) || !self.shared_session.unsaved().is_empty()
    }

    pub(super) fn set_stale(&self, stale: bool) {
        self.stale.store(stale, SeqCst);
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ended.load(SeqCst)
    }

    /// Whether the copy can be dropped. An idle copy waits until its record could have expired, so that the last
    /// replica is the one that ends the servers' sessions.
    pub(super) fn is_over(&self, idle: bool) -> bool {
        if self.published.load(SeqCst) { self.has_ended() || (idle && self.stale.load(SeqCst)) } else { idle }
    }

    /// Saves what is new here, and loads what is new in the record. If the store fails, the session continues.
    pub(super) async fn sync(&self, local: LocalCopy<'_>, renew: bool) {
        if let Err(error) = self.try_sync(local, renew).await {
            tracing::debug!("a session goes on without its record: {error}");
        }
    }

    async fn try_sync(&self, local: LocalCopy<'_>, renew: bool) -> Result<(), StoreError> {
        for _ in 0..TRIES {
            let published = self.published.load(SeqCst);
            let negotiated = if published { None } else { local.session.negotiated() };
            if self.ended.load(SeqCst) || (!published && negotiated.is_none()) {
                return Ok(());
            }
            let (record, version) = self.handle.read().await?;
            let (is_new, mut record) = match (record, negotiated) {
                (Some(record), _) => (false, record),
                (None, Some(_)) if self.published.load(SeqCst) => continue,
                (None, Some(negotiated)) => {
                    let label = local.session.label().as_str();
                    (true, Record::new(local.caller.into(), local.alias.into(), label.into(), negotiated))
                }
                (None, None) => {
                    self.end();
                    return Ok(());
                }
            };
            let needs_write = record.copy_servers_from(&self.shared_session)
                || is_new
                || (renew && self.handle.needs_renewal(&record));
            if !needs_write || self.handle.write(&mut record, version).await? {
                self.apply(&record);
                // The client may have finished its handshake on another replica.
                if record.copy > 0 {
                    local.session.servers().handshake.finish();
                }
                return Ok(());
            }
        }
        Err(contended())
    }

    /// Takes the servers' sessions from a record that is known to be in the store.
    pub(super) fn apply(&self, record: &Record) {
        record.copy_servers_to(&self.shared_session);
        if !self.published.swap(true, SeqCst) && !self.ended.load(SeqCst) {
            self.shared_session.keep(true);
        }
    }

    /// Deletes the record, which ends the session for every replica.
    pub(super) async fn delete(&self) -> Result<(), StoreError> {
        if self.published.load(SeqCst) {
            self.handle.delete().await?;
        }
        self.end();
        Ok(())
    }

    fn end(&self) {
        self.ended.store(true, SeqCst);
        self.shared_session.keep(false);
    }
}
