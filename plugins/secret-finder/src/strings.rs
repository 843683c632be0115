//! The strings in a valid JSON text, keys included.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memchr;

use crate::bytes::is_base64;
use crate::disguise::from_base64;

/// Shorter data is cheap to read, and too short to look like a key by chance.
const MIN_BINARY_BYTES: usize = 4096;

/// How many base64 digits at the start of a file decide whether it is text. Decoding all of a large image
/// would use up the plugin's time budget.
const SAMPLE_DIGITS: usize = 8192;

/// One string, and where it stands.
pub struct JsonString<'a> {
    /// What is between the quotes, still escaped.
    raw: &'a str,
    start: usize,
    /// The key that this is the value of, or nothing.
    pub(crate) key: &'a str,
    /// What names it: its key, the flag before it in a list, or the `name` before it if its key is `value`.
    pub name: &'a str,
    pub(crate) is_key: bool,
    /// How many objects are around it.
    pub(crate) depth: usize,
}

/// Every string in `json`, which must be valid.
pub fn of(json: &str) -> impl Iterator<Item = JsonString<'_>> {
    let bytes = json.as_bytes();
    let (mut at, mut depth, mut key, mut last_value) = (0, 0_usize, "", "");
    std::iter::from_fn(move || {
        loop {
            match *bytes.get(at)? {
                b'"' => break,
                b'{' => depth += 1,
                b'}' => (depth, last_value) = (depth.saturating_sub(1), ""),
                b',' => key = "",
                _ => {}
            }
            at += 1;
        }
        let start = at + 1;
        at = closing_quote(json, start)?;
        let raw = &json[start..at];
        at += 1;
        let is_key = bytes[at..].trim_ascii_start().starts_with(b":");
        let is_after_flag = key.is_empty() && last_value.starts_with("--") && !last_value.contains('=');
        let is_named = is_after_flag || key.eq_ignore_ascii_case("value");
        let (own_key, name) = if is_key { ("", "") } else { (key, if is_named { last_value } else { key }) };
        let string = JsonString { raw, start, key: own_key, name, is_key, depth };
        (key, last_value) = if is_key { (raw, last_value) } else { ("", raw) };
        Some(string)
    })
}

/// Finds the first quote at or after `from` that no backslash escapes.
fn closing_quote(json: &str, mut from: usize) -> Option<usize> {
    loop {
        let quote = from + memchr(b'"', &json.as_bytes()[from..])?;
        if json[from..quote].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 0 {
            return Some(quote);
        }
        from = quote + 1;
    }
}

impl<'a> JsonString<'a> {
    /// The string with its escapes undone.
    pub fn text(&self) -> Cow<'a, str> {
        if !self.raw.contains('\\') {
            return Cow::Borrowed(self.raw);
        }
        let (mut text, mut rest) = (String::with_capacity(self.raw.len()), self.raw);
        while let Some(at) = memchr(b'\\', rest.as_bytes()) {
            let (character, len) = escape(&rest[at..]);
            text.push_str(&rest[..at]);
            text.push(character);
            rest = &rest[at + len..];
        }
        text.push_str(rest);
        Cow::Owned(text)
    }

    /// Whether this is an image, a sound or a file in base64, which a chance match would corrupt.
    pub fn is_binary(&self) -> bool {
        self.is_encoded() && encodes_binary(self.raw.as_bytes())
    }

    /// Whether this is a file in base64, of whatever kind.
    pub(crate) fn is_encoded(&self) -> bool {
        matches!(self.key, "data" | "blob")
            && self.raw.len() >= MIN_BINARY_BYTES
            && self.raw.trim_end_matches('=').bytes().all(is_base64)
    }

    /// Where the text between the quotes lies in the JSON.
    pub(crate) fn span(&self) -> Range<usize> {
        self.start..self.start + self.raw.len()
    }

    pub(crate) fn places(&self) -> Places<'a> {
        Places { raw: self.raw, start: self.start, in_raw: 0, in_text: 0 }
    }
}

/// Whether the start of a file in base64 has a NUL byte and is not UTF-8. It may end in the middle of a character.
pub(crate) fn encodes_binary(digits: &[u8]) -> bool {
    let sample = from_base64(digits.get(..SAMPLE_DIGITS).unwrap_or(digits));
    sample.contains(&0) && std::str::from_utf8(&sample).is_err_and(|error| error.error_len().is_some())
}

/// Turns offsets in a string's text into offsets in the JSON. It only moves forward.
pub(crate) struct Places<'a> {
    raw: &'a str,
    start: usize,
    in_raw: usize,
    in_text: usize,
}

impl Places<'_> {
    pub(crate) fn in_json(&mut self, offset: usize) -> usize {
        while self.in_text < offset {
            let (text_len, raw_len) = if self.raw.as_bytes()[self.in_raw] == b'\\' {
                let (character, len) = escape(&self.raw[self.in_raw..]);
                (character.len_utf8(), len)
            } else {
                (1, 1)
            };
            self.in_text += text_len;
            self.in_raw += raw_len;
        }
        self.start + self.in_raw
    }
}

/// The character that the escape at the start of `raw` stands for, and the escape's length.
fn escape(raw: &str) -> (char, usize) {
    match raw.as_bytes()[1] {
        b'u' => {
            let character = u32::from_str_radix(&raw[2..6], 16).ok().and_then(char::from_u32);
            (character.unwrap_or(char::REPLACEMENT_CHARACTER), 6)
        }
        b'n' => ('\n', 2),
        b'r' => ('\r', 2),
        b't' => ('\t', 2),
        b'b' => ('\u{8}', 2),
        b'f' => ('\u{c}', 2),
        other => (char::from(other), 2),
    }
}
