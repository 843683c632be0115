//! Reads a frame as one message or a batch, within bounds.

use super::{Envelope, Message, Refusal, code};
use crate::{Frame, Json, JsonError, Kind, Strictness};

const MAX_BATCH: usize = 1000;

/// How large a message may be.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// Its size on the wire.
    pub max_bytes: usize,
    /// Its levels of nesting, the outermost object included.
    pub max_depth: usize,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { max_bytes: 64 << 20, max_depth: 128 }
    }
}

/// What one frame held.
#[derive(Debug)]
pub enum Incoming<M> {
    /// A message, or why it is none.
    One(Result<M, Refusal>),
    /// An array of them.
    Batch(Vec<Result<M, Refusal>>),
}

impl Incoming<Message> {
    /// Reads a server's frame, forgiving what is odd but harmless.
    pub fn from_server(frame: Frame, bounds: Bounds) -> Self {
        Self::read(frame, Strictness::Lenient, bounds, Message::new)
    }
}

impl<M> Incoming<M> {
    pub(super) fn read(
        frame: Frame,
        strictness: Strictness,
        bounds: Bounds,
        check: fn(Json) -> Result<M, Refusal>,
    ) -> Self {
        let refuse = |code, cause, envelope: &Envelope| Self::One(Err(Refusal::of(envelope, code, cause)));
        let bytes = match frame {
            Frame::Whole(bytes) => bytes,
            Frame::Oversized(envelope) => {
                let cause = format!("the message is larger than the limit of {} bytes", bounds.max_bytes);
                return refuse(code::INVALID_REQUEST, cause, &envelope);
            }
        };
        match Json::parse_with(bytes, strictness, bounds.max_depth) {
            Ok(json) if json.kind() != Kind::Array => Self::One(check(json)),
            Ok(json) if json.elements().next().is_none() || json.elements().nth(MAX_BATCH).is_some() => {
                refuse(
                    code::INVALID_REQUEST,
                    format!("a batch holds 1 to {MAX_BATCH} messages"),
                    &Envelope::default(),
                )
            }
            Ok(json) => Self::Batch(json.elements().map(check).collect()),
            Err((error @ (JsonError::DuplicateKey(_) | JsonError::TooDeep(_)), bytes)) => {
                refuse(code::INVALID_REQUEST, error.to_string(), &Envelope::of(&bytes))
            }
            Err((error, bytes)) => {
                refuse(code::PARSE_ERROR, format!("not JSON: {error}"), &Envelope::of(&bytes))
            }
        }
    }

    /// The messages, however they came.
    pub fn into_messages(self) -> Vec<Result<M, Refusal>> {
        match self {
            Self::One(message) => vec![message],
            Self::Batch(messages) => messages,
        }
    }
}
