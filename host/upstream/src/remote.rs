//! The settings of a server that is reached over HTTP.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName};
use percent_encoding::percent_decode_str;
use url::Url;

/// Where an HTTP server is, and which headers it is sent.
pub struct Remote {
    /// The URL, which is used exactly as it is.
    pub url: Url,
    /// The headers that are sent with every request.
    pub headers: HeaderMap,
    /// The headers that are copied from the client's request.
    pub forward: Vec<HeaderName>,
    /// Whether the server is known to speak HTTP+SSE. Otherwise that is found out by trying.
    pub sse: bool,
}

/// Removes the user and password from a URL, and returns them as the value of an `Authorization` header.
pub fn take_credentials(url: &mut Url) -> Option<String> {
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    (pair != ":").then(|| {
        _ = (url.set_username(""), url.set_password(None));
        format!("Basic {}", BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<u8>>()))
    })
}
