//! Keeps a call's URLs on allowed hosts and off private addresses.
//!
//! URL parsers disagree about where a host ends and what it means, and the guard does not know which one
//! the server uses. So it accepts only the plain spelling that they share, and refuses the rest.

mod pattern;
mod private;
mod settings;
mod url;

use callgate_sdk::{Call, Description, Verdict};

pub use settings::Settings;
use url::Url;

callgate_sdk::plugin!(evaluate, describe = describe);

/// Judges every URL in the call's URL arguments.
pub fn evaluate(call: &Call, settings: &Settings) -> Verdict {
    match check_call(call, settings) {
        Ok(()) => Verdict::allow(),
        Err(reason) => settings.otherwise.verdict(reason),
    }
}

fn describe() -> Description {
    Description::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")).about(env!("CARGO_PKG_DESCRIPTION"))
}

fn check_call(call: &Call, settings: &Settings) -> Result<(), String> {
    for name in &settings.arguments {
        let urls = call.strings(name)?;
        for (index, url) in urls.iter().enumerate() {
            // Reasons are logged and URLs carry tokens, so a reason never quotes the URL.
            check_url(url, settings).map_err(|refusal| match urls.len() {
                1 => format!("`{name}` {refusal}"),
                _ => format!("`{name}[{index}]` {refusal}"),
            })?;
        }
    }
    Ok(())
}

fn check_url(text: &str, settings: &Settings) -> Result<(), String> {
    let url = Url::parse(text)?;
    if !settings.schemes.contains(&url.scheme) {
        return Err(format!("has a scheme that is not allowed; use {}", settings.schemes_text()));
    }
    let matching: Vec<_> = settings.allow.iter().filter(|pattern| pattern.matches(&url)).collect();
    if private::is_private(&url.host) && matching.iter().all(|pattern| pattern.is_any_host()) {
        return Err("points to a private or special address".into());
    }
    if matching.is_empty() {
        return Err(format!("is not on an allowed host: {}", settings.allow_text()));
    }
    Ok(())
}

#[cfg(test)]
mod tests;
