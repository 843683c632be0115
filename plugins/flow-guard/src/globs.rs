//! Lists of globs for tools and resources, in the policy's glob dialect. Case is ignored.

use callgate_sdk::Call;
use globset::{Glob, GlobBuilder, GlobSet};
use serde::Deserialize;

use crate::fold::fold;
use crate::uri;

/// globset's `?` matches one byte. This also matches the two to four bytes of a character outside ASCII.
const ANY_CHARACTER: &str = "{?,[!\0-\x7f][!\0-\x7f]{,[!\0-\x7f],[!\0-\x7f][!\0-\x7f]}}";

/// Globs for tool names. The default matches nothing.
#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub(crate) struct ToolGlobs {
    pub(crate) written: Vec<String>,
    set: GlobSet,
}

impl ToolGlobs {
    /// The server's own name counts too, so that a glob without an alias does not quietly match nothing.
    pub(crate) fn cover(&self, call: &Call) -> bool {
        self.set.is_match(fold(&call.tool)) || self.set.is_match(fold(&call.server_tool))
    }
}

impl TryFrom<Vec<String>> for ToolGlobs {
    type Error = String;

    fn try_from(written: Vec<String>) -> Result<Self, String> {
        if let Some(glob) = written.iter().find(|glob| glob.contains(',') && !glob.contains(['{', '['])) {
            return Err(format!("`{glob}` has a comma; give each tool its own entry in the list"));
        }
        Ok(Self { set: compile(written.iter().map(|glob| fold(glob)).collect())?, written })
    }
}

/// Globs for resource URIs. The default matches nothing.
#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub(crate) struct UriGlobs {
    pub(crate) written: Vec<String>,
    set: GlobSet,
}

impl UriGlobs {
    /// Whether any reading of the URI matches. A URI with too many readings to try counts as a match.
    pub(crate) fn cover(&self, text: &str) -> bool {
        !self.written.is_empty()
            && uri::readings(text).is_none_or(|all| all.iter().any(|reading| self.set.is_match(reading)))
    }
}

impl TryFrom<Vec<String>> for UriGlobs {
    type Error = String;

    fn try_from(written: Vec<String>) -> Result<Self, String> {
        let globs = written.iter().flat_map(|glob| [fold(glob), decode_glob(glob)]).collect();
        Ok(Self { set: compile(globs)?, written })
    }
}

/// Undoes a glob's percent-encoding. An encoded `*` or the like still matches only itself.
fn decode_glob(glob: &str) -> String {
    let mut glob = fold(glob);
    for special in "*?[]{},".chars() {
        glob = glob.replace(&format!("%{:02x}", u32::from(special)), &format!("[{special}]"));
    }
    uri::decode(&glob)
}

fn compile(globs: Vec<String>) -> Result<GlobSet, String> {
    if globs.is_empty() || globs.iter().any(String::is_empty) {
        return Err("the list or one of its entries is empty".into());
    }
    let globs = globs.iter().map(|glob| parse(glob)).collect::<Result<Vec<_>, _>>()?;
    GlobSet::new(globs).map_err(|_| "the globs are too large to compile; use fewer or simpler ones".into())
}

fn parse(glob: &str) -> Result<Glob, String> {
    // A name is not a file path, so `**` means the same as `*`.
    let mut letters: Vec<char> = glob.chars().collect();
    letters.dedup_by(|a, b| *a == '*' && *b == '*');
    let mut text: String = letters.into_iter().collect();
    // In a glob with no class or alternatives, `}` is a plain character and every `?` is a wildcard.
    if !text.contains(['[', '{']) {
        text = text.replace('}', "[}]").replace('?', ANY_CHARACTER);
    }
    GlobBuilder::new(&text)
        .literal_separator(false)
        .backslash_escape(false)
        .empty_alternates(true)
        .build()
        .map_err(|error| format!("`{glob}` is not a valid glob: {}", error.kind()))
}
