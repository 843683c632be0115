//! Masks keys and tokens in results, and stops them leaving in arguments.
//!
//! It works on JSON text and builds no tree, so depth does not matter and all else stays byte for byte.

mod context;
mod disguise;
mod find;
mod formats;
mod settings;
mod strings;

use callgate_sdk::{Call, Description, Grant, Outcome, Verdict, json};

use settings::InArguments;
pub use settings::Settings;

callgate_sdk::plugin!(evaluate, inspect = inspect, describe = describe);

/// Objects to a call that has a secret anywhere in its arguments.
pub fn evaluate(call: &Call, settings: &Settings) -> Verdict {
    if settings.in_arguments == InArguments::Allow {
        return Verdict::allow();
    }
    let json = call.arguments_json();
    let found = strings::of(&json)
        .filter(|string| !string.is_binary())
        .find_map(|string| disguise::secret_in(&string.text(), string.key, &settings.patterns));
    match found {
        // Reasons are logged, so not even the argument's name is quoted: it could be the secret.
        Some(kind) => {
            settings.otherwise.verdict(format!("the arguments hold a secret ({kind}); leave it out"))
        }
        None => Verdict::allow(),
    }
}

/// Masks every secret in a result or an error.
pub fn inspect(_call: &Call, outcome: &Outcome, settings: &Settings) -> Verdict {
    let json = outcome.json();
    let (mut masked, mut copied, mut count) = (String::new(), 0, 0_usize);
    // The client must echo `requestState` unchanged, and it is often a signed token.
    let is_echoed = |string: &strings::JsonString| string.depth == 1 && string.key == "requestState";
    for string in strings::of(json).filter(|string| !string.is_binary() && !is_echoed(string)) {
        let mut places = string.places();
        for secret in find::secrets(&string.text(), string.key, &settings.patterns) {
            count += 1;
            masked.push_str(&json[copied..places.in_json(secret.span.start)]);
            copied = places.in_json(secret.span.end);
            masked.push_str("[REDACTED:");
            masked.push_str(secret.kind);
            // Two masked keys of one object must still differ.
            if string.is_key {
                masked.push_str(&format!(":{count}"));
            }
            masked.push(']');
        }
    }
    if count == 0 {
        return Verdict::allow();
    }
    masked.push_str(&json[copied..]);
    if outcome.is_error() {
        // A verdict can only give a result, so the masked error becomes the text of a failed one.
        masked = json!({"content": [{"type": "text", "text": masked}], "isError": true}).to_string();
    }
    Verdict::allow().with_result_json(masked).with_meta(json!({"redacted": count}))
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
        .needs(Grant::RewriteResult)
        .settings_schema(schema)
}

#[cfg(test)]
mod tests;
