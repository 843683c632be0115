//! The HTTP client: hyper's connections, driven by the task that waits on them.
//!
//! A general client gives each connection a task of its own, and parses the URL for each request. That cost more
//! than judging a call.

mod dial;
mod pool;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::error::Error;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::time::timeout;
use url::{Origin, Position, Url};

pub use self::dial::crypto;
use self::dial::{Dialer, Trust};
use self::pool::Pool;
pub(crate) use self::pool::{Body, Departure, Outgoing};
use crate::event::Lost;

/// How long a small document may take.
const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) type Response = http::Response<Body>;

/// Reaches HTTP servers, through the proxy that the environment names unless they are on this machine.
#[derive(Default)]
pub struct Web {
    trust: Arc<Trust>,
    /// A pool lasts while an address or an idle connection needs it.
    pools: Mutex<HashMap<Origin, Weak<Pool>>>,
}

/// A URL, with all that its requests have in common worked out.
pub(crate) struct Address {
    pub(crate) url: Url,
    target: Uri,
    /// Sent unless a request has its own.
    headers: Vec<(HeaderName, HeaderValue)>,
    pool: Arc<Pool>,
}

impl Web {
    /// Trusts the system's roots, and those in `ca_file`.
    pub fn new(ca_file: Option<&Path>) -> Result<Arc<Self>, String> {
        let Some(path) = ca_file else { return Ok(Arc::default()) };
        let pem = std::fs::read(path).map_err(|error| format!("cannot read {path:?}: {error}"))?;
        let roots: Option<Vec<_>> = CertificateDer::pem_slice_iter(&pem).map(Result::ok).collect();
        let roots = roots.filter(|roots| !roots.is_empty());
        let roots = roots.ok_or_else(|| format!("{path:?} holds no certificate in PEM"))?;
        Ok(Arc::new(Self { trust: Arc::new(Trust::with(roots)), ..Self::default() }))
    }

    /// Fetches a small document. Redirects are not followed.
    pub async fn get(&self, url: &str, max_bytes: usize) -> Result<Vec<u8>, String> {
        with_timeout(async {
            let headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("*/*"))]);
            let response = self.once(Method::GET, url, headers, Outgoing::default()).await?;
            if !response.status().is_success() {
                return Err(format!("it answered HTTP {}", response.status()));
            }
            match Limited::new(response.into_body(), max_bytes).collect().await {
                Ok(body) => Ok(body.to_bytes().into()),
                Err(error) if error.is::<LengthLimitError>() => {
                    Err(format!("it is larger than {max_bytes} bytes"))
                }
                Err(error) => Err(describe(&*error)),
            }
        })
        .await
    }

    /// Posts JSON, and gives the status. Redirects are not followed.
    pub async fn post(
        &self,
        url: &str,
        headers: &[(&str, String)],
        body: String,
    ) -> Result<StatusCode, String> {
        let mut all = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        for (name, value) in headers {
            all.extend([header(name, value).ok_or_else(|| format!("the header {name} is not valid"))?]);
        }
        let body = Outgoing::new(Bytes::from(body), None);
        Ok(with_timeout(self.once(Method::POST, url, all, body)).await?.status())
    }

    async fn once(
        &self,
        method: Method,
        url: &str,
        headers: HeaderMap,
        body: Outgoing,
    ) -> Result<Response, String> {
        let address = self.address(Url::parse(url).map_err(|error| error.to_string())?);
        address.map_err(|lost| lost.cause)?.send(method, headers, body).await.map_err(|lost| lost.cause)
    }

    /// No error quotes the URL, for it may hold a key.
    pub(crate) fn address(&self, mut url: Url) -> Result<Arc<Address>, Lost> {
        let credentials = take_credentials(&mut url);
        let invalid = || Lost::unsent("its URL is no HTTP address");
        let host = &url[Position::BeforeHost..Position::AfterPort];
        let origin = format!("{}://{host}", url.scheme());
        let dialed = origin.parse().ok().filter(|_| matches!(url.scheme(), "http" | "https"));
        let pool = self.pool(&url, dialed.ok_or_else(invalid)?);

        let relay = pool.dialer.relay();
        let path = &url[Position::BeforePath..Position::AfterQuery];
        let target = if relay.is_some() { format!("{origin}{path}").parse() } else { path.parse() };
        let headers = [
            (HOST, host.parse().ok()),
            (USER_AGENT, Some(HeaderValue::from_static(concat!("callgate/", env!("CARGO_PKG_VERSION"))))),
            (AUTHORIZATION, credentials.and_then(|value| value.parse().ok())),
            (PROXY_AUTHORIZATION, relay.and_then(|proxy| proxy.basic_auth().cloned())),
        ];
        let headers = headers.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        Ok(Arc::new(Address { target: target.map_err(|_| invalid())?, url, headers, pool }))
    }

    fn pool(&self, url: &Url, origin: Uri) -> Arc<Pool> {
        let mut pools = self.pools.lock();
        pools.get(&url.origin()).and_then(Weak::upgrade).unwrap_or_else(|| {
            let pool = Pool::new(Dialer::new(url, origin, Arc::clone(&self.trust)));
            pools.retain(|_, pool| pool.strong_count() > 0);
            pools.insert(url.origin(), Arc::downgrade(&pool));
            pool
        })
    }
}

impl Address {
    /// Sends a request, once at most, and waits for the head of its response.
    pub(crate) async fn send(
        &self,
        method: Method,
        mut headers: HeaderMap,
        body: Outgoing,
    ) -> Result<Response, Lost> {
        for (name, value) in &self.headers {
            headers.entry(name).or_insert_with(|| value.clone());
        }
        let mut request = Request::new(body);
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
            (method, self.target.clone(), headers);
        self.pool.send(request).await
    }
}

pub(crate) fn header(name: &str, value: &str) -> Option<(HeaderName, HeaderValue)> {
    Some((name.parse().ok()?, value.parse().ok()?))
}

/// The innermost cause.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |&error| error.source()).last();
    innermost.unwrap_or(error).to_string()
}

/// Takes a user and password out of a URL, as the value of an `Authorization` header.
pub fn take_credentials(url: &mut Url) -> Option<String> {
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    (pair != ":").then(|| {
        _ = (url.set_username(""), url.set_password(None));
        format!("Basic {}", BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<u8>>()))
    })
}

async fn with_timeout<T>(work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    timeout(TIMEOUT, work).await.unwrap_or_else(|_| Err("it did not answer in time".into()))
}
