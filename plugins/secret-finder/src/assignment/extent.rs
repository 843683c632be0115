//! Finds where a value ends.
//!
//! A key may have any length. Past its first punctuation only so much is read, which keeps the search linear.

use crate::bytes::{is_one_of, is_opaque, is_token, padding, run};
use crate::gap;
use crate::words::{is_word, pieces};

const MAX_PUNCTUATED_BYTES: usize = 160;

/// What ends a value that has no quotes, besides a space or a quote.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    /// Only the start of another setting, as in `;User=`.
    Space,
    /// Any punctuation that follows a whole key.
    Punctuation,
    /// `&`, `;` or `#`.
    Query,
}

/// The length of the text before the quote that matches `quote`, if that is on the same line.
pub(super) fn quoted(text: &[u8], quote: &[u8]) -> Option<usize> {
    let mut at = run(text, is_opaque);
    let limit = text.len().min(at + MAX_PUNCTUATED_BYTES);
    while at < limit && !gap::starts_with_line_break(&text[at..]) {
        if text[at..].starts_with(quote) {
            return Some(at);
        }
        // An escaped quote has more backslashes than the one that opened the value.
        let escape = gap::backslashes(&text[at..]);
        at += if escape.is_multiple_of(2) { escape.max(1) } else { escape + 1 };
    }
    None
}

/// The length of the word at the start of `text`, and of the value in it.
pub(super) fn unquoted(text: &[u8], ending: Ending) -> (usize, usize) {
    let key = run(text, is_opaque);
    let Some(word) = word(text, key) else { return (key, key + padding(&text[key..])) };
    let ends_value = |at: usize| match text[at..] {
        [b'&' | b';' | b'#', ..] if ending == Ending::Query => true,
        [b'&' | b';' | b',', ref rest @ ..] if starts_setting(rest) => true,
        [b'&' | b';' | b',' | b')' | b'<' | b'`', ..] => {
            ending == Ending::Punctuation && at == key && key >= 16
        }
        _ => false,
    };
    let len = (key..word).find(|&at| ends_value(at)).unwrap_or(word);
    (word, without_closers(&text[..len]))
}

/// The length up to the next space, quote or end tag, if one comes soon enough after `from`.
fn word(text: &[u8], from: usize) -> Option<usize> {
    let mut at = from;
    while at < from + MAX_PUNCTUATED_BYTES {
        let is_apostrophe = matches!(text[at..], [b'\'', next, ..] if next.is_ascii_alphanumeric())
            && text[..at].last().is_some_and(u8::is_ascii_alphanumeric);
        let is_end_tag = text[at..].starts_with(b"</");
        if text.get(at).is_none_or(u8::is_ascii_control)
            || is_end_tag
            || gap::starts(&text[at..]) && !is_apostrophe
        {
            return Some(at);
        }
        at += gap::backslashes(&text[at..]).max(1);
    }
    None
}

/// Whether the text starts with `name=`.
fn starts_setting(text: &[u8]) -> bool {
    let name = text
        .iter()
        .take(24)
        .take_while(|&&byte| is_token(byte) && !byte.is_ascii_digit() || byte == b' ')
        .count();
    text.get(name) == Some(&b'=')
        && pieces(&text[..name])
            .any(|piece| is_word(piece) || is_one_of(piece, &["uid", "ssl", "sslmode", "tls"]))
}

/// The length of a word without the punctuation of the sentence or the brackets around it.
fn without_closers(mut word: &[u8]) -> usize {
    while let [rest @ .., last] = word {
        let is_unmatched = |open: u8| !rest.iter().rev().take(MAX_PUNCTUATED_BYTES).any(|&byte| byte == open);
        match last {
            b',' | b';' | b'.' | b':' | b'`' | b'\\' => {}
            b')' if is_unmatched(b'(') => {}
            b']' if is_unmatched(b'[') => {}
            b'}' if is_unmatched(b'{') => {}
            _ => break,
        }
        word = rest;
    }
    word.len()
}
