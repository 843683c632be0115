//! Keeps a link in the same server's session as the links of other replicas.

use std::sync::Arc;

use callgate_mcp::{Json, Message, method};
use http::HeaderValue;

use super::{Http, State};
use crate::link::Extras;
use crate::shared_session::SharedSessionEntry;

impl Http {
    /// Joins the session that a handshake with these parameters opened elsewhere. False if there is none.
    pub(crate) fn resume(self: &Arc<Self>, params: Json, extras: Extras) -> bool {
        if self.shared_entry.as_ref().and_then(SharedSessionEntry::session).is_none() {
            return false;
        }
        let request = Message::request(0_u64.into(), method::INITIALIZE, params);
        self.state.lock().handshake = Some((request, extras));
        self.follow();
        true
    }

    /// Moves to the session that was opened last, by any replica, and listens to it.
    pub(super) fn follow(self: &Arc<Self>) {
        let Some(saved) = self.shared_entry.as_ref().and_then(SharedSessionEntry::session) else { return };
        let mut state = self.state.lock();
        let Some((_, extras)) = state.handshake.clone().filter(|_| state.endpoint.is_none()) else { return };
        let header = |text: Option<String>| text.and_then(|text| text.parse::<HeaderValue>().ok());
        let session = header(saved.id);
        if state.session != session || state.listening.is_none() {
            let stop = self.pending.ended.child_token();
            (state.session, state.version) = (session, header(saved.version));
            state.listening = Some(stop.clone().drop_guard());
            self.listen_until(stop, extras);
        }
    }

    /// Offers the session that the server has just agreed to.
    pub(super) fn offer(&self, state: &State) {
        let Some(shared_entry) = &self.shared_entry else { return };
        let text = |value: Option<&HeaderValue>| -> Option<String> { Some(value?.to_str().ok()?.into()) };
        let id = text(state.session.as_ref());
        if id.is_some() == state.session.is_some() {
            shared_entry.opened(id, text(state.version.as_ref()));
        } else {
            shared_entry.pin();
        }
    }

    /// Whether other replicas may still need the server's session.
    pub(super) fn is_kept(&self) -> bool {
        self.shared_entry.as_ref().is_some_and(|shared_entry| {
            shared_entry.shared_session.is_kept() && shared_entry.session().is_some()
        })
    }
}
