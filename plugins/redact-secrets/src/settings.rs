//! The plugin's settings.

use callgate_sdk::Otherwise;
use secret_finder::Pattern;
use serde::Deserialize;

/// The guard's settings, as docs/guards/redact-secrets.md describes them.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a map of settings")]
pub struct Settings {
    pub(crate) in_arguments: InArguments,
    pub(crate) masks_in_arguments: InArguments,
    pub(crate) patterns: Vec<Pattern>,
    pub(crate) otherwise: Otherwise,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum InArguments {
    #[default]
    Deny,
    Allow,
}
