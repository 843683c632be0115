//! The secrets that a policy describes itself.

use std::ops::Range;

use regex_lite::Regex;
use serde::Deserialize;

use crate::bytes::{is_token, run};

/// A regular expression for a secret of the policy's own.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    regex: Regex,
    /// What every match starts with. Searching for it first is far quicker than running the expression.
    prefix: String,
}

impl Pattern {
    /// The first match at or after `from`.
    pub(crate) fn find(&self, text: &str, mut from: usize) -> Option<Range<usize>> {
        loop {
            let start = from + text[from..].find(self.prefix.as_str())?;
            let span = self.regex.find_at(text, start)?.range();
            if !span.is_empty() {
                return Some(span);
            }
            from = span.end + text[span.end..].chars().next()?.len_utf8();
        }
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        let regex = Regex::new(&source).map_err(|error| format!("not a regular expression: {error}"))?;
        if regex.is_match("") {
            return Err("the pattern matches empty text; use + where it has *".into());
        }
        Ok(Self { regex, prefix: literal_prefix(&source).to_owned() })
    }
}

fn literal_prefix(source: &str) -> &str {
    if source.contains('|') {
        return "";
    }
    let source = source.strip_prefix(r"\b").unwrap_or(source);
    let len = run(source.as_bytes(), is_token);
    let last_is_optional = source[len..].starts_with(['?', '*', '{']);
    &source[..len.saturating_sub(usize::from(last_is_optional))]
}
