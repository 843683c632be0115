//! Tells OAuth clients where to get a token.

use callgate_mcp::Json;
use callgate_policy::Policy;

/// The protected-resource metadata of RFC 9728, which tells a client where to get a JWT.
pub(in crate::http) fn metadata(policy: &Policy, resource: &str) -> Option<Json> {
    let issuer = Json::string(&policy.jwt()?.issuer);
    Some(Json::object([
        ("resource", Json::string(resource)),
        ("authorization_servers", Json::array([issuer])),
        ("bearer_methods_supported", Json::array([Json::string("header")])),
    ]))
}
