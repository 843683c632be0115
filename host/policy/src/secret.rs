//! Text that must stay out of logs and reports.

use std::fmt;
use std::sync::Arc;

use crate::keys::POLICY;

/// Keys whose values are secrets, or have secrets inside.
const PRIVATE_KEYS: &[&str] = &[
    "servers",
    "services",
    "callers",
    "auth",
    "command",
    "env",
    "url",
    "headers",
    "authorization",
    "token",
    "jwks",
    "notify",
    "secret",
    "oauth",
    "client_secret",
];

/// A token, or a value that may contain one. It has no `Display`, and `Debug` hides it.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    /// The text itself. `==` is not constant-time, so compare digests to check what a client sent.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// The lines of a file that reports must not quote: from one with a private key up to the next
/// top-level key. This goes by the text alone, because a file with a mistake may have no tree, or
/// one with the secret in the wrong place.
#[derive(Clone, Default)]
pub(crate) struct PrivateLines(Arc<[bool]>);

impl PrivateLines {
    pub(crate) fn of(text: &str) -> Self {
        let mut opened_at = None;
        let lines = text.lines().map(|line| {
            let content = line.trim_start();
            let indent = line.len() - content.len();
            if opened_at.is_some_and(|opened_at| indent <= opened_at) && starts_section(content) {
                opened_at = None;
            }
            if opened_at.is_none() && has_private_key(content) {
                opened_at = Some(indent);
            }
            opened_at.is_some()
        });
        Self(lines.collect())
    }

    /// `line` counts from 1.
    pub(crate) fn contains(&self, line: usize) -> bool {
        self.0.get(line.saturating_sub(1)) == Some(&true)
    }
}

fn starts_section(content: &str) -> bool {
    let key = content.split_once(':').map(|(key, _)| key.trim_matches(['"', '\'', ' ']));
    POLICY.keys.iter().any(|known| Some(known.name) == key)
}

fn has_private_key(content: &str) -> bool {
    content.rsplit(':').skip(1).any(|before| {
        let before = before.trim_end_matches(['"', '\'', ' ', '\t']);
        let word = before.rsplit(|letter: char| !letter.is_alphanumeric() && letter != '_').next();
        word.is_some_and(|word| PRIVATE_KEYS.iter().any(|key| key.eq_ignore_ascii_case(word)))
    })
}
