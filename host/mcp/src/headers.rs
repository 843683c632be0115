//! The HTTP headers that repeat parts of a message: how they are built from it, and checked against it.
//!
//! A check reads headers through `get`, which gives every value of a lower-case name.

mod mirrors;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
pub use mirrors::Mirrors;

use crate::{Message, Role, key, method};

/// Repeats the protocol version.
pub const VERSION: &str = "mcp-protocol-version";
/// Repeats the method.
pub const METHOD: &str = "mcp-method";
/// Repeats what [`name_of`] gives.
pub const NAME: &str = "mcp-name";

const BASE64_START: &str = "=?base64?";
const BASE64_END: &str = "?=";

/// Checks the version, method and name headers. A modern request needs them; on any other message, the
/// method and name must be right if they are there.
pub fn check_standard(message: &Message, get: impl Fn(&str) -> Vec<Vec<u8>>) -> Result<(), String> {
    let required = message.role() == Role::Request && message.is_modern();
    if required {
        let version = message.at(&["_meta", key::PROTOCOL_VERSION]);
        let sent = single(VERSION, &get)?;
        compare(VERSION, sent, true, |sent| version.is_some_and(|version| version.is_str(sent)))?;
    }
    compare(METHOD, single(METHOD, &get)?, required, |sent| sent == message.method())?;
    let sent = decoded(NAME, &get)?;
    match name_key(message.method()) {
        // The header has no meaning that Callgate knows of, and is not passed on.
        None => Ok(()),
        Some(key) => {
            let name = name_of(message);
            // Tasks are an extension, whose header a client of the core protocol does not know.
            let required = required && name.is_some() && key != "taskId";
            compare(NAME, sent, required, |sent| name.as_deref() == Some(sent))
        }
    }
}

/// The tool, prompt, resource or task that a request is about, before [`encode`].
pub fn name_of(message: &Message) -> Option<String> {
    let name = message.at(&[name_key(message.method())?])?;
    name.as_str().map(Cow::into_owned)
}

/// A value as it goes in a header: as it is where that is safe, and otherwise in Base64.
pub fn encode(value: &str) -> Cow<'_, str> {
    let looks_encoded = value.starts_with(BASE64_START) && value.ends_with(BASE64_END);
    if value.bytes().all(is_printable) && value.trim_ascii() == value && !looks_encoded {
        return value.into();
    }
    format!("{BASE64_START}{}{BASE64_END}", STANDARD.encode(value)).into()
}

fn name_key(method: &str) -> Option<&'static str> {
    match method {
        method::CALL_TOOL | method::GET_PROMPT => Some("name"),
        method::READ_RESOURCE => Some("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => Some("taskId"),
        _ => None,
    }
}

/// Causes name the header and never its value, which may be a secret argument.
fn compare(
    header: &str,
    sent: Option<String>,
    required: bool,
    matches: impl FnOnce(&str) -> bool,
) -> Result<(), String> {
    match sent.as_deref().map(matches) {
        Some(false) => Err(format!("the {header} header does not match the body")),
        None if required => Err(format!("the {header} header is missing")),
        _ => Ok(()),
    }
}

/// The value of a header that may be in Base64.
fn decoded(header: &str, get: &impl Fn(&str) -> Vec<Vec<u8>>) -> Result<Option<String>, String> {
    let Some(value) = single(header, get)? else { return Ok(None) };
    let Some(payload) = value.strip_prefix(BASE64_START).and_then(|rest| rest.strip_suffix(BASE64_END))
    else {
        return Ok(Some(value));
    };
    let text = STANDARD.decode(payload).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    text.map(Some).ok_or_else(|| format!("the {header} header is not UTF-8 text in Base64"))
}

fn single(header: &str, get: &impl Fn(&str) -> Vec<Vec<u8>>) -> Result<Option<String>, String> {
    match get(header).as_slice() {
        [] => Ok(None),
        [value] if value.iter().all(|byte| is_printable(*byte) || *byte == b'\t') => {
            Ok(Some(String::from_utf8_lossy(value.trim_ascii()).into_owned()))
        }
        [_] => Err(format!("the {header} header has characters that must be sent in Base64")),
        _ => Err(format!("the {header} header is repeated")),
    }
}

fn is_printable(byte: u8) -> bool {
    matches!(byte, b' '..=b'~')
}
