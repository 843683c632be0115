//! JSON-RPC messages, and the checks that each direction gets.

mod client;
mod envelope;
mod incoming;
mod names;
mod operation;
mod refusal;
#[cfg(test)]
mod tests;

pub use client::ClientMessage;
pub use envelope::Envelope;
pub use incoming::{Bounds, Incoming};
pub use names::{code, key, method, revision};
pub use operation::{ItemKind, List, Operation, OperationKind};
pub use refusal::Refusal;

use std::sync::Arc;

use crate::json::Indexed;
use crate::{Json, Kind};

/// Ids are kept while a request is open, so their size is bounded.
const MAX_ID_BYTES: usize = 1024;

/// What a message is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It has a method, and wants an answer.
    Request,
    /// It has a method, and no id.
    Notification,
    /// An answer with a result.
    Result,
    /// An answer with an error.
    Error,
}

/// The two families of MCP revisions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Era {
    /// 2024-11-05 to 2025-11-25, which open a session with a handshake.
    #[default]
    Legacy,
    /// 2026-07-28 and later, where each request stands alone.
    Modern,
}

/// One well-formed JSON-RPC message, with all that it carried. It is one pointer, since many futures hold one.
#[derive(Clone, Debug)]
pub struct Message(Arc<Parts>);

#[derive(Debug)]
struct Parts {
    json: Json,
    role: Role,
    id: Option<Json>,
    method: String,
    body: Option<Indexed>,
    /// The body's `_meta`.
    meta: Option<Indexed>,
    modern: bool,
}

