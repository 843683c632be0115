//! The HTTP clients, with their pools of connections.

use std::error::Error;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::{Certificate, Client, redirect};
use url::{Host, Url};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
const GET_PATIENCE: Duration = Duration::from_secs(10);
/// Shorter than the five seconds after which Node and uvicorn close an idle connection: a request that
/// crosses such a close may have run, and so cannot be sent again.
const POOL_IDLE: Duration = Duration::from_secs(4);

/// Reaches HTTP servers, through the proxy that the environment names unless they are on this machine.
#[derive(Default)]
pub struct Web {
    extra_roots: Vec<Certificate>,
    /// By whether it is for loopback, and for TLS. Each is made when first needed, since roots are slow to load.
    clients: [[OnceLock<Result<Client, String>>; 2]; 2],
}

impl Web {
    /// Trusts the system's roots, and those in `ca_file`.
    pub fn new(ca_file: Option<&Path>) -> Result<Arc<Self>, String> {
        let Some(path) = ca_file else { return Ok(Arc::default()) };
        let pem = std::fs::read(path).map_err(|error| format!("cannot read {path:?}: {error}"))?;
        let roots = Certificate::from_pem_bundle(&pem).ok().filter(|roots| !roots.is_empty());
        let extra_roots = roots.ok_or_else(|| format!("{path:?} holds no certificate in PEM"))?;
        Ok(Arc::new(Self { extra_roots, ..Self::default() }))
    }

    /// Fetches a small document. Redirects are not followed.
    pub async fn get(&self, url: &str, max_bytes: usize) -> Result<Vec<u8>, String> {
        let url = Url::parse(url).map_err(|error| error.to_string())?;
        let mut response =
            self.client(&url)?.get(url).timeout(GET_PATIENCE).send().await.map_err(describe)?;
        if !response.status().is_success() {
            return Err(format!("it answered HTTP {}", response.status()));
        }
        let mut body = Vec::new();
        while let Some(piece) = response.chunk().await.map_err(describe)? {
            body.extend(&piece);
            if body.len() > max_bytes {
                return Err(format!("it is larger than {max_bytes} bytes"));
            }
        }
        Ok(body)
    }

    /// Posts JSON, and gives the status. Redirects are not followed.
    pub async fn post(
        &self,
        url: &str,
        headers: &[(&str, String)],
        body: String,
    ) -> Result<http::StatusCode, String> {
        let url = Url::parse(url).map_err(|error| error.to_string())?;
        let request = self
            .client(&url)?
            .post(url)
            .timeout(GET_PATIENCE)
            .header("content-type", "application/json")
            .body(body);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        Ok(request.send().await.map_err(describe)?.status())
    }

    pub(super) fn client(&self, url: &Url) -> Result<&Client, String> {
        let (local, tls) = (is_loopback(url), url.scheme() == "https");
        let [plain, secure] = if local { &self.clients[0] } else { &self.clients[1] };
        let client = if tls { secure } else { plain }.get_or_init(|| {
            _ = crypto().install_default();
            let builder = Client::builder()
                .user_agent(concat!("callgate/", env!("CARGO_PKG_VERSION")))
                .redirect(redirect::Policy::none())
                .retry(reqwest::retry::never())
                .connect_timeout(CONNECT_PATIENCE)
                .pool_idle_timeout(POOL_IDLE);
            let roots = self.extra_roots.clone();
            let builder = if tls { builder.tls_certs_merge(roots) } else { builder.tls_certs_only(roots) };
            if local { builder.no_proxy() } else { builder }.build().map_err(describe)
        });
        client.as_ref().map_err(Clone::clone)
    }
}

/// The ciphers for TLS, on both sides.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but is small and quick to build")]
pub fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    }
}

/// The innermost cause. The URL is left out, for it may hold a key.
pub(super) fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    std::iter::successors(Some(&error as &dyn Error), |&error| error.source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}
