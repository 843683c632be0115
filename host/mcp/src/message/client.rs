//! Reads a client's messages strictly, so that no server can take one for something else.

use super::operation::{Operation, refuse_look_alikes};
use super::{Bounds, Incoming, Message, Refusal, code, method};
use crate::{Frame, Json, Strictness, fold_key};

const MAX_METHOD_BYTES: usize = 1024;
const MESSAGE_KEYS: &[&str] = &["jsonrpc", "id", "method", "params", "result", "error"];

/// A message from a client that passed the strict checks.
#[derive(Debug)]
pub enum ClientMessage {
    /// A request or a notification. It reaches a server only with the gate's permit.
    Operation(Operation),
    /// An answer to a request that a server, or Callgate, made of the client.
    Response(Message),
}

impl Incoming<ClientMessage> {
    /// Reads a client's frame, strictly.
    pub fn from_client(frame: Frame, bounds: Bounds) -> Self {
        Self::read(frame, Strictness::Strict, bounds, ClientMessage::new)
    }
}

impl ClientMessage {
    fn new(json: Json) -> Result<Self, Refusal> {
        let message = Message::new(json)?;
        let (id, role) = (message.id().cloned(), message.role());
        let refuse = |code, cause| Refusal { role, ..Refusal::new(id.clone(), code, cause) };
        refuse_look_alikes(message.json(), MESSAGE_KEYS)
            .map_err(|cause| refuse(code::INVALID_REQUEST, cause))?;
        if message.is_response() {
            return Ok(Self::Response(message));
        }
        check_method(message.method()).map_err(|cause| refuse(code::INVALID_REQUEST, cause))?;
        if message.is_modern() && message.method() == method::SUBSCRIBE {
            return Err(refuse(
                code::METHOD_NOT_FOUND,
                "this revision subscribes with subscriptions/listen".into(),
            ));
        }
        Operation::from_message(message)
            .map(Self::Operation)
            .map_err(|cause| refuse(code::INVALID_PARAMS, cause))
    }

    /// The message, to read.
    pub fn message(&self) -> &Message {
        match self {
            Self::Operation(operation) => operation.message(),
            Self::Response(response) => response,
        }
    }
}

/// Refuses other spellings of the methods that the policy covers.
fn check_method(name: &str) -> Result<(), String> {
    const COVERED: [&str; 6] =
        ["tools/", "tasks/", "resources/", "prompts/", "completion/", "subscriptions/"];
    if name.len() > MAX_METHOD_BYTES {
        return Err(format!("a method is at most {MAX_METHOD_BYTES} bytes long"));
    }
    let folded = fold_key(name);
    let plain = folded.trim();
    if plain != name && COVERED.iter().any(|family| plain.starts_with(family)) {
        return Err(format!("some servers would read the method {name:?} as {plain:?}"));
    }
    Ok(())
}
