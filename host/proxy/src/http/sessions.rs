//! The sessions of HTTP clients: whose they are, how many there may be, and when they end.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use callgate_gate::SessionLabel;
use callgate_mcp::Json;
use futures_util::future::join_all;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::HttpServer;
use super::admission::Claim;
use super::auth::Identity;
use super::reply::{self, Refused};
use super::routes::{AuthenticatedRequest, busy};
use super::shared::{Adopted, RecordSync};
use super::stream::{Stream, StreamOutlet};
use crate::session::Session;

/// How many finished streams a session keeps, for a client that lost their end.
const KEPT_STREAMS: usize = 16;
const LONGEST_REAP_PAUSE: Duration = Duration::from_secs(10);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Key {
    /// A session that Callgate issued, by its id.
    Issued(String),
    /// Under 2026-07-28 there are none, so one stands for all of a caller's requests to one path.
    Caller { id: String, alias: String },
}

#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<Key, Arc<Entry>>>);

pub(super) struct Entry {
    pub(super) session: Arc<Session>,
    /// What belongs to no request.
    pub(super) standalone: Arc<Stream>,
    pub(super) owner: Identity,
    pub(super) alias: String,
    /// Set if other replicas may serve the session too.
    pub(super) shared: OnceLock<Arc<RecordSync>>,
    streams: Mutex<VecDeque<Arc<Stream>>>,
    used: Mutex<Instant>,
    _shares: Vec<Claim>,
}

/// Keeps a session from counting as idle.
pub(super) struct InUse(pub(super) Arc<Entry>);

impl HttpServer {
    /// Gives the new session's id.
    pub(super) fn issue_session(
        &self,
        request: &AuthenticatedRequest,
        request_id: Option<&Json>,
    ) -> Result<(String, InUse), Refused> {
        let mut secret = [0; 24];
        getrandom::fill(&mut secret)
            .map_err(|_| busy(request_id, "there are no random bytes for a session's id"))?;
        let id = hex::encode(secret);
        Ok((id.clone(), self.find_or_open(Key::Issued(id), request, request_id, None)?))
    }

    pub(super) fn callers_session(
        &self,
        request: &AuthenticatedRequest,
        request_id: Option<&Json>,
    ) -> Result<InUse, Refused> {
        self.find_or_open(
            Key::Caller { id: request.identity.caller.id.clone(), alias: request.alias.clone() },
            request,
            request_id,
            None,
        )
    }

    pub(super) fn find_or_open(
        &self,
        key: Key,
        request: &AuthenticatedRequest,
        request_id: Option<&Json>,
        adopted: Option<Adopted>,
    ) -> Result<InUse, Refused> {
        let endpoint = self.endpoint(&request.alias)?;
        let mut table = self.sessions.0.lock();
        if let Some(entry) = table.get(&key) {
            return Ok(InUse(Arc::clone(entry)));
        }
        if table.len() >= self.listen.max_sessions {
            return Err(busy(
                request_id,
                &format!("{} sessions are open, which is the limit (--max-sessions)", table.len()),
            ));
        }
        let shares = self.admission.session(&request.identity, &self.proxy, &endpoint, request_id)?;
        let standalone = Stream::new(adopted.as_ref().map_or(0, |adopted| adopted.first_stream));
        let (label, outlet) = match &key {
            Key::Issued(_) => (
                adopted.as_ref().map_or_else(SessionLabel::unique, |it| it.label.clone()),
                Some(StreamOutlet::of_session(&standalone)),
            ),
            Key::Caller { id, .. } => (SessionLabel::of_caller(id), None),
        };
        let entry = Arc::new(Entry {
            session: Session::start(&self.proxy, endpoint, label, outlet),
            standalone,
            owner: request.identity.clone(),
            alias: request.alias.clone(),
            shared: OnceLock::new(),
            streams: Mutex::default(),
            used: Mutex::new(Instant::now()),
            _shares: shares,
        });
        if let Some(adopted) = adopted {
            adopted.install(&entry, request);
        }
        table.insert(key, Arc::clone(&entry));
        Ok(InUse(entry))
    }

    /// Another caller's session looks like one that does not exist.
    pub(super) fn issued_session(
        &self,
        id: Option<&str>,
        request: &AuthenticatedRequest,
        request_id: Option<&Json>,
    ) -> Result<InUse, Refused> {
        let missing = || {
            reply::refuse(
                StatusCode::BAD_REQUEST,
                request_id,
                "it names no session; start one with initialize",
            )
        };
        let entry = self.sessions.0.lock().get(&Key::Issued(id.ok_or_else(missing)?.into())).cloned();
        let own = entry.filter(|entry| {
            entry.owner.caller.id == request.identity.caller.id && entry.alias == request.alias
        });
        own.map(InUse).ok_or_else(|| unknown(request_id))
    }

    /// Ends the sessions that are idle, or whose caller a reload has removed. It never returns.
    pub(super) async fn reap(&self) {
        let mut reloads = self.proxy.gate.reloads();
        loop {
            _ = timeout((self.listen.session_idle / 4).min(LONGEST_REAP_PAUSE), reloads.changed()).await;
            let snapshot = self.proxy.gate.snapshot();
            let idle = |entry: &Arc<Entry>| {
                Arc::strong_count(entry) == 1 && entry.idle_for() > self.listen.session_idle
            };
            let is_revoked = |entry: &Arc<Entry>| !entry.owner.is_still_accepted(snapshot.policy());
            let revoked: Vec<_> = self
                .sessions
                .0
                .lock()
                .extract_if(|_, entry| is_revoked(entry))
                .map(|(_, entry)| entry)
                .collect();
            join_all(revoked.iter().map(|entry| entry.end_everywhere())).await;
            end_all(revoked).await;
            self.sessions.end_where(|entry| entry.is_over(idle(entry))).await;
        }
    }
}

impl Sessions {
    pub(super) async fn drain(&self) {
        let all: Vec<_> = self.0.lock().values().cloned().collect();
        join_all(all.iter().map(|entry| entry.session.drain())).await;
    }

    pub(super) fn end(&self, id: &str) -> impl Future<Output = ()> + use<> {
        end_all(self.0.lock().remove(&Key::Issued(id.into())).into_iter().collect())
    }

    pub(super) async fn end_where(&self, over: impl Fn(&Arc<Entry>) -> bool) {
        let ended = self.0.lock().extract_if(|_, entry| over(entry)).map(|(_, entry)| entry).collect();
        end_all(ended).await;
    }
}

pub(super) fn unknown(request_id: Option<&Json>) -> Refused {
    reply::refuse(StatusCode::NOT_FOUND, request_id, "its session is unknown, or has ended")
}

async fn end_all(entries: Vec<Arc<Entry>>) {
    for entry in entries {
        entry.standalone.finish();
        entry.session.end().await;
    }
}

impl Entry {
    pub(super) fn idle_for(&self) -> Duration {
        self.used.lock().elapsed()
    }

    /// Lets a request's stream be resumed.
    pub(super) fn keep(&self, stream: &Arc<Stream>) {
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

    pub(super) fn stream(&self, number: u64) -> Option<Arc<Stream>> {
        std::iter::once(&self.standalone)
            .chain(&*self.streams.lock())
            .find(|stream| stream.number == number)
            .cloned()
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        *self.0.used.lock() = Instant::now();
    }
}
