//! The name of a secret, and what joins it to its value.

use std::ops::Range;

use super::extent::{self, Ending};
use crate::bytes::{after_start, before_end, has_digit, has_symbol, is_one_of, is_token};
use crate::gap::{self, Gap};
use crate::names::{Class, class_in_query, class_of};
use crate::value::Place;
use crate::words::is_random;

const MAX_NAME_BYTES: usize = 64;
/// The longest type in `name: type = value`.
const MAX_TYPE_BYTES: usize = 24;

/// The name of a secret, in its text.
pub(crate) struct Name<'a> {
    pub(super) text: &'a [u8],
    pub(super) span: Range<usize>,
    pub(super) class: Class,
}

/// What joins a name to its value.
pub(super) struct Joint {
    pub(super) end: usize,
    /// Whether a value with no quotes is text. Otherwise it may be code.
    pub(super) is_literal: bool,
    pub(super) place: Place,
}

impl<'a> Name<'a> {
    /// The name that has a stem at `stem` and ends at `end`, if it is that of a secret.
    pub(crate) fn at(text: &'a [u8], stem: usize, end: usize) -> Option<Self> {
        if end - stem > MAX_NAME_BYTES {
            return None;
        }
        let belongs = |byte: &&u8| is_token(**byte) || **byte == b'.';
        let mut start = stem - text[..stem].iter().rev().take(MAX_NAME_BYTES).take_while(belongs).count();
        if text[..start].ends_with(b"\\") && start < stem {
            start = (start + if text[start] == b'u' { 5 } else { 1 }).min(stem);
        }
        let class = match (&text[..start], &text[start..end]) {
            (_, word) if is_one_of(word, &["identified"]) => Class::Password,
            ([.., b'?' | b'&'], word) => class_in_query(word)?,
            (_, word) => class_of(word)?,
        };
        Some(Self { text, span: start..end, class })
    }

    pub(super) fn joint(&self) -> Option<Joint> {
        self.operator().or_else(|| self.other_joint())
    }

    fn word(&self) -> &[u8] {
        &self.text[self.span.clone()]
    }

    pub(super) fn before(&self) -> &[u8] {
        &self.text[..self.span.start]
    }

    fn is_flag(&self) -> bool {
        self.word().starts_with(b"-")
    }

    /// Whether it is a method such as `setPassword`, or a builder's `.password`.
    fn is_setter(&self) -> bool {
        let method = self.word().rsplit(|&byte| byte == b'.').next().unwrap_or_default();
        method == b"password" || ["set", "with"].iter().any(|verb| after_start(method, verb).is_some())
    }

    fn is_upper_case(&self) -> bool {
        !self.word().iter().any(u8::is_ascii_lowercase)
    }

    /// `=`, `:`, `:=` or `=>`, which may follow the quote and bracket that close the name.
    fn operator(&self) -> Option<Joint> {
        let mut at = self.span.end + Gap::starting(&self.text[self.span.end..]).on_one_line()?.len;
        if self.text.get(at) == Some(&b']') {
            at += 1 + gap::blanks(&self.text[at + 1..]);
        }
        let len = match self.text[at..] {
            [b':', b':', ..] | [b'=', b'=' | b'~', ..] => return None,
            [b':' | b'?', b'=', ..] | [b'=', b'>', ..] => 2,
            [b':', ..] => 1 + block_header(&self.text[at + 1..]),
            [b'=', ..] => 1,
            _ => return None,
        };
        let is_tight = at == self.span.end && len == 1 && self.text[at] == b'=';
        let is_variable = is_tight && self.is_upper_case();
        let is_listed = matches!(self.before().last(), Some(b'?' | b'&')) && !self.before().ends_with(b"&&");
        let is_in_dsn = matches!(self.before().last(), Some(b';')) && self.word()[0].is_ascii_uppercase();
        let is_literal = is_tight && (is_variable || is_listed || is_in_dsn || self.is_flag());
        Some(Joint {
            end: at + len,
            is_literal,
            place: if is_variable { Place::Variable } else { Place::Text },
        })
    }

