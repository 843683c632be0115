//! Keeps the paths in arguments and in `file:` resources inside roots, and off secrets and files that run code.
//!
//! This crate finds a call's paths and tells what the tool does with each. `path-rules` judges them.

mod key;
mod mentions;
mod patch;
mod resource;
mod search;
mod settings;
mod syntax;
mod tool;

use callgate_sdk::{Call, Description, Kind, Verdict, json};
use path_rules::Files;

use mentions::{Mention, Mentions};
pub use settings::Settings;

callgate_sdk::plugin!(evaluate, describe = describe);

/// Judges a resource that names a file, or every path in the arguments of a tool or prompt.
pub fn evaluate(call: &Call, settings: &Settings) -> Verdict {
    judge(call, settings, call)
}

fn judge(call: &Call, settings: &Settings, files: &impl Files) -> Verdict {
    let Mentions { paths, malformed } = match Mentions::of(call, settings) {
        Ok(mentions) => mentions,
        // A path that was not seen may be a protected one, so no person is asked.
        Err(reason) => return Verdict::deny(reason),
    };
    let requests: Vec<_> = paths.iter().map(Mention::request).collect();
    let results = settings.rules.judge(&requests, files);
    let refusals = paths.iter().zip(results).filter_map(|(mention, result)| Some((mention, result.err()?)));
    // Reasons are logged while arguments may be hashed, so a reason never quotes the path.
    match (refusals.min_by_key(|(_, refusal)| refusal.rank()), malformed) {
        (Some((mention, refusal)), _) if refusal.is_protected() => {
            Verdict::deny(format!("{} {refusal}", mention.subject))
        }
        (Some((mention, refusal)), _) => settings.otherwise.verdict(format!("{} {refusal}", mention.subject)),
        (None, Some(reason)) => settings.otherwise.verdict(reason),
        (None, None) => Verdict::allow(),
    }
}

fn describe() -> Description {
    let mut properties = path_rules::settings_schema();
    properties["arguments"] = json!({"type": "array", "items": {"type": "string"}});
    properties["otherwise"] = json!({"enum": ["deny", "require_approval"]});
    Description::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .judges([Kind::Tool, Kind::Resource, Kind::Prompt])
        .settings_schema(json!({"type": "object", "additionalProperties": false, "properties": properties}))
}

#[cfg(test)]
mod tests;
