//! Denies refunds above a ceiling.

use callgate_sdk::{Call, Verdict};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    ceiling: u64,
}

fn evaluate(call: &Call, settings: &Settings) -> Verdict {
    match call.argument::<u64>("amount") {
        Ok(Some(amount)) if amount <= settings.ceiling => Verdict::allow(),
        _ => Verdict::deny(format!("`amount` must be a whole number from 0 to {}", settings.ceiling)),
    }
}

callgate_sdk::plugin!(evaluate);

#[cfg(test)]
mod tests;
