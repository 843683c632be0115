//! Internal to Callgate: strict JSON and MCP messages, with no I/O.
//!
//! A message is parsed once, into compact text. That text is what the policy reads and what the server gets,
//! so the two cannot disagree about it.

mod frame;
pub mod headers;
mod json;
pub mod merged_name;

mod message;
mod sse;
mod text;

pub use frame::{Frame, FrameBuffer};
pub use json::{Json, JsonError, Kind, Lookup, Number, ObjectWriter, Strictness, fold_key};
pub use message::{
    Bounds, ClientMessage, Envelope, Era, Incoming, ItemKind, List, Message, Operation, OperationKind,
    Refusal, Role, code, key, method, revision,
};
pub use sse::{SseEvent, SseParser};
pub use text::{TextError, decode_text, printable, shorten};
