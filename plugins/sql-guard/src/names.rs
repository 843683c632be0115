//! Dotted names, and the entries of `tables` and `functions` that match them.

use sqlparser::ast::Ident;

const MAX_SHOWN_CHARS: usize = 64;

#[derive(Debug)]
pub(crate) struct Pattern {
    pub(crate) text: String,
    /// Folded.
    parts: Vec<String>,
    /// Whether the last part ended in `*`, and so is only the start of a name.
    is_prefix: bool,
}

impl Pattern {
    pub(crate) fn parse(text: String, fold: impl Fn(&Ident) -> String) -> Result<Self, String> {
        let stem = text.strip_suffix('*').filter(|stem| !stem.is_empty());
        let (is_prefix, count) = (stem.is_some(), text.split('.').count());
        let part = |(index, part): (usize, &str)| {
            let name = match part.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
                Some(inner) => Ident::with_quote('"', inner),
                None if part.chars().all(|c| c.is_alphanumeric() || c == '_') => Ident::new(part),
                None => return None,
            };
            (!name.value.is_empty() || is_prefix && index + 1 == count).then(|| fold(&name))
        };
        let parts: Option<Vec<_>> = stem.unwrap_or(&text).split('.').enumerate().map(part).collect();
        match parts {
            Some(parts) => Ok(Self { text, parts, is_prefix }),
            None => Err(format!("{text:?} must be `name`, `prefix*`, `schema.name` or `schema.*`")),
        }
    }

    pub(crate) fn matches(&self, name: &[String]) -> bool {
        match (self.parts.split_last(), name.split_last()) {
            (Some((start, schema)), Some((last, given))) if self.is_prefix => {
                schema == given && last.starts_with(start)
            }
            _ => self.parts == name,
        }
    }

    /// Whether the entry spells out this name as its last part, with no wildcard.
    pub(crate) fn ends_with(&self, name: &str) -> bool {
        !self.is_prefix && self.parts.last().is_some_and(|last| last.eq_ignore_ascii_case(name))
    }
}

/// A name for a reason: short, and with nothing in it that could pass for other text.
pub(crate) fn shown(name: &[String]) -> String {
    let safe = |c: char| if c.is_alphanumeric() || matches!(c, '_' | '.') { c } else { '?' };
    name.join(".").chars().take(MAX_SHOWN_CHARS).map(safe).collect()
}

/// Whether `word` is in a list that is separated by spaces.
pub(crate) fn is_listed(list: &str, word: &str) -> bool {
    // Splitting the list would cost more, and this runs for every token.
    let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| *byte == b' ');
    let is_whole =
        |at: usize| is_edge(list.as_bytes()[..at].last()) && is_edge(list.as_bytes().get(at + word.len()));
    !word.is_empty() && !word.contains(' ') && list.match_indices(word).any(|(at, _)| is_whole(at))
}
