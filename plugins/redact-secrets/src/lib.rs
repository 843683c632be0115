//! Masks keys and tokens in what servers send, and stops them leaving in arguments and URIs.
mod settings;

use std::borrow::Cow;
use std::cell::Cell;

use callgate_sdk::{Call, Description, Grant, Kind, Outcome, Verdict, json};
use secret_finder::mask::{self, Masked};
use secret_finder::{disguise, secrets, strings};
use settings::InArguments;
pub use settings::Settings;

callgate_sdk::plugin!(evaluate, inspect = inspect, describe = describe);

/// Objects to a secret or a mask in a resource's URI, or anywhere in the arguments of a tool or prompt.
pub fn evaluate(call: &Call, settings: &Settings) -> Verdict {
    let arguments = call.arguments_json();
    let (place, texts): (_, Vec<(Cow<'_, str>, &str)>) = match call.kind {
        Kind::Resource => ("the URI holds", vec![(call.name.as_str().into(), "")]),
        _ => {
            let readable = strings::of(&arguments).filter(|string| !string.is_binary());
            ("the arguments hold", readable.map(|string| (string.text(), string.name)).collect())
        }
    };
    let mut secret = None;
    for (text, name) in &texts {
        let seeks_secret = settings.in_arguments == InArguments::Deny && secret.is_none();
        match first_in(text, name, seeks_secret, settings) {
            // No approval lifts this: a person cannot see from the call which value it would destroy.
            Some(Found::Mask(kind)) => return Verdict::deny(format!("{place} {}", mask_reason(kind))),
            Some(Found::Secret(kind)) => secret = Some(kind),
            None => {}
        }
    }
    // Reasons are logged, so not even the argument's name is quoted: it could be the secret.
    secret.map_or_else(Verdict::allow, |kind| {
        settings.otherwise.verdict(format!("{place} a secret ({kind}); leave it out"))
    })
}

/// Masks every secret in a result, an error or a notification.
pub fn inspect(call: &Call, outcome: &Outcome, settings: &Settings) -> Verdict {
    let find = |text: &str, name: &str| secrets(text, name, &settings.patterns);
    let Some(Masked { mut text, count }) = mask::in_response(outcome.json(), &find) else {
        return Verdict::allow();
    };
    // For a tool, a verdict can only give a result, so the masked error becomes the text of a failed one. For a
    // resource or prompt, Callgate sends the masked error object back as an error.
    if outcome.is_error() && call.kind == Kind::Tool {
        text = json!({"content": [{"type": "text", "text": text}], "isError": true}).to_string();
    }
    Verdict::allow().with_result_json(text).with_meta(json!({"redacted": count}))
}

/// What a text should not hold, with its kind.
enum Found {
    Mask(&'static str),
    Secret(&'static str),
}

/// A mask in the text, or else a secret. Either may be encoded.
fn first_in(text: &str, name: &str, seeks_secret: bool, settings: &Settings) -> Option<Found> {
    let secret = Cell::new(None);
    let mask = disguise::search(text, &|layer| {
        if seeks_secret && secret.get().is_none() {
            let name = if layer == text { name } else { "" };
            secret.set(secrets(layer, name, &settings.patterns).first().map(|secret| secret.kind));
        }
        mask::masks(layer).next().filter(|_| settings.masks_in_arguments == InArguments::Deny)
    });
    mask.map(|mask| Found::Mask(mask.kind)).or(secret.get().map(Found::Secret))
}

fn mask_reason(kind: &str) -> String {
    format!(
        "a REDACTED mask ({kind}) that Callgate put in place of a secret. Sending it could overwrite the real \
         value; edit only the text around the mask, or ask the user to make the change"
    )
}

fn describe() -> Description {
    let schema = json!({
        "type": "object",
        "additionalProperties": false,
        "properties": {
            "in_arguments": {"enum": ["deny", "allow"]},
            "masks_in_arguments": {"enum": ["deny", "allow"]},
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
