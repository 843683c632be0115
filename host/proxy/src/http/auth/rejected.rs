//! The error for a request whose caller cannot be identified.

use callgate_web::inbound::NO_TOKEN;
use http::{HeaderValue, StatusCode};

/// Why a request has no caller.
#[derive(Debug)]
pub(in crate::http) struct Rejected {
    /// 401, or 503 when the keys to check a JWT cannot be had.
    pub(in crate::http) status: StatusCode,
    /// Never holds any part of the token.
    pub(in crate::http) cause: String,
}

impl Rejected {
    pub(super) fn unauthorized(cause: impl Into<String>) -> Self {
        Self { status: StatusCode::UNAUTHORIZED, cause: cause.into() }
    }

    /// The `WWW-Authenticate` header, unless logging in again would not help.
    pub(in crate::http) fn challenge(&self, metadata_url: Option<&str>) -> Option<HeaderValue> {
        if self.status != StatusCode::UNAUTHORIZED {
            return None;
        }
        let mut challenge = String::from(r#"Bearer realm="callgate""#);
        // RFC 6750 gives no error code to a request that did not try.
        if self.cause != NO_TOKEN {
            challenge.push_str(r#", error="invalid_token""#);
        }
        // The URL may come from the request's Host, and must stay within its quotes.
        let is_quotable = |byte: u8| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\');
        if let Some(url) = metadata_url.filter(|url| url.bytes().all(is_quotable)) {
            challenge.push_str(&format!(r#", resource_metadata="{url}""#));
        }
        HeaderValue::try_from(challenge).ok()
    }
}
