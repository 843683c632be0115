//! Reads a provider's answer to a POST, in the forms that providers really use.

use http::Response;
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use crate::error::Error;
use crate::network::{failed_with, is_transient, text};

/// Returns the members of a successful answer. An error never repeats any of `secrets`.
pub(crate) fn read(url: &Url, response: &Response<Vec<u8>>, secrets: &[String]) -> Result<Value, Error> {
    let (status, body) = (response.status(), response.body());
    if is_transient(status) {
        return Err(failed_with(url, status));
    }
    // Some providers answer with a form, and the `Content-Type` is not always true.
    let answer: Value = serde_json::from_slice(body)
        .unwrap_or_else(|_| form_urlencoded::parse(body.trim_ascii()).into_owned().collect());
    // Some report an error with the status 200.
    match text(&answer, "error") {
        Some(code @ ("temporarily_unavailable" | "server_error")) => Err(Error::unavailable(url, code)),
        Some(code) => {
            let is_word = code.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
            let code = if is_word { code.to_owned() } else { masked(code, secrets) };
            let description = text(&answer, "error_description").map(|text| masked(text, secrets));
            Err(Error::refused(&code, description.as_deref()))
        }
        None if status.is_success() => Ok(answer),
        None => Err(Error::refused(&format!("HTTP {}", status.as_u16()), None)),
    }
}

fn masked(text: &str, secrets: &[String]) -> String {
    let secrets = secrets.iter().filter(|secret| !secret.is_empty());
    secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"))
}

/// Rewrites a token answer as RFC 6749 has it. A lifetime may come as a text, and scopes as a list or with commas.
pub(crate) fn standard_tokens(answer: &Value) -> Value {
    let lifetime = answer.get("expires_in").and_then(|it| it.as_f64().or_else(|| it.as_str()?.parse().ok()));
    let scopes = match answer.get("scope") {
        Some(Value::Array(scopes)) => scopes.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "),
        _ => text(answer, "scope").unwrap_or_default().replace(',', " "),
    };
    json!({
        "access_token": text(answer, "access_token"),
        "token_type": "bearer",
        "expires_in": lifetime.filter(|seconds| *seconds >= 1.0).map(|seconds| seconds as u64),
        "refresh_token": text(answer, "refresh_token"),
        "scope": Some(scopes).filter(|scopes| !scopes.is_empty()),
        "id_token": text(answer, "id_token"),
    })
}
