//! What the client was told by `initialize` or `server/discover`, which later messages must honour.

use std::sync::Arc;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Json, Kind, Message, method, revision};
use callgate_upstream::Handshake;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::changes::{TOPICS, Topic};

pub(super) struct Negotiation {
    handshake: Arc<Handshake>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` until a handshake has succeeded.
    revision: Option<String>,
    /// The lists for which each answer said `listChanged`.
    promised_by_handshake: Vec<Topic>,
    promised_by_discovery: Vec<Topic>,
}

/// What a handshake settled, as it is stored for other replicas. The field names are the stored format.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Negotiated {
    /// Those of the client's `initialize`, as JSON.
    params: String,
    revision: String,
    /// The lists of whose changes the client expects to hear.
    promised: Vec<String>,
}

impl Negotiation {
    pub(super) fn new(handshake: Arc<Handshake>) -> Self {
        Self { handshake, state: Mutex::default() }
    }

    /// Notes the result of `initialize`, and returns it as the client must see it.
    pub(super) fn initialized(&self, answer: Message) -> Message {
        let (answer, promised) = promise_list_changes(answer);
        let revision = answer.at(&["protocolVersion"]).and_then(|it| Some(it.as_str()?.into_owned()));
        let mut state = self.state.lock();
        (state.revision, state.promised_by_handshake) = (Some(revision.unwrap_or_default()), promised);
        if let Some(shared_session) = self.handshake.shared_session() {
            shared_session.changed.notify_one();
        }
        answer
    }

    /// Notes the result of `server/discover`, and returns it as the client must see it.
    pub(super) fn discovered(&self, answer: Message) -> Message {
        let (answer, promised) = promise_list_changes(answer);
        self.state.lock().promised_by_discovery = promised;
        answer
    }

    /// Whether the handshake agreed on the one revision with batches.
    pub(super) fn takes_batches(&self) -> bool {
        self.state.lock().revision.as_deref() == Some(revision::WITH_BATCHES)
    }

    pub(super) fn handshake_promised(&self, topic: Topic) -> bool {
        self.state.lock().promised_by_handshake.contains(&topic)
    }

    pub(super) fn discovery_promised(&self, topic: Topic) -> bool {
        self.state.lock().promised_by_discovery.contains(&topic)
    }

    pub(super) fn to_record(&self) -> Option<Negotiated> {
        let state = self.state.lock();
        Some(Negotiated {
            params: self.handshake.params()?.text().into(),
            revision: state.revision.clone()?,
            promised: state.promised_by_handshake.iter().map(|topic| topic.capability.into()).collect(),
        })
    }

    pub(super) fn restore(&self, record: &Negotiated, headers: &ClientHeaders) {
        let params = Json::parse(record.params.as_str()).unwrap_or_else(|_| Json::empty_object());
        self.handshake.remember(&Message::request(0_u64.into(), method::INITIALIZE, params), headers);
        self.handshake.finish();
        let is_promised = |topic: &Topic| record.promised.iter().any(|name| name == topic.capability);
        let mut state = self.state.lock();
        state.revision = Some(record.revision.clone());
        state.promised_by_handshake = TOPICS.into_iter().filter(is_promised).collect();
    }
}

/// Sets `tools.listChanged`, because a reload can change that list even if the server's own never changes. Also
/// returns every list for which the answer now says so.
fn promise_list_changes(mut answer: Message) -> (Message, Vec<Topic>) {
    if answer.at(&["capabilities", "tools"]).is_some_and(|tools| tools.kind() == Kind::Object) {
        answer = answer.with_at(&["capabilities", "tools", "listChanged"], true);
    }
    let is_promised =
        |topic: &Topic| answer.at(&["capabilities", topic.capability, "listChanged"]) == Some(true.into());
    let promised = TOPICS.into_iter().filter(is_promised).collect();
    (answer, promised)
}
