//! The settings of the HTTP listener.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use url::Url;

/// The address, certificates and limits of the HTTP listener.
pub struct Listen {
    /// The address to bind. Port 0 picks a free port.
    pub address: SocketAddr,
    /// A certificate chain and its key, in PEM.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// Names that a `Host` header may have.
    pub hosts: Vec<String>,
    /// Origins whose pages may call.
    pub origins: Vec<String>,
    /// The URL that clients use, if Callgate is behind a reverse proxy.
    pub public_url: Option<Url>,
    /// The most open sessions. One more gets a 503.
    pub max_sessions: usize,
    /// The most open connections. One more gets a 503.
    pub max_connections: usize,
    /// The most requests in flight. One more gets a 503.
    pub max_requests: usize,
    /// The most bytes of large bodies and answers, of which each caller's bodies get a share.
    pub max_buffered_bytes: usize,
    /// The connector's limit on child processes, of which each caller gets a share.
    pub max_children: usize,
    /// A session ends after this long with no request and no open stream.
    pub session_idle: Duration,
    /// Where replicas keep the sessions that may move between them.
    pub shared: Option<Arc<dyn callgate_store::Store>>,
    /// How long a request's headers may take, a body or a response may stall, and a connection may be idle.
    pub header_timeout: Duration,
}

impl Listen {
    pub(super) fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }
}
