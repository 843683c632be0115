//! Finds the value that follows a secret's name, in the ways that files, programs and commands join the two.

mod extent;
mod name;

use std::ops::Range;

use self::extent::Ending;
use self::name::Joint;
pub(crate) use self::name::Name;
use crate::bytes::{is_token, run};
use crate::code::is_expression;
use crate::gap::{self, Gap};
use crate::names::Class;
use crate::value::{Place, is_secret};

const MAX_COOKIES: usize = 32;

impl Name<'_> {
    /// The secrets that follow the name. Only a `Cookie` header has several.
    pub(crate) fn secrets(&self) -> Vec<Range<usize>> {
        let Some(joint) = self.joint() else { return Vec::new() };
        let found = self.after(&joint);
        self.after_type(&joint).filter(|_| found.is_empty()).map_or(found, |joint| self.after(&joint))
    }

    fn after(&self, joint: &Joint) -> Vec<Range<usize>> {
        let mut gap = Gap::starting(&self.text[joint.end..]);
        let mut start = joint.end + gap.len;
        // The prefix of a string, as in Python's b"...".
        if let [b'b' | b'r' | b'u', rest @ ..] = &self.text[start..]
            && !gap.is_quoted
            && gap::starts_with_quote(rest)
        {
            gap = Gap::starting(rest);
            start += 1 + gap.len;
        }
        let is_yaml = self.text[self.span.end..joint.end].contains(&b':');
        // After an empty value, the next line holds another setting.
        if gap.has_line_break && !(gap.is_quoted || is_yaml && gap.is_indented) {
            return Vec::new();
        }
        let found = match self.class {
            Class::Cookie => return self.cookies(start),
            Class::Authorization => self.credentials(start),
            _ => self.value(start, &gap, joint),
        };
        found.filter(|span| !gap.has_line_break || !is_key(self.text, span)).into_iter().collect()
    }

    fn value(&self, start: usize, gap: &Gap, joint: &Joint) -> Option<Range<usize>> {
        let rest = &self.text[start..];
        let quoted = gap.last_quote(&self.text[..start]).and_then(|quote| extent::quoted(rest, quote));
        let len = match quoted {
            // In "password=" + name + "&", the quotes are those of the strings on either side.
            Some(len) if b"+.,);".contains(rest.first()?) && is_expression(&rest[..len]) => return None,
            Some(len) => len,
            None => {
                let ending = match (self.before().last(), joint.place) {
                    (Some(b'?' | b'&'), _) => Ending::Query,
                    (_, Place::Variable) => Ending::Space,
                    _ if self.class == Class::Password => Ending::Space,
                    _ => Ending::Punctuation,
                };
                let (word, len) = extent::unquoted(rest, ending);
                let may_be_code =
                    !joint.is_literal || matches!(rest[..word], [.., b'(' | b')' | b',' | b'[' | b']']);
                if may_be_code && is_expression(&rest[..word]) {
                    return None;
                }
                len
            }
        };
        // A variable with no value is followed by a space, and then by something else.
        let place = if gap.is_indented { Place::Text } else { joint.place };
        is_secret(&rest[..len], self.class, place).then_some(start..start + len)
    }

    /// What follows the scheme in an `Authorization` header, if it has a scheme.
    fn credentials(&self, start: usize) -> Option<Range<usize>> {
        let scheme = start + run(&self.text[start..], is_token);
        let blanks = gap::blanks(&self.text[scheme..]);
        let generated = |start: usize| {
            let rest = &self.text[start..];
            let (word, len) = extent::unquoted(rest, Ending::Punctuation);
            (is_secret(&rest[..len], Class::Ambiguous, Place::Text) && !is_expression(&rest[..word]))
                .then_some(start..start + len)
        };
        (blanks > 0).then(|| generated(scheme + blanks)).flatten().or_else(|| generated(start))
    }

    fn cookies(&self, mut at: usize) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for _ in 0..MAX_COOKIES {
            at += run(&self.text[at..], |byte| is_token(byte) || byte == b'.');
            let Some(rest) = self.text[at..].strip_prefix(b"=") else { break };
            let (_, len) = extent::unquoted(rest, Ending::Query);
            if is_secret(&rest[..len], Class::Ambiguous, Place::Text) {
                found.push(at + 1..at + 1 + len);
            }
            let Some(next) = rest[len..].strip_prefix(b";") else { break };
            at += len + 2 + gap::blanks(next);
        }
        found
    }
}

/// Whether the word at `span` has a colon that makes it a key.
fn is_key(text: &[u8], span: &Range<usize>) -> bool {
    let rest = &text[span.end..];
    let gap = Gap::starting(rest);
    let after_colon = rest[gap.len..].strip_prefix(b":").filter(|_| !gap.has_line_break);
    after_colon.is_some_and(|after| !after.first().copied().is_some_and(is_token))
}
