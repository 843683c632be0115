//! Sessions that move between replicas. The store has the record, and each replica that serves one has a copy.

mod record;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::Duration;

use callgate_gate::SessionLabel;
use callgate_mcp::Json;
use callgate_store::StoreError;
use callgate_upstream::{Extras, SharedSession};
use tokio::time::timeout;

use self::record::{Record, RecordHandle, TRIES, contended, digest};
use super::HttpServer;
use super::reply::Refused;
use super::routes::{AuthenticatedRequest, busy};
use super::sessions::{Entry, InUse, Key, unknown};
use crate::servers::is_all_http;

/// How long a request waits for the record of a session that is known here, before it goes on without.
const TIMEOUT: Duration = Duration::from_millis(400);
/// The bounds on how often a session with an open stream looks at its record.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Each copy numbers its streams apart, so that an event's id never names another replica's stream.
pub(super) const STREAMS_PER_COPY: u64 = 1 << 40;

/// What ties this replica's copy of a session to its record.
pub(super) struct RecordSync {
    handle: RecordHandle,
    shared_session: Arc<SharedSession>,
    /// Whether the record has existed, so that its absence means the end.
    published: AtomicBool,
    ended: AtomicBool,
    /// Whether the copy has been idle for longer than its last renewal lasts.
    stale: AtomicBool,
}

/// What a copy starts from.
pub(super) struct Adopted {
    pub(super) label: SessionLabel,
    pub(super) first_stream: u64,
    record: Record,
    handle: RecordHandle,
}

impl HttpServer {
    /// Lets a new session move, once its handshake has succeeded.
    pub(super) fn share(&self, id: &str, entry: &Arc<Entry>) {
        if let Some(handle) = self.handle(id) {
            RecordSync::attach(entry, handle, 0);
        }
    }

    /// As [`HttpServer::issued_session`], but any replica may have issued it, or ended it.
    pub(super) async fn find_session(
        &self,
        id: Option<&str>,
        request: &AuthenticatedRequest,
        request_id: Option<&Json>,
    ) -> Result<InUse, Refused> {
        let known = self.issued_session(id, request, request_id);
        let Some(id) = id.filter(|_| self.listen.shared.is_some()) else { return known };
        let Some(entry) = known.ok() else { return Box::pin(self.adopt(id, request, request_id)).await };
        entry.0.save().await;
        if entry.0.shared.get().is_some_and(|shared| shared.ended.load(SeqCst)) {
            tokio::spawn(self.sessions.end(id));
            return Err(unknown(request_id));
        }
        Ok(entry)
    }

    async fn adopt(
        &self,
        id: &str,
        request: &AuthenticatedRequest,
        request_id: Option<&Json>,
    ) -> Result<InUse, Refused> {
        let movable = self.endpoint(&request.alias).is_ok_and(|endpoint| is_all_http(&self.proxy, &endpoint));
        let handle = self.handle(id).filter(|_| movable).ok_or_else(|| unknown(request_id))?;
        let unavailable =
            |error: StoreError| busy(request_id, &format!("its session cannot be looked up: {error}"));
        for _ in 0..TRIES {
            let (record, version) = handle.read().await.map_err(unavailable)?;
            let own =
                record.filter(|it| it.caller == request.identity.caller.id && it.alias == request.alias);
            let mut record = own.ok_or_else(|| unknown(request_id))?;
            // Another request may have adopted it meanwhile.
            if let Ok(entry) = self.issued_session(Some(id), request, request_id) {
                return Ok(entry);
            }
            let label =
                SessionLabel::parse(&record.label).filter(|_| record.copy < SharedSession::MAX_COPIES);
            let label = label.ok_or_else(|| unknown(request_id))?;
            record.copy += 1;
            if handle.write(&mut record, version).await.map_err(unavailable)? {
                let adopted = Adopted { label, first_stream: record.copy * STREAMS_PER_COPY, record, handle };
                return self.find_or_open(Key::Issued(id.into()), request, request_id, Some(adopted));
            }
        }
        Err(unavailable(contended()))
    }

    fn handle(&self, id: &str) -> Option<RecordHandle> {
        Some(RecordHandle::new(self.listen.shared.as_ref()?, id, self.listen.session_idle))
    }
}

