//! What came back from the server.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::ReadError;
use crate::raw::Raw;

/// A call's result, its JSON-RPC error, or a notification's params, as `inspect` gets them. It is parsed only
/// if you ask.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub(crate) json: Raw,
    pub(crate) is_error: bool,
}

impl Outcome {
    /// A result, for a test.
    pub fn result(result: impl Serialize) -> Self {
        Self { json: Raw::of(&result), is_error: false }
    }

    /// A JSON-RPC error, for a test.
    pub fn error(error: impl Serialize) -> Self {
        Self { json: Raw::of(&error), is_error: true }
    }

    /// Whether this is a JSON-RPC error. A result that has `isError` is still a result.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// The JSON text of the result or the error, with its key order and numbers as the server wrote them.
    pub fn json(&self) -> &str {
        self.json.text()
    }

    /// The result or the error as a type of yours.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ReadError> {
        self.json.parse(if self.is_error { "error" } else { "result" })
    }
}
