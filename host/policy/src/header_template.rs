//! A header whose value has the caller's id or claims in it.
//!
//! Those come from outside the policy, so each is percent-encoded wherever it could end the header, be trimmed
//! or split by the server, or be taken for the header's own text. Different values never give the same header.

use callgate_mcp::{Json, Kind};
use percent_encoding::percent_encode_byte;

use crate::caller::{Caller, claim};
use crate::secret::Secret;
use crate::words::quote;

const MAX_BYTES: usize = 16 << 10;
/// The escape character itself, and what HTTP uses for lists, parameters and quoting.
const ALWAYS_ENCODED: &[u8] = b"%,;\"\\";
/// Common in ids. These are encoded only if the header uses them to separate two values.
const UNRESERVED: &[u8] = b"-._~";

/// The value of a header that has `${caller.id}` or `${caller.claims.NAME}` in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeaderTemplate {
    /// Each value, after the text that comes before it.
    parts: Vec<(Secret, CallerValue)>,
    end: Secret,
    /// The characters of the header's own text that no value may contain as they are.
    separators: Secret,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum CallerValue {
    Id,
    Claim(String),
}

/// Why a header cannot be made for a caller. The text holds no claim's value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HeaderError {
    /// The claim is absent, null or empty.
    #[error("the caller has no claim {}", quote(.0))]
    MissingClaim(String),
    /// The claim is an object, or a list that cannot be written in this header.
    #[error("the caller's claim {} cannot be written as text there", quote(.0))]
    NotText(String),
    /// The header would be over the size limit.
    #[error("the caller's values make it longer than {} KiB", MAX_BYTES >> 10)]
    TooLong,
}

impl HeaderTemplate {
    /// Returns `None` if nothing separates two of the values, so that two callers could get the same header.
    pub(crate) fn new(parts: Vec<(String, CallerValue)>, end: String) -> Option<Self> {
        let is_separator = |byte: &u8| (byte.is_ascii_punctuation() || *byte == b' ') && *byte != b'%';
        let between = || parts.iter().skip(1).map(|(text, _)| text);
        if !between().all(|text| text.as_bytes().iter().any(is_separator)) {
            return None;
        }
        let around = parts.first().map(|(text, _)| text).into_iter().chain([&end]);
        let around = around.flat_map(|text| text.bytes()).filter(|byte| !UNRESERVED.contains(byte));
        let mut separators: Vec<u8> =
            around.chain(between().flat_map(|text| text.bytes())).filter(is_separator).collect();
        separators.sort_unstable();
        separators.dedup();
        Some(Self {
            separators: separators.into_iter().map(char::from).collect::<String>().into(),
            parts: parts.into_iter().map(|(text, value)| (text.into(), value)).collect(),
            end: end.into(),
        })
    }

    /// Returns the header's value for this caller.
    pub fn render(&self, caller: &Caller) -> Result<String, HeaderError> {
        let mut header = String::new();
        for (text, value) in &self.parts {
            header.push_str(text.expose());
            match value {
                CallerValue::Id => header.push_str(&self.encode(&caller.id)),
                CallerValue::Claim(name) => header.push_str(&self.claim(name, caller)?),
            }
            if header.len() > MAX_BYTES {
                return Err(HeaderError::TooLong);
            }
        }
        Ok(header + self.end.expose())
    }

    fn claim(&self, name: &str, caller: &Caller) -> Result<String, HeaderError> {
        // A server may take an empty header for an absent one, and then act for everybody.
        let value = claim(&caller.claims, name).filter(|value| !value.is_null() && !value.is_str(""));
        let value = value.ok_or_else(|| HeaderError::MissingClaim(name.to_owned()))?;
        let text = match value.kind() {
            Kind::Array if self.separators.expose().contains(',') => None,
            Kind::Array => {
                let items: Option<Vec<String>> = value.elements().map(|item| self.scalar(&item)).collect();
                items.map(|items| items.join(","))
            }
            _ => self.scalar(&value),
        };
        text.ok_or_else(|| HeaderError::NotText(name.to_owned()))
    }

    fn scalar(&self, value: &Json) -> Option<String> {
        match value.kind() {
            Kind::String => Some(self.encode(&value.as_str()?)),
            Kind::Number | Kind::Bool => Some(self.encode(value.text())),
            _ => None,
        }
    }

    fn encode(&self, value: &str) -> String {
        let (mut encoded, mut previous) = (String::with_capacity(value.len()), b' ');
        for (index, byte) in value.bytes().enumerate() {
            let is_plain = match byte {
                _ if ALWAYS_ENCODED.contains(&byte) => false,
                _ if self.separators.expose().as_bytes().contains(&byte) => false,
                // Servers trim spaces, and some collapse them.
                b' ' => previous != b' ' && index + 1 < value.len(),
                // Some servers decode what starts with `=?`, by RFC 2047.
                b'?' => previous != b'=',
                _ => byte.is_ascii_graphic(),
            };
            if is_plain {
                encoded.push(char::from(byte));
            } else {
                encoded.push_str(percent_encode_byte(byte));
            }
            previous = byte;
        }
        encoded
    }
}
