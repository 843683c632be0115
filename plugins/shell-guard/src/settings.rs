//! The plugin's settings.

use callgate_sdk::Otherwise;
use serde::{Deserialize, Deserializer};

use crate::pattern::Pattern;
use crate::protect::Protected;

/// Which commands may run. Made by deserialising the policy's `settings`.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct Settings {
    /// Without it, whatever is not denied is allowed.
    pub(crate) allow: Option<Vec<Pattern>>,
    pub(crate) deny: Vec<Pattern>,
    /// `None` under `protect: []`.
    pub(crate) protect: Option<Protected>,
    pub(crate) argument: String,
    pub(crate) otherwise: Otherwise,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    #[serde(deserialize_with = "list")]
    allow: Option<Vec<Pattern>>,
    deny: Vec<Pattern>,
    #[serde(deserialize_with = "list")]
    protect: Option<Vec<String>>,
    argument: Option<String>,
    otherwise: Otherwise,
}

/// Refuses null, so that an `allow:` whose entries are commented out does not allow everything.
fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<Vec<T>>, D::Error> {
    Vec::deserialize(deserializer).map(Some)
}

impl TryFrom<Written> for Settings {
    type Error = &'static str;

    fn try_from(Written { allow, deny, protect, argument, otherwise }: Written) -> Result<Self, Self::Error> {
        let protect = match protect {
            Some(paths) if paths.is_empty() => None,
            paths => Some(Protected::new(&paths.unwrap_or_default())?),
        };
        match &allow {
            None if deny.is_empty() => Err("give `allow` or `deny`, such as `allow: [ls, \"git status\"]`"),
            Some(allow) if allow.is_empty() => Err("`allow` is empty; list a command, or deny the tool"),
            _ => Ok(Self {
                allow,
                deny,
                protect,
                argument: argument.unwrap_or_else(|| "command".into()),
                otherwise,
            }),
        }
    }
}