    /// The joints of flags, XML, calls, sentences, SQL, `.netrc`, Dockerfiles and lists of names and values.
    fn other_joint(&self) -> Option<Joint> {
        let rest = &self.text[self.span.end..];
        let (gap, blanks) = (Gap::starting(rest), gap::blanks(rest));
        let joint = |len: usize, place| Some(Joint { end: self.span.end + len, is_literal: true, place });
        let previous = gap::trim_end(self.before());
        let follows = |word: &str| before_end(previous, word).is_some();
        let after_comma = rest[gap.len..].strip_prefix(b",").filter(|_| gap.is_quoted);
        let next = after_comma.map_or(gap.len, |after| gap.len + 1 + Gap::starting(after).len);
        if let Some(after) = after_start(&rest[next..], "value").filter(|_| next > 0) {
            let at = rest.len() - after.len() + Gap::starting(after).len;
            let end = self.span.end + at + 1;
            return matches!(rest.get(at), Some(b':' | b'=')).then_some(Joint {
                end,
                is_literal: false,
                place: Place::Text,
            });
        }
        match rest.first()? {
            b'>' if matches!(self.before().last(), Some(b'<' | b':')) => {
                let (_, len) = extent::unquoted(&rest[1..], Ending::Space);
                joint(1, Place::Text).filter(|_| rest[1 + len..].starts_with(b"</"))
            }
            _ if after_comma.is_some() => {
                let is_pair =
                    self.is_flag() || follows("(") && (self.is_upper_case() || self.word().contains(&b'-'));
                joint(gap.len + 1, Place::Text).filter(|_| is_pair && self.is_quoted(gap.len + 1))
            }
            b'(' if self.is_setter() && self.is_quoted(1) => joint(1, Place::Text),
            _ if blanks == 0 => None,
            _ if rest[blanks..].starts_with(b"is ") => {
                let word = &rest[blanks + 3..][..extent::unquoted(&rest[blanks + 3..], Ending::Space).1];
                let is_odd = has_digit(word) && has_symbol(word) || is_random(word);
                joint(blanks + 2, Place::Text).filter(|_| is_odd || self.is_quoted(blanks + 2))
            }
            _ if self.is_flag() => joint(blanks, Place::Text),
            _ if previous.ends_with(b"ENV") && self.is_upper_case() => joint(blanks, Place::Variable),
            _ if after_start(&rest[blanks..], "by").is_some() => {
                joint(blanks + 2, Place::Text).filter(|_| self.is_quoted(blanks + 2))
            }
            _ if self.is_quoted(0) || self.is_directive(previous) => joint(0, Place::Text),
            _ => None,
        }
    }

    /// Whether a quote comes next, `offset` bytes after the name.
    fn is_quoted(&self, offset: usize) -> bool {
        Gap::starting(&self.text[self.span.end + offset..]).is_quoted
    }

    /// Whether this is Redis's `requirepass`, or the `password` after `login NAME` in a `.netrc` file.
    fn is_directive(&self, previous: &[u8]) -> bool {
        let user =
            previous.iter().rev().take(MAX_NAME_BYTES).take_while(|byte| byte.is_ascii_graphic()).count();
        let follows_login = || gap::trim_end(&previous[..previous.len() - user]).ends_with(b"login");
        self.word() == b"requirepass" || self.word() == b"password" && follows_login()
    }

    /// The `=` of `name: type = value`.
    pub(super) fn after_type(&self, joint: &Joint) -> Option<Joint> {
        let rest = &self.text[joint.end..];
        let start = gap::blanks(rest);
        let is_type = |byte: &&u8| byte.is_ascii_alphabetic() || b" &'[]<>|?".contains(byte);
        let len = start + rest[start..].iter().take(MAX_TYPE_BYTES).take_while(is_type).count();
        let at = len + gap::blanks(&rest[len..]);
        (self.text[joint.end - 1] == b':' && rest.get(at) == Some(&b'=')).then_some(Joint {
            end: joint.end + at + 1,
            is_literal: false,
            place: Place::Text,
        })
    }
}

/// The length of the `|`, `>-` or the like with which YAML announces a value on the next line.
fn block_header(text: &[u8]) -> usize {
    let start = gap::blanks(text);
    let len = match text[start..] {
        [b'|' | b'>', b'-' | b'+', ..] => start + 2,
        [b'|' | b'>', ..] => start + 1,
        _ => return 0,
    };
    if Gap::starting(&text[len..]).has_line_break { len } else { 0 }
}
