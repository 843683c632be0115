//! Masks keys and tokens in what servers send, and stops them leaving in arguments and URIs.
//!
//! It works on JSON text and builds no tree, so depth does not matter and all else stays byte for byte.

mod context;
mod disguise;
mod find;
mod formats;
mod gap;
mod mask;
mod settings;
mod strings;

use callgate_sdk::{Call, Description, Grant, Kind, Outcome, Verdict, json};

use mask::Masked;
use settings::InArguments;
pub use settings::Settings;

callgate_sdk::plugin!(evaluate, inspect = inspect, describe = describe);

/// Objects to a secret in a resource's URI, or anywhere in the arguments of a tool or prompt.
pub fn evaluate(call: &Call, settings: &Settings) -> Verdict {
    if settings.in_arguments == InArguments::Allow {
        return Verdict::allow();
    }
    let (place, found) = match call.kind {
        Kind::Resource => ("the URI holds", disguise::secret_in(&call.name, "", &settings.patterns)),
        _ => ("the arguments hold", secret_in_arguments(&call.arguments_json(), settings)),
    };
    match found {
        // Reasons are logged, so not even the argument's name is quoted: it could be the secret.
        Some(kind) => settings.otherwise.verdict(format!("{place} a secret ({kind}); leave it out")),
        None => Verdict::allow(),
    }
}

/// Masks every secret in a result, an error or a notification.
pub fn inspect(call: &Call, outcome: &Outcome, settings: &Settings) -> Verdict {
    let Some(Masked { mut text, count }) = mask::in_json(outcome.json(), &settings.patterns) else {
        return Verdict::allow();
    };
    // For a tool, a verdict can only give a result, so the masked error becomes the text of a failed one. For a
    // resource or prompt, Callgate sends the masked error object back as an error.
    if outcome.is_error() && call.kind == Kind::Tool {
        text = json!({"content": [{"type": "text", "text": text}], "isError": true}).to_string();
    }
    Verdict::allow().with_result_json(text).with_meta(json!({"redacted": count}))
}

fn secret_in_arguments(json: &str, settings: &Settings) -> Option<&'static str> {
    strings::of(json)
        .filter(|string| !string.is_binary())
        .find_map(|string| disguise::secret_in(&string.text(), string.key, &settings.patterns))
}

fn describe() -> Description {
    let schema = json!({
        "type": "object",
        "additionalProperties": false,
        "properties": {
            "in_arguments": {"enum": ["deny", "allow"]},
            "patterns": {"type": "array", "items": {"type": "string"}},
            "otherwise": {"enum": ["deny", "require_approval"]},
        },
    });
    Description::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .judges([Kind::Tool, Kind::Resource, Kind::Prompt, Kind::Notification])
        .needs(Grant::RewriteResult)
        .settings_schema(schema)
}

#[cfg(test)]
mod tests;
