//! Decides where a sign-in's requests may go, and makes them. Most of their URLs come from the server.

use std::time::Duration;

use callgate_policy::is_loopback;
use callgate_web::{Client, Reach};
use http::header::{ACCEPT, LOCATION};
use http::{HeaderValue, Request, Response, StatusCode};
use serde_json::Value;
use url::{Origin, Url};

use crate::error::{Error, origin, quoted};

const MAX_BYTES: usize = 256 << 10;
const MAX_REDIRECTS: usize = 3;
const METADATA_TIMEOUT: Duration = Duration::from_secs(10);
/// Long, because giving up on a slow answer may lose the refresh token that is in it.
pub(crate) const POST_TIMEOUT: Duration = Duration::from_secs(30);

/// An HTTP client that reaches only the places that one server's sign-in may lead to.
#[derive(Clone)]
pub(crate) struct Network {
    web: Client,
    /// The origins that the user wrote down, which may be at any address.
    named: Vec<Origin>,
    allows_private: bool,
    allows_loopback: bool,
}

impl Network {
    /// A server on this machine may point anywhere. Any other may point only at itself and at public addresses.
    pub(crate) fn for_server(web: &Client, server: &Url) -> Self {
        let is_local = is_loopback(server);
        let named = vec![server.origin()];
        Self { web: web.clone(), named, allows_private: is_local, allows_loopback: is_local }
    }

    /// For the gateway's own identity provider, whose endpoints may be anywhere on the company's network.
    pub(crate) fn for_issuer(web: &Client, issuer: &str) -> Result<Self, Error> {
        Ok(Self { allows_private: true, ..Self::for_server(web, &parse_url(issuer)?) })
    }

    /// Also allows the origin of an issuer that the user named.
    pub(crate) fn with_issuer(mut self, issuer: Option<&str>) -> Self {
        self.named.extend(issuer.and_then(|issuer| Url::parse(issuer).ok()).map(|url| url.origin()));
        self
    }

    /// Judges a URL by its text. The result says which addresses its name may resolve to.
    pub(crate) fn check(&self, url: &Url) -> Result<Reach, Error> {
        require_tls(url)?;
        if self.named.contains(&url.origin()) {
            return Ok(Reach::Any);
        }
        let reach = if self.allows_private { Reach::Any } else { Reach::Public };
        if (is_loopback(url) && !self.allows_loopback) || !reach.admits_host(url) {
            return Err(Error::PrivateAddress(origin(url)));
        }
        Ok(reach)
    }

    /// Returns the JSON object at a URL, or `None` if there is none. Each redirect is judged like the first URL.
    pub(crate) async fn document(&self, url: &Url) -> Result<Option<Value>, Error> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = Request::new(Vec::new());
            request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json"));
            let response = self.send(&url, request, METADATA_TIMEOUT).await?;
            let location = response.headers().get(LOCATION).and_then(|to| url.join(to.to_str().ok()?).ok());
            match (response.status(), location) {
                (status, Some(next)) if status.is_redirection() => url = next,
                (status, _) if is_transient(status) => return Err(failed_with(&url, status)),
                (status, _) if status.is_success() => {
                    return Ok(serde_json::from_slice(response.body()).ok().filter(Value::is_object));
                }
                _ => break,
            }
        }
        Ok(None)
    }

    /// Follows no redirect, since the request may hold a secret.
    pub(crate) async fn post(
        &self,
        url: &Url,
        request: Request<Vec<u8>>,
    ) -> Result<Response<Vec<u8>>, Error> {
        self.send(url, request, POST_TIMEOUT).await
    }

    async fn send(
        &self,
        url: &Url,
        request: Request<Vec<u8>>,
        timeout: Duration,
    ) -> Result<Response<Vec<u8>>, Error> {
        let reach = self.check(url)?;
        self.web.exchange(url, request, reach, timeout, MAX_BYTES).await.map_err(|error| match error {
            callgate_web::Error::PrivateAddress => Error::PrivateAddress(origin(url)),
            error => Error::unavailable(url, error),
        })
    }
}

pub(crate) fn require_tls(url: &Url) -> Result<(), Error> {
    match url.scheme() {
        "https" => Ok(()),
        "http" if is_loopback(url) => Ok(()),
        _ => Err(Error::Insecure(origin(url))),
    }
}

pub(crate) fn parse_url(text: &str) -> Result<Url, Error> {
    Url::parse(text)
        .map_err(|_| Error::Invalid(format!("the sign-in names `{}`, which is no URL", quoted(text))))
}

/// Whether the same request may succeed later.
pub(crate) fn is_transient(status: StatusCode) -> bool {
    let is_busy = matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT);
    is_busy || (status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED)
}

pub(crate) fn failed_with(url: &Url, status: StatusCode) -> Error {
    Error::unavailable(url, callgate_web::Error::Status(status))
}

/// Returns a member of a JSON object, if it is a text that is not empty.
pub(crate) fn text<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object.get(name)?.as_str().filter(|text| !text.is_empty())
}

/// Returns the texts in a list that is a member of a JSON object.
pub(crate) fn texts(object: &Value, name: &str) -> Vec<String> {
    let items = object.get(name).and_then(Value::as_array).into_iter().flatten();
    items.filter_map(Value::as_str).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only judges the text: nothing is resolved or sent.
    fn check(network: &Network, url: &str) -> Result<Reach, Error> {
        network.check(&url.parse().unwrap())
    }

    fn network(server: &str) -> Network {
        Network::for_server(&Client::default(), &server.parse().unwrap())
    }

    #[test]
    fn a_remote_server_may_point_only_at_itself_and_at_public_addresses() {
        let remote = network("https://mcp.example.com/mcp");
        assert_eq!(check(&remote, "https://mcp.example.com/token"), Ok(Reach::Any));
        assert_eq!(check(&remote, "https://mcp.example.com:8443/token"), Ok(Reach::Public));
        assert_eq!(check(&remote, "https://id.example.com/token"), Ok(Reach::Public));
        for url in
            ["http://localhost:1", "http://127.1", "https://0x7f000001", "https://[::1]", "https://10.0.0.1"]
        {
            assert!(matches!(check(&remote, url), Err(Error::PrivateAddress(_))), "{url}");
        }
    }

    #[test]
    fn an_issuer_that_the_user_named_may_be_private() {
        let remote = network("https://mcp.example.com/mcp").with_issuer(Some("https://10.0.0.1/realm"));
        assert_eq!(check(&remote, "https://10.0.0.1/token"), Ok(Reach::Any));
        assert!(matches!(check(&remote, "https://10.0.0.2/token"), Err(Error::PrivateAddress(_))));
    }

    #[test]
    fn plain_http_is_only_for_loopback() {
        let local = network("http://127.0.0.1:1/mcp");
        assert_eq!(check(&local, "http://localhost:2/token"), Ok(Reach::Any));
        for url in ["http://id.example.com/token", "javascript:void(0)", "file:///token"] {
            assert!(matches!(check(&local, url), Err(Error::Insecure(_))), "{url}");
        }
        let plain = "http://mcp.example.com/mcp";
        assert!(matches!(check(&network(plain), plain), Err(Error::Insecure(_))));
    }
}
