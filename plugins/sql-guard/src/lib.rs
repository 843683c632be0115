//! Keeps a call's SQL to read-only statements on allowed tables.
//!
//! The parser is not the database's own. So `text` and `tokens` first refuse what the two could read
//! differently, and only then does `tree` judge what the parser saw. Each refusal completes a sentence that
//! starts with the argument's name.

mod credentials;
mod danger;
mod dialect;
mod functions;
mod introspection;
mod names;
mod quoting;
mod script;
mod selection;
mod settings;
mod text;
mod tokens;
mod tree;

use callgate_sdk::{Call, Description, Verdict, json};

pub use settings::Settings;

const TOO_DEEP: &str = "is nested too deeply";

callgate_sdk::plugin!(evaluate, describe = describe);

/// Judges every statement in the call's SQL arguments.
pub fn evaluate(call: &Call, settings: &Settings) -> Verdict {
    let scripts = match selection::scripts(call, settings) {
        Ok(scripts) => scripts,
        Err(reason) => return settings.otherwise.verdict(reason),
    };
    let mut refusals =
        scripts.iter().filter_map(|(place, sql)| Some((place, sql, script::check(sql, settings).err()?)));
    let Some(first) = refusals.next() else { return Verdict::allow() };
    let reason = format!("`{}` {}", first.0, first.2);
    // An approval covers the whole call, so a mild first objection must not hide a worse one.
    for (place, sql, refusal) in [first].into_iter().chain(refusals) {
        if let Some(effect) = danger::of(sql, settings.dialect) {
            let reason = format!("`{place}` would {effect}. It {refusal}");
            return settings.otherwise.verdict(reason).with_meta(json!({"dangerous": true}));
        }
    }
    settings.otherwise.verdict(reason)
}

fn describe() -> Description {
    Description::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")).about(env!("CARGO_PKG_DESCRIPTION"))
}

#[cfg(test)]
mod tests;
