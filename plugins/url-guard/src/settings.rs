//! The settings, checked once so that a mistake refuses the policy instead of weakening it.

use callgate_sdk::Otherwise;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::pattern::Pattern;
use crate::url::Scheme;

/// The guard's settings, as docs/guards/url-guard.md describes them.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a map of settings")]
pub struct Settings {
    #[serde(deserialize_with = "not_empty")]
    pub(crate) allow: Vec<Pattern>,
    #[serde(deserialize_with = "not_empty")]
    pub(crate) schemes: Vec<Scheme>,
    /// `None` when the guard finds the URLs itself.
    #[serde(deserialize_with = "some_not_empty")]
    pub(crate) arguments: Option<Vec<String>>,
    pub(crate) otherwise: Otherwise,
}

impl Settings {
    pub(crate) fn allows_any_host(&self) -> bool {
        self.allow.iter().any(Pattern::is_any_host)
    }

    pub(crate) fn allow_text(&self) -> String {
        self.allow.iter().map(|pattern| pattern.text.as_str()).collect::<Vec<_>>().join(", ")
    }

    pub(crate) fn schemes_text(&self) -> String {
        self.schemes.iter().map(|scheme| scheme.name()).collect::<Vec<_>>().join(" or ")
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            allow: vec![Pattern::anywhere()],
            schemes: vec![Scheme::Http, Scheme::Https],
            arguments: None,
            otherwise: Otherwise::default(),
        }
    }
}

fn some_not_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    not_empty(deserializer).map(Some)
}

fn not_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let list = Vec::<T>::deserialize(deserializer)?;
    if list.is_empty() { Err(D::Error::custom("must not be empty")) } else { Ok(list) }
}
