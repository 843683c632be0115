//! The one way in which strings are escaped, and the way back.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt::Write;

/// Appends a character as it stands inside a string. Whatever some reader takes for a line's end is escaped.
pub(super) fn push_escaped(out: &mut String, c: char) {
    match c {
        '"' => out.push_str("\\\""),
        '\\' => out.push_str("\\\\"),
        '\n' => out.push_str("\\n"),
        '\r' => out.push_str("\\r"),
        '\t' => out.push_str("\\t"),
        '\u{8}' => out.push_str("\\b"),
        '\u{c}' => out.push_str("\\f"),
        '\0'..='\u{1f}' | '\u{85}' | '\u{2028}' | '\u{2029}' => {
            _ = write!(out, "\\u{:04x}", u32::from(c));
        }
        _ => out.push(c),
    }
}

pub(super) fn push_quoted(out: &mut String, text: &str) {
    out.push('"');
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'"' && byte != b'\\') {
        out.push_str(text);
    } else {
        text.chars().for_each(|c| push_escaped(out, c));
    }
    out.push('"');
}

/// What a backslash introduces.
pub(super) enum Escape {
    Char(char),
    LoneSurrogate,
}

/// Reads the escape at the start of `text`, and gives its length.
pub(super) fn read_escape(text: &str) -> Option<(Escape, usize)> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix("\\u")?;
        digits.bytes().all(|b| b.is_ascii_hexdigit()).then(|| u16::from_str_radix(digits, 16).ok())?
    };
    let simple = match text.as_bytes().get(1)? {
        b'u' => {
            return Some(match char::decode_utf16([unit(0)?, unit(6).unwrap_or(0)]).next()? {
                Ok(c) => (Escape::Char(c), 6 * c.len_utf16()),
                Err(_) => (Escape::LoneSurrogate, 6),
            });
        }
        byte @ (b'"' | b'\\' | b'/') => char::from(*byte),
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        _ => return None,
    };
    Some((Escape::Char(simple), 2))
}

/// The text that stands between a valid string's quotes.
pub(super) fn unescape(mut escaped: &str) -> Cow<'_, str> {
    if !escaped.contains('\\') {
        return Cow::Borrowed(escaped);
    }
    let mut text = String::with_capacity(escaped.len());
    while let Some(at) = escaped.find('\\') {
        let (plain, rest) = escaped.split_at(at);
        text.push_str(plain);
        let (escape, length) = read_escape(rest).unwrap_or((Escape::LoneSurrogate, 1));
        text.push(if let Escape::Char(c) = escape { c } else { char::REPLACEMENT_CHARACTER });
        escaped = rest.get(length..).unwrap_or_default();
    }
    text.push_str(escaped);
    Cow::Owned(text)
}

/// Whether `quoted` is the string `text`. Escapes only make it longer, so most are told apart by length.
pub(super) fn spells(quoted: &str, text: &str) -> bool {
    let Some(inner) = quoted.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else { return false };
    let has_escapes = || inner.bytes().any(|byte| byte == b'\\');
    match inner.len().cmp(&text.len()) {
        Ordering::Less => false,
        Ordering::Equal => inner == text && !has_escapes(),
        Ordering::Greater => has_escapes() && unescape(inner) == text,
    }
}

/// The length of the valid string at the start of `text`, quotes included.
pub(super) fn quoted_length(text: &[u8]) -> usize {
    let mut at = 1;
    while let Some(quote) = text.get(at..).and_then(find_quote).map(|distance| at + distance) {
        at = quote + 1;
        let before = text.get(..quote).unwrap_or_default();
        if before.iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 0 {
            return at;
        }
    }
    text.len()
}

/// Most strings end before a vector search has been set up, so their start is searched eight bytes at a time.
fn find_quote(text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let mut at = 0;
    for word in text.as_chunks::<8>().0.iter().take(6) {
        // A quote becomes a zero byte, and the first of those gets its top bit set.
        let word = u64::from_le_bytes(*word) ^ (ONES * u64::from(b'"'));
        let zeros = word.wrapping_sub(ONES) & !word & (ONES << 7);
        if zeros != 0 {
            return Some(at + zeros.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    Some(at + memchr::memchr(b'"', text.get(at..)?)?)
}
