//! Lists of tool names, with `*` and `?`.

use callgate_sdk::Call;
use serde::Deserialize;

/// One or more globs.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub(crate) struct Globs(Vec<Vec<char>>);

impl Globs {
    /// The server's own name counts too, so that a glob without an alias does not quietly match nothing.
    pub(crate) fn cover(&self, call: &Call) -> bool {
        [folded(&call.tool), folded(&call.server_tool)]
            .iter()
            .any(|name| self.0.iter().any(|glob| matches(glob, name)))
    }
}

impl TryFrom<Vec<String>> for Globs {
    type Error = String;

    fn try_from(globs: Vec<String>) -> Result<Self, String> {
        if globs.is_empty() {
            return Err("the list is empty; name a tool".into());
        }
        match globs.iter().find(|glob| glob.trim().is_empty() || glob.contains(['[', '{', '\\', ','])) {
            Some(glob) => Err(format!("`{glob}` must be one tool's name, in which only * and ? are special")),
            None => Ok(Self(globs.iter().map(|glob| folded(glob)).collect())),
        }
    }
}

/// A lenient server takes a name in another case, or with space around it.
fn folded(name: &str) -> Vec<char> {
    let name = name.trim_matches(|c: char| c.is_whitespace() || c == '\0');
    name.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}

/// Only the latest `*` is ever retried, so no name takes exponential time.
fn matches(glob: &[char], name: &[char]) -> bool {
    let (mut in_glob, mut in_name, mut retry) = (0, 0, None);
    while let Some(&next) = name.get(in_name) {
        match (glob.get(in_glob), retry) {
            (Some('*'), _) => {
                in_glob += 1;
                retry = Some((in_glob, in_name));
            }
            (Some(&wanted), _) if wanted == next || wanted == '?' => {
                in_glob += 1;
                in_name += 1;
            }
            (_, Some((after_star, taken))) => {
                (in_glob, in_name) = (after_star, taken + 1);
                retry = Some((in_glob, in_name));
            }
            (_, None) => return false,
        }
    }
    glob[in_glob..].iter().all(|&wanted| wanted == '*')
}
