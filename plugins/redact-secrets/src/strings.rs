//! The strings in a valid JSON text, keys included.

use std::borrow::Cow;
use std::ops::Range;

use crate::formats::is_base64;

/// Shorter data is cheap to read, and too short to look like a key by chance.
const MIN_BINARY_BYTES: usize = 4096;

/// One string, and where it stands.
pub(crate) struct JsonString<'a> {
    /// What is between the quotes, still escaped.
    raw: &'a str,
    start: usize,
    /// The key that this is the value of, or nothing.
    pub(crate) key: &'a str,
    pub(crate) is_key: bool,
    /// How many objects are around it.
    pub(crate) depth: usize,
}

pub(crate) fn of(json: &str) -> impl Iterator<Item = JsonString<'_>> {
    let bytes = json.as_bytes();
    let (mut at, mut depth, mut key) = (0, 0_usize, "");
    std::iter::from_fn(move || {
        loop {
            match *bytes.get(at)? {
                b'"' => break,
                b'{' => depth += 1,
                b'}' => depth = depth.saturating_sub(1),
                b',' => key = "",
                _ => {}
            }
            at += 1;
        }
        let start = at + 1;
        at = start;
        while *bytes.get(at)? != b'"' {
            at += if bytes[at] == b'\\' { 2 } else { 1 };
        }
        let raw = &json[start..at];
        at += 1;
        let is_key = bytes[at..].trim_ascii_start().starts_with(b":");
        let string = JsonString { raw, start, key: if is_key { "" } else { key }, is_key, depth };
        key = if is_key { raw } else { "" };
        Some(string)
    })
}

impl<'a> JsonString<'a> {
    /// The string with its escapes undone.
    pub(crate) fn text(&self) -> Cow<'a, str> {
        if !self.raw.contains('\\') {
            return Cow::Borrowed(self.raw);
        }
        let (mut text, mut rest) = (String::with_capacity(self.raw.len()), self.raw);
        while let Some(at) = rest.bytes().position(|byte| byte == b'\\') {
            let (character, len) = escape(&rest[at..]);
            text.push_str(&rest[..at]);
            text.push(character);
            rest = &rest[at + len..];
        }
        text.push_str(rest);
        Cow::Owned(text)
    }

    /// Whether this is an image, a sound or a file in base64, which a chance match would corrupt.
    pub(crate) fn is_binary(&self) -> bool {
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
