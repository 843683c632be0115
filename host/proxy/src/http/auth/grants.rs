//! What a verified token is good for: its audiences and its scopes.

use callgate_mcp::{Json, Kind};

/// OpenID Connect's own scopes. They shape a sign-in, and most providers leave them out of an access token.
const SIGN_IN_SCOPES: [&str; 6] = ["openid", "profile", "email", "address", "phone", "offline_access"];

/// Whether the token's `aud` is or includes one of these.
pub(super) fn has_audience(claims: &Json, accepted: &[String]) -> bool {
    let is_accepted = |audience: &Json| accepted.iter().any(|own| audience.is_str(own));
    claims.get("aud").is_some_and(|audiences| match audiences.kind() {
        Kind::Array => audiences.elements().any(|audience| is_accepted(&audience)),
        _ => is_accepted(&audiences),
    })
}

/// Returns those of the required scopes that the token lacks.
pub(super) fn missing_scopes<'a>(claims: &Json, required: &'a [String]) -> Vec<&'a str> {
    if required.is_empty() {
        return Vec::new();
    }
    let [scope, scp] = ["scope", "scp"].map(|name| scopes_in(claims, name));
    let is_granted = |wanted: &str| {
        // Microsoft Entra ID is asked for `api://APP/NAME`, and writes only NAME. `.default` stands for whatever
        // the client may have.
        let short =
            wanted.split_once("://").and_then(|(_, rest)| rest.rsplit_once('/')).map(|(_, name)| name);
        SIGN_IN_SCOPES.contains(&wanted)
            || wanted.ends_with("/.default")
            || scope.iter().any(|granted| granted == wanted)
            || scp.iter().any(|granted| granted == wanted || Some(granted.as_str()) == short)
    };
    required.iter().map(String::as_str).filter(|wanted| !is_granted(wanted)).collect()
}

/// Reads a claim that is a list of scopes, or a string of them with spaces between.
fn scopes_in(claims: &Json, name: &str) -> Vec<String> {
    let Some(value) = claims.get(name) else { return Vec::new() };
    match value.as_str() {
        Some(text) => text.split_ascii_whitespace().map(String::from).collect(),
        None if value.kind() == Kind::Array => {
            value.elements().filter_map(|scope| scope.as_str().map(String::from)).collect()
        }
        None => Vec::new(),
    }
}
