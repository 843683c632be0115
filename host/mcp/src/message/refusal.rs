//! A message that is turned away, and the error that says so.

use super::{Envelope, Message, Role};
use crate::Json;

/// Why a message goes no further.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Refusal {
    /// The JSON-RPC error code.
    pub code: i64,
    /// What is wrong with the message.
    pub cause: String,
    /// Its id, where one could be read.
    pub id: Option<Json>,
    /// What it seemed to be. Only a request is owed an answer.
    pub role: Role,
    /// Whether it set out to be a message at all, unlike a banner or a log line.
    pub is_attempt: bool,
}

impl Refusal {
    /// The refusal of a request that could be read.
    pub fn new(id: Option<Json>, code: i64, cause: String) -> Self {
        Self { code, cause, id, role: Role::Request, is_attempt: true }
    }

    pub(super) fn of(envelope: &Envelope, code: i64, cause: String) -> Self {
        let role = if envelope.is_response() { Role::Result } else { Role::Request };
        Self { code, cause, id: envelope.id().cloned(), role, is_attempt: envelope.is_attempt() }
    }

    /// The error that tells of it, under the refused message's id.
    pub fn to_error(&self) -> Message {
        Message::error(self.id.as_ref(), self.code, &format!("Callgate refused the message: {}", self.cause))
    }
}
