//! Dotted names, and the entries of `tables` and `functions` that match them.

use sqlparser::ast::Ident;

const MAX_SHOWN_CHARS: usize = 64;

#[derive(Debug)]
pub(crate) struct Pattern {
    pub(crate) text: String,
    /// Folded. `None` stands for `*`.
    parts: Vec<Option<String>>,
}

impl Pattern {
    pub(crate) fn parse(text: String, fold: impl Fn(&Ident) -> String) -> Result<Self, String> {
        let count = text.split('.').count();
        let part = |(index, part): (usize, &str)| {
            if part == "*" && index > 0 && index + 1 == count {
                return Some(None);
            }
            let name = match part.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
                Some(inner) => Ident::with_quote('"', inner),
                None if part.chars().all(|c| c.is_alphanumeric() || c == '_') => Ident::new(part),
                None => return None,
            };
            (!name.value.is_empty()).then(|| Some(fold(&name)))
        };
        let parts: Option<Vec<_>> = text.split('.').enumerate().map(part).collect();
        match parts {
            Some(parts) => Ok(Self { text, parts }),
            None => Err(format!("{text:?} must be `name`, `schema.name` or `schema.*`")),
        }
    }

    pub(crate) fn matches(&self, name: &[String]) -> bool {
        self.parts.len() == name.len()
            && self.parts.iter().zip(name).all(|(part, given)| part.as_ref().is_none_or(|part| part == given))
    }
}

/// A name for a reason: short, and with nothing in it that could pass for other text.
pub(crate) fn shown(name: &[String]) -> String {
    let safe = |c: char| if c.is_alphanumeric() || matches!(c, '_' | '.') { c } else { '?' };
    name.join(".").chars().take(MAX_SHOWN_CHARS).map(safe).collect()
}

/// Whether `word` is in a list that is separated by spaces.
pub(crate) fn is_listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}
