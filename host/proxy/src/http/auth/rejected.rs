//! The error for a request whose caller cannot be identified, or whose token is not enough.

use std::sync::Arc;

use callgate_policy::{Jwt, Policy};
use callgate_web::inbound::NO_TOKEN;
use http::{HeaderValue, StatusCode};

/// Why a request has no caller.
#[derive(Debug)]
pub(in crate::http) struct Rejected {
    /// 401; 403 when a JWT lacks a scope; or 503 when the keys to check a JWT cannot be had.
    pub(in crate::http) status: StatusCode,
    /// Never holds any part of the token.
    pub(in crate::http) cause: String,
    /// The issuer that the token was checked for.
    issuer: Option<Arc<Jwt>>,
}

impl Rejected {
    pub(super) fn unauthorized(cause: impl Into<String>) -> Self {
        Self { status: StatusCode::UNAUTHORIZED, cause: cause.into(), issuer: None }
    }

    pub(super) fn insufficient_scope(missing: &[&str]) -> Self {
        let cause = format!("the token lacks a scope; sign in again, and grant: {}", missing.join(" "));
        Self { status: StatusCode::FORBIDDEN, cause, issuer: None }
    }

    pub(super) fn unavailable(cause: &str) -> Self {
        Self { status: StatusCode::SERVICE_UNAVAILABLE, cause: cause.into(), issuer: None }
    }

    pub(super) fn by(self, issuer: &Arc<Jwt>) -> Self {
        Self { issuer: Some(Arc::clone(issuer)), ..self }
    }

    /// The `WWW-Authenticate` header, unless logging in again would not help.
    pub(in crate::http) fn challenge(&self, policy: &Policy, metadata_url: &str) -> Option<HeaderValue> {
        let mut challenge = String::from(r#"Bearer realm="callgate""#);
        match self.status {
            // RFC 6750 gives no error code to a request that did not try.
            StatusCode::UNAUTHORIZED if self.cause == NO_TOKEN => {}
            StatusCode::UNAUTHORIZED => challenge.push_str(r#", error="invalid_token""#),
            StatusCode::FORBIDDEN => challenge.push_str(r#", error="insufficient_scope""#),
            _ => return None,
        }
        // A client with no token signs in at the first issuer, which may refuse the scopes of the others.
        if let Some(issuer) = self.issuer.as_deref().or(policy.issuers().first()) {
            if !issuer.scopes.is_empty() {
                challenge.push_str(&format!(r#", scope="{}""#, issuer.scopes.join(" ")));
            }
            // The URL may come from the request's Host, and must stay within its quotes.
            if metadata_url.bytes().all(|byte| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\')) {
                challenge.push_str(&format!(r#", resource_metadata="{metadata_url}""#));
            }
        }
        HeaderValue::try_from(challenge).ok()
    }
}
