//! Once a caller has used a tool that reads private data, objects to the tools that send data out.
//!
//! The caller is marked when the source is called, not when it answers. So a sink that is called
//! meanwhile is caught, and so is data that comes back in an error or a progress message.

mod globs;

use callgate_sdk::{Call, Description, Grant, Otherwise, Verdict, json};
use serde::{Deserialize, Serialize};

use globs::Globs;

/// The agent chooses the tool's name, and state is capped.
const MAX_NAME_CHARS: usize = 128;

/// The guard's settings, as docs/guards/flow-guard.md describes them.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map of settings")]
pub struct Settings {
    sources: Globs,
    sinks: Globs,
    otherwise: Option<Otherwise>,
}

/// The state: the first source that was called.
#[derive(Deserialize, Serialize)]
struct Mark {
    source: String,
}

callgate_sdk::plugin!(evaluate, describe = describe);

/// Marks the caller of a source, and objects to a marked caller's sink.
pub fn evaluate(call: &Call, settings: &Settings) -> Verdict {
    let source = match call.state::<Mark>() {
        Ok(None) if settings.sources.cover(call) => {
            let source = call.tool.chars().take(MAX_NAME_CHARS).collect();
            return Verdict::allow().with_state(Mark { source });
        }
        Ok(None) => return Verdict::allow(),
        Ok(Some(mark)) => format!("`{}`", mark.source),
        // State that cannot be read may have been a mark.
        Err(_) => "an earlier call".to_owned(),
    };
    if !settings.sinks.cover(call) {
        return Verdict::allow();
    }
    let otherwise = settings.otherwise.unwrap_or(Otherwise::RequireApproval);
    otherwise.verdict(format!("this tool can send data out, and {source} may have read private data"))
}

fn describe() -> Description {
    let globs = json!({"type": "array", "items": {"type": "string"}, "minItems": 1});
    let schema = json!({
        "type": "object",
        "additionalProperties": false,
        "required": ["sources", "sinks"],
        "properties": {"sources": globs, "sinks": globs, "otherwise": {"enum": ["deny", "require_approval"]}},
    });
    Description::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .needs(Grant::State)
        .settings_schema(schema)
}

#[cfg(test)]
mod tests;
