//! Keeps the URLs in arguments and in web resources on allowed hosts and off private addresses.
//!
//! URL parsers disagree about where a host ends and what it means, and the guard does not know which one
//! the server uses. So it accepts only the plain spelling that they share, and refuses the rest.

mod pattern;
mod private;
mod settings;
mod url;

use callgate_sdk::{Call, Description, Kind, Verdict};

pub use settings::Settings;
use url::Url;

callgate_sdk::plugin!(evaluate, describe = describe);

/// Judges an `http:` or `https:` resource, or every URL in the URL arguments of a tool or prompt.
pub fn evaluate(call: &Call, settings: &Settings) -> Verdict {
    let checked = match call.kind {
        Kind::Resource => check_resource(&call.name, settings),
        _ => check_arguments(call, settings),
    };
    match checked {
        Ok(()) => Verdict::allow(),
        Err(reason) => settings.otherwise.verdict(reason),
    }
}

fn describe() -> Description {
    Description::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .judges([Kind::Tool, Kind::Resource, Kind::Prompt])
}

/// A URI with any other scheme is a server's own name for something, and passes.
fn check_resource(uri: &str, settings: &Settings) -> Result<(), String> {
    // URL parsers drop some whitespace and control characters, so those must not hide the scheme.
    let visible = uri.chars().filter(|c| !c.is_whitespace() && !c.is_control());
    let start = visible.take("https:".len()).collect::<String>().to_ascii_lowercase();
    if !start.starts_with("http:") && start != "https:" {
        return Ok(());
    }
    check_url(uri, settings).map_err(|refusal| format!("the resource {refusal}"))
}

fn check_arguments(call: &Call, settings: &Settings) -> Result<(), String> {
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
