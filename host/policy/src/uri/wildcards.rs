//! Replaces the wildcards of a glob with placeholders, so that the glob can be read like a URI.

use std::net::Ipv6Addr;

/// Placeholders are private-use characters, counted from this one, which stands for `*`.
pub(super) const ANY_TEXT: char = '\u{f0000}';
const MAX_ALTERNATIVES: usize = 256;
const MAX_NESTING: usize = 8;

pub(super) fn is_placeholder(letter: char) -> bool {
    letter >= ANY_TEXT
}

/// The wildcards of one glob, in the order of their placeholders.
pub(super) struct Wildcards(Vec<String>);

impl Wildcards {
    pub(super) fn new() -> Self {
        Self(vec!["*".to_owned()])
    }

    /// Returns one text for each choice among the `{a,b}` of a valid glob, or `None` if there are too many.
    ///
    /// A `?` always matches the start of a query. It is also a wildcard, unless it plainly starts one.
    pub(super) fn mask(&mut self, glob: &str) -> Option<Vec<String>> {
        let mut texts = self.expand(glob, false)?;
        if glob.split_once('?').is_some_and(|(_, after)| !after.contains('=') && !after.starts_with('*')) {
            texts.extend(self.expand(glob, true)?);
        }
        Some(texts)
    }

    /// Turns a text with placeholders back into a glob.
    pub(super) fn unmask(&self, text: &str) -> String {
        let glob_of = |letter: char| {
            let index = u32::from(letter).checked_sub(ANY_TEXT.into());
            let wildcard = index.and_then(|index| self.0.get(index as usize));
            wildcard.cloned().unwrap_or_else(|| globset::escape(&letter.to_string()))
        };
        text.chars().map(glob_of).collect()
    }

    fn expand(&mut self, glob: &str, question_is_wildcard: bool) -> Option<Vec<String>> {
        let mut texts = vec![String::new()];
        // For each open `{`: the texts before it, and those that its finished alternatives gave.
        let mut groups: Vec<(Vec<String>, Vec<String>)> = Vec::new();
        let mut rest = glob;
        while let Some(letter) = rest.chars().next() {
            let (token, after) =
                rest.split_at(if letter == '[' { class_length(rest) } else { letter.len_utf8() });
            rest = after;
            match (letter, groups.last_mut()) {
                ('{', _) => groups.push((texts.clone(), Vec::new())),
                (',', Some((before, finished))) => {
                    finished.extend(std::mem::replace(&mut texts, before.clone()));
                }
                ('}', Some(_)) => texts.extend(groups.pop()?.1),
                _ => {
                    let masked = self.mask_token(token, question_is_wildcard)?;
                    texts.iter_mut().for_each(|text| text.push_str(&masked));
                }
            }
            let finished: usize = groups.iter().map(|(_, finished)| finished.len()).sum();
            if texts.len() + finished > MAX_ALTERNATIVES || groups.len() > MAX_NESTING {
                return None;
            }
        }
        Some(texts)
    }

    fn mask_token(&mut self, token: &str, question_is_wildcard: bool) -> Option<String> {
        match token.strip_prefix('[').and_then(|class| class.strip_suffix(']')) {
            Some(only) if only.chars().count() == 1 => Some(only.to_owned()),
            Some(host) if host.parse::<Ipv6Addr>().is_ok() => Some(token.to_owned()),
            None if token == "*" => Some(ANY_TEXT.to_string()),
            None if token != "?" || !question_is_wildcard => Some(token.to_owned()),
            _ => {
                let placeholder = char::from_u32(u32::from(ANY_TEXT) + u32::try_from(self.0.len()).ok()?)?;
                self.0.push(token.to_owned());
                Some(placeholder.to_string())
            }
        }
    }
}

/// The first `{...}` in `glob` that is an expression of a URI template (RFC 6570), such as `{id}` or
/// `{?page,size}`, and not a choice such as `{md,txt}`.
pub(super) fn template_expression(glob: &str) -> Option<&str> {
    let mut rest = glob;
    loop {
        rest = rest.split_at(rest.find(['[', '{'])?).1;
        if rest.starts_with('[') {
            rest = rest.split_at(class_length(rest)).1;
            continue;
        }
        let after = rest.strip_prefix('{')?;
        let inside = after.split_at(after.find(['{', '}'])?).0;
        let braced = rest.get(..inside.len() + 2).filter(|braced| braced.ends_with('}'));
        if braced.is_some() && is_expression(inside) {
            return braced;
        }
        rest = after;
    }
}

fn is_expression(inside: &str) -> bool {
    let is_variable = |name: &str| {
        let name = name.strip_suffix('*').unwrap_or(name);
        name.starts_with(|letter: char| letter.is_alphanumeric() || letter == '_')
            && name.chars().all(|letter| letter.is_alphanumeric() || "_-.:".contains(letter))
    };
    match inside.strip_prefix(['+', '#', ';', '?', '&']) {
        Some(names) => names.split(',').all(is_variable),
        None => is_variable(inside.strip_prefix(['.', '/']).unwrap_or(inside)),
    }
}

/// The length of the `[...]` that `glob` starts with. A `]` that comes first in it is a member.
fn class_length(glob: &str) -> usize {
    let opening = if glob.starts_with("[!") || glob.starts_with("[^") { 2 } else { 1 };
    let closing = glob.char_indices().skip(opening + 1).find(|(_, letter)| *letter == ']');
    closing.map_or(glob.len(), |(at, _)| at + 1)
}
