//! Keeps the URLs in arguments and in web resources on allowed hosts and off private addresses.
//!
//! URL parsers disagree about where a host ends and what it means, and the guard does not know which one
//! the server uses. So it accepts only the plain spelling that they share, and refuses the rest.

mod metadata;
mod pattern;
mod private;
mod selection;
mod settings;
mod url;

use callgate_sdk::{Call, Description, Kind, Verdict, json};

use selection::Target;
pub use settings::Settings;
use url::Url;

callgate_sdk::plugin!(evaluate, describe = describe);

/// Judges an `http:` or `https:` resource, or every URL in the arguments of a tool or prompt.
pub fn evaluate(call: &Call, settings: &Settings) -> Verdict {
    let targets = match selection::targets(call, settings) {
        Ok(targets) => targets,
        Err(reason) => return settings.otherwise.verdict(reason),
    };
    let refused = |target| Some((target, check_target(target, settings).err()?));
    let refusals: Vec<(&Target, String)> = targets.iter().filter_map(refused).collect();
    // An approval covers the whole call, so a mild first objection must not hide a worse one.
    if let Some((target, refusal)) = refusals.iter().find(|(target, _)| metadata::is_named_in(&target.text)) {
        let reason = format!(
            "{} {refusal}: it leads to a cloud's metadata service, which hands out credentials",
            target.place
        );
        return settings.otherwise.verdict(reason).with_meta(json!({"dangerous": true}));
    }
    // Reasons are logged and URLs carry tokens, so a reason never quotes the URL.
    match refusals.first() {
        Some((target, refusal)) => settings.otherwise.verdict(format!("{} {refusal}", target.place)),
        None => Verdict::allow(),
    }
}

fn describe() -> Description {
    Description::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .judges([Kind::Tool, Kind::Resource, Kind::Prompt])
}

fn check_target(target: &Target, settings: &Settings) -> Result<(), String> {
    let text = target.text.trim_matches([' ', '\t', '\r', '\n']);
    if url::is_bare_host(text) {
        // The server chooses the scheme, and with it the default port.
        ["https", "http"].iter().try_for_each(|scheme| check_url(&format!("{scheme}://{text}"), settings))?;
    } else {
        check_url(text, settings)?;
    }
    // A server may take the text for a list of URLs.
    let mut others = text.split_whitespace().skip(1).filter(|word| selection::is_web_url(word));
    others.try_for_each(|other| check_url(other, settings))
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
