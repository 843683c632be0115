//! The settings: the shared path rules, and which arguments they apply to.

use callgate_sdk::Otherwise;
use path_rules::{Roots, Rules, some};
use serde::Deserialize;

/// The guard's settings, as docs/guards/path-guard.md describes them.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct Settings {
    pub(crate) rules: Rules,
    /// Without it, the guard finds the paths itself.
    pub(crate) arguments: Option<Vec<String>>,
    pub(crate) otherwise: Otherwise,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a map of settings")]
struct Written {
    #[serde(deserialize_with = "some")]
    roots: Option<Roots>,
    deny: Vec<String>,
    not_secret: Vec<String>,
    writable: Vec<String>,
    protect: Vec<String>,
    base: Option<String>,
    home: Option<String>,
    #[serde(deserialize_with = "some")]
    arguments: Option<Vec<String>>,
    otherwise: Otherwise,
}

impl TryFrom<Written> for Settings {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let Written { roots, deny, not_secret, writable, protect, base, home, arguments, otherwise } =
            written;
        if arguments.as_ref().is_some_and(Vec::is_empty) {
            return Err("`arguments`: the list is empty; add an entry or leave the setting out".into());
        }
        let rules =
            path_rules::Written { roots, base, home, deny, not_secret, writable, protect }.try_into()?;
        Ok(Self { rules, arguments, otherwise })
    }
}