impl Adopted {
    /// The headers for the servers are those of this request, since the record holds no credentials.
    pub(super) fn install(self, entry: &Arc<Entry>, request: &AuthenticatedRequest) {
        RecordSync::attach(entry, self.handle, self.record.copy).follow(&self.record);
        let client_headers = Some(Arc::new(request.parts.headers.clone()));
        entry.session.resume(&self.record.terms, &Extras { client_headers, params: Vec::new() });
    }
}

impl Entry {
    /// Brings the record and this copy up to date with each other, if the store answers soon.
    pub(super) async fn save(&self) {
        if let Some(shared) = self.shared.get() {
            _ = timeout(TIMEOUT, Box::pin(shared.sync(self, true))).await;
        }
    }

    /// Ends the session for every replica. Each lets go of its copy when it notices.
    pub(super) async fn end_everywhere(&self) -> Result<(), StoreError> {
        let Some(shared) = self.shared.get() else { return Ok(()) };
        if shared.published.load(SeqCst) {
            shared.handle.delete().await?;
        }
        shared.end();
        Ok(())
    }

    /// Whether this copy can go, given whether it is idle. One that is shared waits until its record could have
    /// expired, so that the last replica ends the servers' sessions.
    pub(super) fn is_over(&self, idle: bool) -> bool {
        match self.shared.get().filter(|shared| shared.published.load(SeqCst)) {
            Some(shared) => shared.ended.load(SeqCst) || (idle && shared.stale.load(SeqCst)),
            None => idle,
        }
    }
}

impl RecordSync {
    fn attach(entry: &Arc<Entry>, handle: RecordHandle, copy: u64) -> Arc<Self> {
        let (shared_session, (published, ended, stale)) =
            (SharedSession::new(copy, digest), Default::default());
        entry.session.servers.handshake.share(Arc::clone(&shared_session));
        let shared = Arc::new(Self { handle, shared_session, published, ended, stale });
        _ = entry.shared.set(Arc::clone(&shared));
        entry.session.attend(Arc::clone(&shared).keep_in_sync(Arc::downgrade(entry)));
        shared
    }

    /// Saves changes as they come, renews the record while a stream is open, and sees whether it has expired.
    async fn keep_in_sync(self: Arc<Self>, entry: Weak<Entry>) {
        let pause = self.handle.pause().clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        loop {
            let changed = timeout(pause, self.shared_session.changed.notified()).await.is_ok();
            let in_use = entry.strong_count() > 1;
            let Some(entry) = entry.upgrade() else { return };
            let stale = !in_use && entry.idle_for() > self.handle.lifetime().saturating_add(pause);
            let behind = !self.published.load(SeqCst) || !self.shared_session.unsaved().is_empty();
            if changed || in_use || stale || behind {
                Box::pin(self.sync(&entry, in_use)).await;
            }
            self.stale.store(stale, SeqCst);
        }
    }

    async fn sync(&self, entry: &Entry, renew: bool) {
        if let Err(error) = self.try_sync(entry, renew).await {
            tracing::debug!("a session goes on without its record: {error}");
        }
    }

    async fn try_sync(&self, entry: &Entry, renew: bool) -> Result<(), StoreError> {
        for _ in 0..TRIES {
            let published = self.published.load(SeqCst);
            let terms = if published { None } else { entry.session.terms() };
            if self.ended.load(SeqCst) || (!published && terms.is_none()) {
                return Ok(());
            }
            let (record, version) = self.handle.read().await?;
            let (is_new, mut record) = match (record, terms) {
                (Some(record), _) => (false, record),
                (None, Some(_)) if self.published.load(SeqCst) => continue,
                (None, Some(terms)) => {
                    let (caller, label) = (entry.owner.caller.id.clone(), entry.session.label().as_str());
                    (true, Record::new(caller, entry.alias.clone(), label.into(), terms))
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
                self.follow(&record);
                // The client may have finished its handshake on another replica.
                if record.copy > 0 {
                    entry.session.servers.handshake.finish();
                }
                return Ok(());
            }
        }
        Err(contended())
    }

    fn follow(&self, record: &Record) {
        record.copy_servers_to(&self.shared_session);
        if !self.published.swap(true, SeqCst) && !self.ended.load(SeqCst) {
            self.shared_session.keep(true);
        }
    }

    fn end(&self) {
        self.ended.store(true, SeqCst);
        self.shared_session.keep(false);
    }
}
