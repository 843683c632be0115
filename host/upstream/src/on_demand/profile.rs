//! The part of a client's introduction that a server's handshake and lists may depend on.

use std::sync::Arc;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Json, Message, key, method, revision};
use callgate_policy::Share;

use crate::era;
use crate::eras::own_identity;
use crate::handshake::Handshake;
use crate::vocabulary::INPUT_CAPABILITIES;

const CAPABILITIES: [&str; 2] = ["_meta", key::CLIENT_CAPABILITIES];
const VERSION: [&str; 2] = ["_meta", key::PROTOCOL_VERSION];
/// A longer revision or set of capabilities counts as absent.
const MAX_BYTES: usize = 16 << 10;

/// A revision and capabilities. The client's name is left out, so that nothing cached can quote another client.
#[derive(Clone, PartialEq)]
pub(super) struct Profile {
    pub(super) has_session: bool,
    version: Json,
    capabilities: Json,
}

/// How a child is greeted when it starts.
pub(super) struct Opening {
    pub(super) handshake: Arc<Handshake>,
    /// A request in the child's era, which Callgate's own requests imitate.
    pub(super) like: Message,
}

impl Profile {
    /// Returns the profile of a legacy client, from the parameters of its `initialize`.
    pub(super) fn of_handshake(params: Option<&Json>, share: Share) -> Self {
        if share == Share::All {
            return Self::new(true, Some(revision::LAST_LEGACY.into()), None);
        }
        let member = |name| params?.get(name);
        Self::new(true, member("protocolVersion"), member("capabilities"))
    }

    /// Returns the profile of the client that sent `request`, in a session with this handshake if it has one.
    pub(super) fn of_request(request: &Message, handshake: &Handshake, share: Share) -> Self {
        if era::has_session(request.era()) {
            let is_handshake = request.method() == method::INITIALIZE;
            let params = if is_handshake { request.body().cloned() } else { handshake.params() };
            return Self::of_handshake(params.as_ref(), share);
        }
        let capabilities = request.at(&CAPABILITIES);
        let capabilities = if share == Share::All { capabilities.map(without_input) } else { capabilities };
        Self::new(false, request.at(&VERSION), capabilities)
    }

    fn new(has_session: bool, version: Option<Json>, capabilities: Option<Json>) -> Self {
        let kept = |value: Option<Json>| {
            value.filter(|it| it.text().len() <= MAX_BYTES).map(|it| it.detached().with_sorted_keys())
        };
        Self {
            has_session,
            version: kept(version).unwrap_or_else(Json::null),
            capabilities: kept(capabilities).unwrap_or_else(Json::empty_object),
        }
    }

    /// Returns a request that a client with this profile could have sent.
    pub(super) fn like(&self) -> Message {
        let request = Message::request(0_u64.into(), method::LIST_TOOLS, Json::empty_object());
        if self.has_session {
            return request;
        }
        request.with_at(&VERSION, self.version.clone()).with_at(&CAPABILITIES, self.capabilities.clone())
    }

    /// Greets a child in Callgate's own name.
    pub(super) fn opening(&self) -> Opening {
        let params = Json::object([
            ("protocolVersion", self.version.clone()),
            ("capabilities", self.capabilities.clone()),
            ("clientInfo", own_identity()),
        ]);
        Opening::new(self.has_session.then_some(params), &self.like())
    }
}

impl Opening {
    /// `params` are those of `initialize`, for a legacy child.
    pub(super) fn new(params: Option<Json>, like: &Message) -> Self {
        let handshake = Arc::<Handshake>::default();
        if let Some(params) = params {
            let initialize = Message::request(0_u64.into(), method::INITIALIZE, params);
            handshake.remember(&initialize, &ClientHeaders::default());
            handshake.finish();
        }
        Self::with_handshake(handshake, like)
    }

    pub(super) fn with_handshake(handshake: Arc<Handshake>, like: &Message) -> Self {
        let own = Message::request(0_u64.into(), method::LIST_TOOLS, era::params_like(like));
        // The child outlives the request that starts it, which may name a revision that does not exist.
        let like = if era::has_session(like.era()) { own } else { own.with_at(&VERSION, revision::MODERN) };
        Self { handshake, like }
    }
}

/// Returns a request as a child that all share must see it: with no way to ask for input, and no wish for logs.
pub(super) fn for_child_of_all(request: Message) -> Message {
    let Some(meta) = request.at(&["_meta"]).filter(|_| !era::has_session(request.era())) else {
        return request;
    };
    let capabilities = without_input(request.at(&CAPABILITIES).unwrap_or_else(Json::empty_object));
    request.with_at(&["_meta"], meta.without(key::LOG_LEVEL).with(key::CLIENT_CAPABILITIES, capabilities))
}

fn without_input(capabilities: Json) -> Json {
    INPUT_CAPABILITIES.iter().fold(capabilities, |capabilities, name| capabilities.without(name))
}
