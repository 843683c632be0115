//! The settings, checked once so that a mistake refuses the policy instead of weakening it.

use callgate_sdk::{Call, Kind, Otherwise};
use serde::Deserialize;

use crate::globs::{ToolGlobs, UriGlobs};

/// The guard's settings, as docs/guards/flow-guard.md describes them.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct Settings {
    pub(crate) sources: ToolGlobs,
    pub(crate) resource_sources: UriGlobs,
    pub(crate) sinks: ToolGlobs,
    pub(crate) otherwise: Otherwise,
}

impl Settings {
    pub(crate) fn is_source(&self, call: &Call) -> bool {
        match call.kind {
            Kind::Tool => self.sources.cover(call),
            Kind::Resource => self.resource_sources.cover(&call.name),
            Kind::Prompt | Kind::Notification => false,
        }
    }

    pub(crate) fn is_sink(&self, call: &Call) -> bool {
        call.kind == Kind::Tool && self.sinks.cover(call)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map of settings")]
struct Written {
    #[serde(default)]
    sources: ToolGlobs,
    #[serde(default)]
    resource_sources: UriGlobs,
    sinks: ToolGlobs,
    otherwise: Option<Otherwise>,
}

impl TryFrom<Written> for Settings {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        let Written { sources, resource_sources, sinks, otherwise } = written;
        if sources.written.is_empty() && resource_sources.written.is_empty() {
            return Err("there is no source; set `sources`, `resource_sources` or both");
        }
        let otherwise = otherwise.unwrap_or(Otherwise::RequireApproval);
        Ok(Self { sources, resource_sources, sinks, otherwise })
    }
}
