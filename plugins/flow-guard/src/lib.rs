//! Once a caller has read private data from a tool or resource, objects to the tools that send data out.
//!
//! The caller is marked when the source is called, not when it answers. So a sink that is called
//! meanwhile is caught, and so is data that comes back in an error or a progress message.

mod fold;
mod globs;
mod mark;
mod settings;
mod uri;

use callgate_sdk::{Call, Description, Grant, Kind, StatePer, Verdict, json};

use mark::Mark;
pub use settings::Settings;

callgate_sdk::plugin!(evaluate, describe_with_settings = describe);

/// Marks the caller of a source, and objects to a marked caller's sink.
pub fn evaluate(call: &Call, settings: &Settings) -> Verdict {
    let mark = Mark::of(call);
    let verdict = match &mark {
        Some(mark) if settings.is_sink(call) => settings.otherwise.verdict(reason(mark)),
        _ => Verdict::allow(),
    };
    match mark {
        // A held call may yet be approved and run, so it counts as a read too.
        _ if settings.is_source(call) => {
            verdict.with_state(Mark::new(mark.as_ref().map_or(&call.name, |mark| &mark.source), call))
        }
        Some(mark) => verdict.with_state(mark),
        None if matches!(call.state::<Mark>(), Ok(Some(_))) => verdict.with_state(()),
        None => verdict,
    }
}

fn reason(mark: &Mark) -> String {
    let source = if mark.source.is_empty() { "an earlier call".into() } else { format!("`{}`", mark.source) };
    format!(
        "this tool can send data out, and {source} may have read private data; \
         a person can end this with `callgate marks clear`"
    )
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
