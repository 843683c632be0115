//! Tells OAuth clients where to get a token.

use callgate_mcp::Json;
use callgate_policy::Policy;

/// The protected-resource metadata of RFC 9728, which tells a client where to get a JWT, and with which scopes.
pub(in crate::http) fn metadata(policy: &Policy, resource: &str) -> Option<Json> {
    let issuers = Some(policy.issuers()).filter(|issuers| !issuers.is_empty())?;
    let metadata = Json::object([
        ("resource", Json::string(resource)),
        ("authorization_servers", Json::array(issuers.iter().map(|jwt| Json::string(&jwt.issuer)))),
        ("bearer_methods_supported", Json::array([Json::string("header")])),
    ]);
    let mut scopes = Vec::new();
    for scope in issuers.iter().flat_map(|jwt| &jwt.scopes).map(|scope| Json::string(scope)) {
        if !scopes.contains(&scope) {
            scopes.push(scope);
        }
    }
    Some(if scopes.is_empty() { metadata } else { metadata.with("scopes_supported", Json::array(scopes)) })
}