impl Message {
    fn new(json: Json) -> Result<Self, Refusal> {
        let [mut version, mut id, mut method, mut params, mut result, mut error] = [const { None }; 6];
        for (key, value) in json.members() {
            match key.text() {
                r#""jsonrpc""# => version = Some(value),
                r#""id""# => id = Some(value),
                r#""method""# => method = Some(value),
                r#""params""# => params = Some(value),
                r#""result""# => result = Some(value),
                r#""error""# => error = Some(value),
                _ => {}
            }
        }
        let invalid =
            |cause: &str| Refusal::of(&Envelope::of(json.as_ref()), code::INVALID_REQUEST, cause.into());
        if !version.is_some_and(|version| version.is_str("2.0")) {
            return Err(invalid(r#"a message is an object with "jsonrpc": "2.0""#));
        }
        // Some servers write out the half of an answer that does not apply, as null.
        let (role, body) = match (&method, result, error) {
            (Some(_), None, None) => (if id.is_some() { Role::Request } else { Role::Notification }, params),
            (Some(_), ..) => {
                return Err(invalid("a message cannot have a method and also a result or error"));
            }
            (None, Some(result), error) if error.as_ref().is_none_or(Json::is_null) => {
                (Role::Result, Some(result))
            }
            (None, result, Some(error)) if result.as_ref().is_none_or(Json::is_null) => {
                (Role::Error, Some(error))
            }
            (None, ..) => return Err(invalid("a message needs one of method, result and error")),
        };
        let id = id.filter(|id| role != Role::Error || !id.is_null());
        if !id.as_ref().map_or(role != Role::Result, is_id) {
            return Err(invalid(&format!("an id is a string or a number, of at most {MAX_ID_BYTES} bytes")));
        }
        let method = match &method {
            Some(name) => name.as_str().ok_or_else(|| invalid("a method is a string"))?.into_owned(),
            None => String::new(),
        };
        Ok(Self::of_parts(json, role, id.as_ref().map(Json::detached), method, body))
    }

    fn of_parts(json: Json, role: Role, id: Option<Json>, method: String, body: Option<Json>) -> Self {
        let body = body.map(Indexed::new);
        let meta = body.as_ref().and_then(|body| body.at(&["_meta"])).map(Indexed::new);
        let modern = matches!(role, Role::Request | Role::Notification)
            && meta.as_ref().is_some_and(|meta| meta.at(&[key::PROTOCOL_VERSION]).is_some());
        Self(Arc::new(Parts { json, role, id, method, body, meta, modern }))
    }

    /// A request.
    pub fn request(id: Json, method: &str, params: Json) -> Self {
        Self::build(Role::Request, Some(id), method, Some(params))
    }

    /// A notification.
    pub fn notification(method: &str, params: Option<Json>) -> Self {
        Self::build(Role::Notification, None, method, params)
    }

    /// An answer with a result.
    pub fn result(id: &Json, result: Json) -> Self {
        Self::build(Role::Result, Some(id.clone()), "", Some(result))
    }

    /// An answer with an error.
    pub fn error(id: Option<&Json>, code: i64, text: &str) -> Self {
        let error = Json::object([("code", code.into()), ("message", text.into())]);
        Self::build(Role::Error, id.cloned(), "", Some(error))
    }

    fn build(role: Role, id: Option<Json>, method: &str, body: Option<Json>) -> Self {
        let members = [
            ("jsonrpc", Some("2.0".into())),
            ("id", id.clone().or_else(|| (role == Role::Error).then(Json::null))),
            ("method", (!method.is_empty()).then(|| method.into())),
            (role.body_key(), body.clone()),
        ];
        let json = Json::object(members.into_iter().filter_map(|(key, value)| Some((key, value?))));
        Self::of_parts(json, role, id, method.into(), body)
    }

    /// The whole message.
    pub fn json(&self) -> &Json {
        &self.0.json
    }

    /// What it is for.
    pub fn role(&self) -> Role {
        self.0.role
    }

    /// Whether it answers a request.
    pub fn is_response(&self) -> bool {
        matches!(self.0.role, Role::Result | Role::Error)
    }

    /// Its id. A notification has none, nor has an error about a message that could not be read.
    pub fn id(&self) -> Option<&Json> {
        self.0.id.as_ref()
    }

    /// Its method, which is empty in an answer.
    pub fn method(&self) -> &str {
        &self.0.method
    }

    /// Its `params`, `result` or `error`, whichever it has.
    pub fn body(&self) -> Option<&Json> {
        self.0.body.as_ref().map(|body| &body.json)
    }

    /// A value inside the body.
    pub fn at(&self, path: &[&str]) -> Option<Json> {
        match path {
            ["_meta", rest @ ..] => self.0.meta.as_ref()?.at(rest),
            _ => self.0.body.as_ref()?.at(path),
        }
    }

    /// The code of an error.
    pub fn error_code(&self) -> Option<i64> {
        (self.0.role == Role::Error).then(|| self.at(&["code"])?.as_i64())?
    }

    /// Whether a request follows a revision with no handshake: 2026-07-28 or later.
    pub fn is_modern(&self) -> bool {
        self.0.modern
    }

    /// The era that a request or a notification follows.
    pub fn era(&self) -> Era {
        if self.0.modern { Era::Modern } else { Era::Legacy }
    }

    /// Returns the error for a request that names a modern revision in which Callgate cannot itself answer.
    pub fn unsupported_version(&self) -> Option<Self> {
        let requested =
            self.at(&["_meta", key::PROTOCOL_VERSION]).filter(|it| !it.is_str(revision::MODERN))?;
        let data =
            Json::object([("supported", Json::array([revision::MODERN.into()])), ("requested", requested)]);
        let error = Self::error(self.id(), code::UNSUPPORTED_VERSION, "Unsupported protocol version");
        Some(error.with_at(&["data"], data))
    }

    /// The same message under another id.
    pub fn with_id(self, id: &Json) -> Self {
        if self.id() == Some(id) {
            return self;
        }
        self.with_json(self.json().with("id", id.clone()), Some(id))
    }

    /// The same message with a value set inside the body. An empty path replaces the body.
    pub fn with_at(self, path: &[&str], value: impl Into<Json>) -> Self {
        let body = self.body().cloned().unwrap_or_else(Json::null).with_at(path, value);
        self.with_json(self.json().with(self.role().body_key(), body), self.id())
    }

    fn with_json(&self, json: Json, id: Option<&Json>) -> Self {
        let body = json.get(self.role().body_key());
        Self::of_parts(json, self.role(), id.cloned(), self.method().into(), body)
    }
}

impl Role {
    fn body_key(self) -> &'static str {
        match self {
            Self::Request | Self::Notification => "params",
            Self::Result => "result",
            Self::Error => "error",
        }
    }
}

fn is_id(id: &Json) -> bool {
    matches!(id.kind(), Kind::String | Kind::Number) && id.text().len() <= MAX_ID_BYTES
}
