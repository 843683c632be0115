//! A legacy session's opening, kept so that it can be repeated to a server that starts later.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use std::time::Duration;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Json, Message, Role};
use parking_lot::Mutex;

use crate::lost::Cause;
use crate::newest_headers::NewestHeaders;
use crate::shared_session::SharedSession;

/// Requests wait this long for a server's handshake. After that they fail at once, until it is done.
pub(crate) const START_TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(120);

/// How a client opened its session. All of the session's servers share it.
#[derive(Default)]
pub struct Handshake {
    params: Mutex<Option<Json>>,
    pub(crate) headers: NewestHeaders,
    finished: AtomicBool,
    shared_session: OnceLock<Arc<SharedSession>>,
}

impl Handshake {
    /// Keeps the client's `initialize` request.
    pub fn remember(&self, initialize: &Message, headers: &ClientHeaders) {
        self.headers.set(headers);
        *self.params.lock() = Some(initialize.body().map_or_else(Json::empty_object, Json::detached));
    }

    /// Keeps the headers of a later request of the session, so that what Callgate sends on its own carries
    /// the newest forwarded token. `Upstream` calls this for the messages that it sends.
    pub fn refresh_headers(&self, headers: &ClientHeaders) {
        self.headers.update(headers);
    }

    /// Shares the sessions of the servers that start from now on with other replicas.
    pub fn share(&self, shared_session: Arc<SharedSession>) {
        _ = self.shared_session.set(shared_session);
    }

    /// What is shared with other replicas, if anything is.
    pub fn shared_session(&self) -> Option<&Arc<SharedSession>> {
        self.shared_session.get()
    }

    /// The parameters of the client's `initialize` request.
    pub fn params(&self) -> Option<Json> {
        self.params.lock().clone()
    }

    /// The capabilities that the client declared.
    pub fn capabilities(&self) -> Option<Json> {
        self.params.lock().as_ref()?.get("capabilities")
    }

    /// Notes that the client has sent `notifications/initialized`.
    pub fn finish(&self) {
        self.finished.store(true, Ordering::SeqCst);
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.finished.load(Ordering::SeqCst)
    }
}

/// Returns the result in a server's answer to `initialize`.
pub(crate) fn hello_of(answer: &Message) -> Result<Json, Cause> {
    answer.body().filter(|_| answer.role() == Role::Result).cloned().ok_or_else(|| {
        let message = answer.at(&["message"]).unwrap_or_else(Json::null);
        Cause::HandshakeRefused(message.text().chars().take(300).collect())
    })
}
