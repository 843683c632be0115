//! Replaces the secrets in a JSON text with masks, and leaves everything else byte for byte.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::disguise::from_base64;
use crate::find;
use crate::settings::Pattern;
use crate::strings::{self, JsonString};

/// How many base64 digits at the start of a blob decide whether it is text. Decoding all of a large image
/// would use up the plugin's time budget.
const SAMPLE_DIGITS: usize = 8192;

/// A text whose secrets are masked.
pub(crate) struct Masked {
    pub(crate) text: String,
    pub(crate) count: usize,
}

/// Masks every string in `json`. Returns `None` if there is no secret.
pub(crate) fn in_json(json: &str, patterns: &[Pattern]) -> Option<Masked> {
    let (mut text, mut copied, mut count) = (String::new(), 0, 0_usize);
    for string in strings::of(json).filter(|string| !is_request_state(string)) {
        if string.key == "blob"
            && let Some(blob) = in_blob(&string.text(), patterns)
        {
            count += blob.count;
            text.push_str(&json[copied..string.span().start]);
            text.push_str(&blob.text);
            copied = string.span().end;
            continue;
        }
        if string.is_binary() {
            continue;
        }
        let mut places = string.places();
        for secret in find::secrets(&string.text(), string.key, patterns) {
            count += 1;
            text.push_str(&json[copied..places.in_json(secret.span.start)]);
            // Two masked keys of one object must still differ, so a mask in a key has a number.
            text.push_str(&mask(secret.kind, string.is_key.then_some(count)));
            copied = places.in_json(secret.span.end);
        }
    }
    (count > 0).then(|| Masked { text: text + &json[copied..], count })
}

/// The client must send `requestState` back unchanged, and it is often a signed token.
fn is_request_state(string: &JsonString<'_>) -> bool {
    string.depth == 1 && string.key == "requestState"
}

/// Masks the text in a base64 blob, and encodes it again. Returns `None` if it is binary or has no secret.
fn in_blob(encoded: &str, patterns: &[Pattern]) -> Option<Masked> {
    let digits = encoded.as_bytes();
    if is_binary(&from_base64(digits.get(..SAMPLE_DIGITS).unwrap_or(digits))) {
        return None;
    }
    let decoded = from_base64(digits);
    let (mut bytes, mut count) = (Vec::with_capacity(decoded.len()), 0);
    // Bytes that are not UTF-8, such as the accents in a Latin-1 file, are copied as they are.
    for chunk in decoded.utf8_chunks() {
        let (text, mut copied) = (chunk.valid(), 0);
        for secret in find::secrets(text, "", patterns) {
            count += 1;
            bytes.extend_from_slice(&text.as_bytes()[copied..secret.span.start]);
            bytes.extend_from_slice(mask(secret.kind, None).as_bytes());
            copied = secret.span.end;
        }
        bytes.extend_from_slice(&text.as_bytes()[copied..]);
        bytes.extend_from_slice(chunk.invalid());
    }
    (count > 0).then(|| Masked { text: STANDARD.encode(bytes), count })
}

/// Whether the sample has a NUL byte and is not UTF-8. It may end in the middle of a character.
fn is_binary(sample: &[u8]) -> bool {
    sample.contains(&0) && std::str::from_utf8(sample).is_err_and(|error| error.error_len().is_some())
}

fn mask(kind: &str, number: Option<usize>) -> String {
    match number {
        Some(number) => format!("[REDACTED:{kind}:{number}]"),
        None => format!("[REDACTED:{kind}]"),
    }
}
