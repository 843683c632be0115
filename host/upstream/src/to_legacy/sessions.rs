//! Chooses the legacy session for a modern request.
//!
//! A child has one session. An HTTP server gets one for each set of capabilities and of headers that come from the
//! client, so that a session which was opened with one client's token never serves another's.

use std::sync::Arc;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Json, Message};
use futures_util::future::join_all;
use http::HeaderValue;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::messages::{self, legacy_capabilities};
use super::session::Session;
use crate::http::Http;
use crate::link::Link;
use crate::lost::Lost;
use crate::pending::PendingRequests;

/// Beyond this many, the idle sessions that were used longest ago are ended. Open requests bound the others.
const KEPT_SESSIONS: usize = 16;

pub(super) enum Sessions {
    Child(Arc<Session>),
    Http(HttpSessions),
}

pub(super) struct HttpSessions {
    server: Arc<Http>,
    outer: Arc<PendingRequests>,
    /// The one that was used last is at the end.
    slots: Mutex<Vec<Arc<Slot>>>,
}

struct Slot {
    capabilities: Json,
    headers: Vec<Vec<HeaderValue>>,
    session: OnceCell<Arc<Session>>,
}

impl Sessions {
    /// Opens the first session.
    pub(super) async fn open(
        server: &Arc<Link>,
        outer: &Arc<PendingRequests>,
        capabilities: &Json,
        like: &Message,
        headers: &ClientHeaders,
    ) -> Result<Self, Lost> {
        let Some(http) = server.http() else {
            let params = messages::initialize(capabilities, like);
            return Session::open(Arc::clone(server), outer, params, headers).await.map(Self::Child);
        };
        let sessions =
            HttpSessions { server: Arc::clone(http), outer: Arc::clone(outer), slots: Mutex::default() };
        sessions.get(like, headers).await?;
        Ok(Self::Http(sessions))
    }

    pub(super) async fn get(&self, request: &Message, headers: &ClientHeaders) -> Result<Arc<Session>, Lost> {
        match self {
            Self::Child(session) => Ok(Arc::clone(session)),
            Self::Http(sessions) => sessions.get(request, headers).await,
        }
    }

    pub(super) fn is_http(&self) -> bool {
        matches!(self, Self::Http(_))
    }

    pub(super) fn want_roots(&self) -> bool {
        let wants = |session: &Arc<Session>| session.roots.are_wanted();
        match self {
            Self::Child(session) => wants(session),
            Self::Http(sessions) => sessions.slots.lock().iter().filter_map(|it| it.session.get()).any(wants),
        }
    }

    pub(super) async fn close(&self) {
        if let Self::Http(sessions) = self {
            let slots = std::mem::take(&mut *sessions.slots.lock());
            join_all(slots.into_iter().map(Slot::close)).await;
        }
    }
}

impl HttpSessions {
    async fn get(&self, request: &Message, headers: &ClientHeaders) -> Result<Arc<Session>, Lost> {
        let slot =
            self.slot(legacy_capabilities(request).with_sorted_keys(), self.server.client_values(headers));
        let open = || async {
            let params = messages::initialize(&slot.capabilities, request);
            Session::open(Link::another_session(&self.server, headers), &self.outer, params, headers).await
        };
        slot.session.get_or_try_init(open).await.cloned()
    }

    fn slot(&self, capabilities: Json, headers: Vec<Vec<HeaderValue>>) -> Arc<Slot> {
        let mut slots = self.slots.lock();
        slots.retain(|slot| {
            slot.session.get().is_none_or(|session| !session.link.pending.ended.is_cancelled())
        });
        let slot = match slots.iter().position(|it| it.capabilities == capabilities && it.headers == headers)
        {
            Some(index) => slots.remove(index),
            None => Arc::new(Slot { capabilities, headers, session: OnceCell::new() }),
        };
        while slots.len() >= KEPT_SESSIONS
            && let Some(oldest) = slots.iter().position(Slot::is_idle)
        {
            tokio::spawn(slots.remove(oldest).close());
        }
        slots.push(Arc::clone(&slot));
        slot
    }
}

impl Slot {
    fn is_idle(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) == 1
            && self.session.get().is_none_or(|session| Arc::strong_count(session) == 1)
    }

    async fn close(self: Arc<Self>) {
        if let Some(session) = self.session.get() {
            session.link.close().await;
        }
    }
}
