//! The space and quoting between a name and its value.
//!
//! A text may itself be JSON, escaped once or several times, so a tab can also be `\t`, `\\t` or `\u0009`.

use crate::bytes::run;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Blank,
    LineBreak,
    Quote,
}

/// What may follow the backslashes of an escape.
const ESCAPES: [(&[u8], Kind); 9] = [
    (b"t", Kind::Blank),
    (b"u0009", Kind::Blank),
    (b"u0020", Kind::Blank),
    (b"n", Kind::LineBreak),
    (b"r", Kind::LineBreak),
    (b"u000a", Kind::LineBreak),
    (b"u000d", Kind::LineBreak),
    (b"u0022", Kind::Quote),
    (b"u0027", Kind::Quote),
];

/// A run of blanks, line breaks and quotes.
#[derive(Default)]
pub(crate) struct Gap {
    pub(crate) len: usize,
    pub(crate) has_line_break: bool,
    /// Whether its last line has a blank.
    pub(crate) is_indented: bool,
    /// Whether its last line has a quote.
    pub(crate) is_quoted: bool,
    /// The length of the quote that it ends in, with its backslashes, or zero.
    quote_len: usize,
}

impl Gap {
    /// The gap that `text` starts with.
    pub(crate) fn starting(text: &[u8]) -> Self {
        let mut gap = Self::default();
        while let Some((kind, len)) = first(&text[gap.len..]) {
            gap.len += len;
            gap.quote_len = if kind == Kind::Quote { len } else { 0 };
            match kind {
                Kind::Blank => gap.is_indented = true,
                Kind::Quote => gap.is_quoted = true,
                Kind::LineBreak => gap = Self { len: gap.len, has_line_break: true, ..Self::default() },
            }
        }
        gap
    }

    pub(crate) fn on_one_line(self) -> Option<Self> {
        (!self.has_line_break).then_some(self)
    }

    /// The quote that it ends in, as it is written. `text` ends with the gap.
    pub(crate) fn last_quote<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        (self.quote_len > 0).then(|| &text[text.len() - self.quote_len..])
    }
}

/// Whether `text` starts with a gap.
pub(crate) fn starts(text: &[u8]) -> bool {
    first(text).is_some()
}

pub(crate) fn starts_with_quote(text: &[u8]) -> bool {
    matches!(first(text), Some((Kind::Quote, _)))
}

pub(crate) fn starts_with_line_break(text: &[u8]) -> bool {
    matches!(first(text), Some((Kind::LineBreak, _)))
}

/// The length of the spaces and tabs that `text` starts with.
pub(crate) fn blanks(text: &[u8]) -> usize {
    let mut end = 0;
    while let Some((Kind::Blank, len)) = first(&text[end..]) {
        end += len;
    }
    end
}

/// `text` without the gap that it ends in.
pub(crate) fn trim_end(mut text: &[u8]) -> &[u8] {
    while let Some(len) = last_len(text) {
        text = &text[..text.len() - len];
    }
    text
}

pub(crate) fn backslashes(text: &[u8]) -> usize {
    run(text, |byte| byte == b'\\')
}

/// The kind and length of the first character, if it belongs in a gap.
fn first(text: &[u8]) -> Option<(Kind, usize)> {
    let start = backslashes(text);
    match kind_of(*text.get(start)?) {
        Some(kind) => Some((kind, start + 1)),
        None if start == 0 => None,
        None => ESCAPES.iter().find_map(|&(escape, kind)| {
            let end = start + escape.len();
            text.get(start..end).filter(|found| is_escape(found, escape)).map(|_| (kind, end))
        }),
    }
}

/// The length of the last character, if it belongs in a gap. Each backslash counts as a character.
fn last_len(text: &[u8]) -> Option<usize> {
    let last = *text.last()?;
    if last == b'\\' || kind_of(last).is_some() {
        return Some(1);
    }
    ESCAPES.iter().find_map(|&(escape, _)| {
        let start = text.len().checked_sub(escape.len() + 1)?;
        (text[start] == b'\\' && is_escape(&text[start + 1..], escape)).then_some(escape.len())
    })
}

/// Only the hex digits may be in either case.
fn is_escape(found: &[u8], escape: &[u8]) -> bool {
    found.first() == escape.first() && found.eq_ignore_ascii_case(escape)
}

fn kind_of(byte: u8) -> Option<Kind> {
    match byte {
        b' ' | b'\t' => Some(Kind::Blank),
        b'\n' | b'\r' => Some(Kind::LineBreak),
        b'"' | b'\'' => Some(Kind::Quote),
        _ => None,
    }
}
