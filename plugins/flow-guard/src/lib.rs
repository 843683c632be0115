//! Once a caller has read private data from a tool or resource, objects to the tools that send data out.
//!
//! The caller is marked when the source is called, not when it answers. So a sink that is called
//! meanwhile is caught, and so is data that comes back in an error or a progress message.

mod fold;
mod globs;
mod settings;
mod uri;

use callgate_sdk::{Call, Description, Grant, Kind, StatePer, Verdict, json};
use serde::{Deserialize, Serialize};

pub use settings::Settings;

/// The source's name is cut to this length, since the agent chooses it and the size of state is limited.
const MAX_NAME_CHARS: usize = 128;

/// The state: the first source that was called.
#[derive(Deserialize, Serialize)]
struct Mark {
    source: String,
}

callgate_sdk::plugin!(evaluate, describe_with_settings = describe);

/// Marks the caller of a source, and objects to a marked caller's sink.
pub fn evaluate(call: &Call, settings: &Settings) -> Verdict {
    let source = match call.state::<Mark>() {
        Ok(None) if settings.is_source(call) => {
            let source = call.name.chars().take(MAX_NAME_CHARS).collect();
            return Verdict::allow().with_state(Mark { source });
        }
        Ok(None) => return Verdict::allow(),
        Ok(Some(mark)) => format!("`{}`", mark.source),
        // State that cannot be read may have been a mark.
        Err(_) => "an earlier call".to_owned(),
    };
    if !settings.is_sink(call) {
        return Verdict::allow();
    }
    settings
        .otherwise
        .verdict(format!("this tool can send data out, and {source} may have read private data"))
}

fn describe(settings: Option<&Settings>) -> Description {
    let globs = json!({"type": "array", "items": {"type": "string"}, "minItems": 1});
    let schema = json!({
        "type": "object",
        "additionalProperties": false,
        "required": ["sinks"],
        "anyOf": [{"required": ["sources"]}, {"required": ["resource_sources"]}],
        "properties": {
            "sources": globs, "resource_sources": globs, "sinks": globs,
            "otherwise": {"enum": ["deny", "require_approval"]},
        },
    });
    let description = Description::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .needs(Grant::State)
        // A new session must not clear the mark of what its caller has read.
        .state_per(StatePer::Caller)
        .settings_schema(schema);
    let Some(Settings { sources, resource_sources, sinks, .. }) = settings else {
        return description.judges([Kind::Tool, Kind::Resource]);
    };
    // A source that the guard never sees would leave every sink open.
    let description = description.must_see_tools(&sources.written).must_see_tools(&sinks.written);
    if resource_sources.written.is_empty() {
        description.judges([Kind::Tool])
    } else {
        description.judges([Kind::Tool, Kind::Resource]).must_see_resources(&resource_sources.written)
    }
}

#[cfg(test)]
mod tests;
