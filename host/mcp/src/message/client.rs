//! A client's messages, sorted into tool calls and the rest so that no server can see them otherwise.

use super::{Bounds, Incoming, Message, Refusal, Role, code, method};
use crate::{Frame, Json, Kind, Strictness, fold_key, shorten};

const MAX_NAME_BYTES: usize = 1024;
const MESSAGE_KEYS: &[&str] = &["jsonrpc", "id", "method", "params", "result", "error"];
/// The keys of `params` that a decision rests on.
const PARAMS_KEYS: &[&str] =
    &["name", "arguments", "_meta", "task", "requestState", "requestId", "taskId", "ref", "notifications"];

/// A message from a client that passed the strict checks.
#[derive(Debug)]
pub enum ClientMessage {
    /// It needs the gate's permit.
    Call(ToolCall),
    /// It runs no tool.
    Other(Passthrough),
}

/// A well-formed `tools/call` request.
#[derive(Clone, Debug)]
pub struct ToolCall {
    message: Message,
    name: String,
    arguments: Json,
}

/// A client's message that no server takes for a tool call.
#[derive(Debug)]
pub struct Passthrough(Message);

impl Incoming<ClientMessage> {
    /// Reads a client's frame, strictly.
    pub fn from_client(frame: Frame, bounds: Bounds) -> Self {
        Self::read(frame, Strictness::Strict, bounds, ClientMessage::new)
    }
}

impl ClientMessage {
    fn new(json: Json) -> Result<Self, Refusal> {
        let message = Message::new(json)?;
        let (id, role) = (message.id.clone(), message.role);
        let refuse = |code, cause| Refusal { role, ..Refusal::new(id.clone(), code, cause) };
        refuse_look_alikes(&message.json, MESSAGE_KEYS)
            .map_err(|cause| refuse(code::INVALID_REQUEST, cause))?;
        if message.is_response() {
            return Ok(Self::Other(Passthrough(message)));
        }
        check_method(&message.method).map_err(|cause| refuse(code::INVALID_REQUEST, cause))?;
        let checked = message.body().map_or(Ok(()), |params| refuse_look_alikes(params, PARAMS_KEYS));
        checked
            .and_then(|()| match message.method() {
                method::CALL_TOOL => ToolCall::from_message(message).map(Self::Call),
                _ => Ok(Self::Other(Passthrough(message))),
            })
            .map_err(|cause| refuse(code::INVALID_PARAMS, cause))
    }

    /// The message, to read.
    pub fn message(&self) -> &Message {
        match self {
            Self::Call(call) => &call.message,
            Self::Other(other) => &other.0,
        }
    }
}

fn refuse_look_alikes(object: &Json, reserved: &[&'static str]) -> Result<(), String> {
    match object.look_alike(reserved) {
        Some((key, real)) => {
            Err(format!("some servers would read the key {:?} as {real:?}", shorten(&key, 80)))
        }
        None => Ok(()),
    }
}

/// Refuses other spellings of the methods that the policy covers.
fn check_method(name: &str) -> Result<(), String> {
    const COVERED: [&str; 6] =
        ["tools/", "tasks/", "resources/", "prompts/", "completion/", "subscriptions/"];
    if name.len() > MAX_NAME_BYTES {
        return Err(format!("a method is at most {MAX_NAME_BYTES} bytes long"));
    }
    let folded = fold_key(name);
    let plain = folded.trim();
    if plain != name && COVERED.iter().any(|family| plain.starts_with(family)) {
        return Err(format!("some servers would read the method {name:?} as {plain:?}"));
    }
    Ok(())
}

impl ToolCall {
    /// A call that did not come from a client, checked like one that did. The error names what is wrong.
    pub fn new(name: &str, arguments: Json) -> Result<Self, String> {
        let params = Json::object([("name", name.into()), ("arguments", arguments)]);
        Self::from_message(Message::request(0_u64.into(), method::CALL_TOOL, params))
    }

    fn from_message(message: Message) -> Result<Self, String> {
        if message.role != Role::Request {
            return Err("a tool call needs an id".into());
        }
        let name = message.at(&["name"]).and_then(|name| Some(name.as_str()?.into_owned()));
        let name = name.ok_or("a tool call needs a name that is a string")?;
        if name.len() > MAX_NAME_BYTES || name.contains(char::is_control) || name.trim() != name {
            return Err(format!(
                "a tool's name has at most {MAX_NAME_BYTES} bytes, no control characters and no space at its ends"
            ));
        }
        let arguments = message.at(&["arguments"]).unwrap_or_else(Json::empty_object);
        if arguments.kind() != Kind::Object {
            return Err("a tool call's arguments must be an object".into());
        }
        if let Some(key) = arguments.twin_keys() {
            return Err(format!("some servers would read two of the arguments as {:?}", shorten(&key, 80)));
        }
        Ok(Self { message, name, arguments })
    }

    /// The tool's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its arguments: an object, empty if none were sent.
    pub fn arguments(&self) -> &Json {
        &self.arguments
    }

    /// The request.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// The same call under the name that its server knows.
    pub fn with_name(self, name: &str) -> Result<Self, String> {
        Self::from_message(self.message.with_at(&["name"], name))
    }

    /// The same call with other arguments, checked as if the client had sent it so.
    pub fn with_arguments(self, arguments: Json, bounds: Bounds) -> Result<Self, String> {
        let text = self.message.with_at(&["arguments"], arguments).json.text().to_owned();
        if text.len() > bounds.max_bytes {
            return Err(format!("the call would be larger than the limit of {} bytes", bounds.max_bytes));
        }
        let json = Json::parse_with(text.into(), Strictness::Strict, bounds.max_depth)
            .map_err(|(error, _)| error.to_string())?;
        Self::from_message(Message::new(json).map_err(|refusal| refusal.cause)?)
    }

    /// The same call with no `requestState` and no `inputResponses`.
    pub fn without_input(self) -> Self {
        let params = self
            .message
            .body
            .clone()
            .unwrap_or_else(Json::empty_object)
            .without("requestState")
            .without("inputResponses");
        Self { message: self.message.with_at(&[], params), ..self }
    }

    /// The same call with another `requestState`, or none.
    pub fn with_request_state(self, state: Option<Json>) -> Self {
        let params = self.message.body.clone().unwrap_or_else(Json::empty_object);
        let params =
            state.map_or_else(|| params.without("requestState"), |state| params.with("requestState", state));
        Self { message: self.message.with_at(&[], params), ..self }
    }
}

impl Passthrough {
    /// The message, to read.
    pub fn message(&self) -> &Message {
        &self.0
    }

    /// The message, to send.
    pub fn into_message(self) -> Message {
        self.0
    }
}
