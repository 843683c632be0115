//! What the file says about each server. Reaching them happens elsewhere.

use std::path::PathBuf;

use url::{Host, Url};

use crate::secret::Secret;

/// One entry of `servers`. A running server can be kept when its old and new entries are equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServerSpec {
    /// Unique in the file. It has no `__` in it, and no `_` at either end.
    pub alias: String,
    /// How to reach it.
    pub address: Address,
}

/// How to reach a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// A child process, on stdio.
    Command {
        /// The program.
        command: String,
        /// Its arguments.
        args: Vec<String>,
        /// Its own variables.
        env: Vec<(String, Secret)>,
        /// Its folder as written, so relative to the policy file.
        cwd: Option<PathBuf>,
    },
    /// An HTTP server.
    Url {
        /// An `http` or `https` URL, which may have credentials in it.
        url: Secret,
        /// Sent with every request.
        headers: Vec<(String, Secret)>,
        /// The names of the client's headers to pass on, in the case that they were written in.
        forward_headers: Vec<String>,
        /// Whether the server is known to speak HTTP+SSE.
        sse: bool,
    },
}

/// Whether a URL names this machine. Such a URL needs no TLS, and is never reached through a proxy.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    }
}
