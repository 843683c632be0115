//! What a session needs to go on in another replica.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use callgate_gate::SessionLabel;
use callgate_mcp::{Json, Message, method, revision};
use callgate_upstream::Extras;
use serde::{Deserialize, Serialize};

use super::Session;

/// What a handshake settled.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Terms {
    /// Those of the client's `initialize`, as JSON.
    params: String,
    revision: String,
    /// The lists of whose changes the client expects to hear.
    promised: Vec<String>,
}

impl Session {
    pub(crate) fn label(&self) -> &SessionLabel {
        &self.label
    }

    /// `None` until the handshake has succeeded, and for a session that cannot move.
    pub(crate) fn terms(&self) -> Option<Terms> {
        let revision = self.revision.get().filter(|_| self.servers.can_move())?.clone();
        let params = self.servers.handshake.params()?.text().into();
        Some(Terms { params, revision, promised: self.promised() })
    }

    /// Takes note of the agreed revision, if the session may move.
    pub(super) fn settle(&self, answer: &Message) {
        let Some(shared_session) = self.servers.handshake.shared_session() else { return };
        let revision = answer.at(&["protocolVersion"]).and_then(|it| Some(it.as_str()?.into_owned()));
        _ = self.revision.set(revision.unwrap_or_default());
        shared_session.changed.notify_one();
    }

    /// Goes on from a handshake that another replica served.
    pub(crate) fn resume(&self, terms: &Terms, extras: &Extras) {
        let params = Json::parse(terms.params.as_str()).unwrap_or_else(|_| Json::empty_object());
        self.servers.handshake.remember(&Message::request(0_u64.into(), method::INITIALIZE, params), extras);
        self.servers.handshake.finish();
        self.takes_batches.store(terms.revision == revision::WITH_BATCHES, Relaxed);
        _ = self.revision.set(terms.revision.clone());
        self.promise(&terms.promised);
        // Started now, so that even a DELETE reaches them.
        self.servers.all(false);
    }

    /// Runs `work` until the session ends.
    pub(crate) fn attend(self: &Arc<Self>, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.ended.clone().run_until_cancelled_owned(work));
    }
}
