//! Internal to Callgate: talks to MCP clients, and decides nothing.
//!
//! A transport turns bytes into messages and hands them to a session. The session asks the gate about each
//! tool call, and passes the rest on to its servers.

mod http;
mod outlet;
mod servers;
mod session;
mod signals;
mod stdio;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use callgate_gate::Gate;
use callgate_upstream::Connector;

pub use http::{Authenticator, Listen, serve_http, serve_metrics};
pub use servers::{Endpoint, remote, target_of};
pub use signals::reload_on_hangup;
pub use stdio::{serve_pipes, serve_stdio};

/// What every session of one process shares.
pub struct Proxy {
    /// Decides the calls.
    pub gate: Arc<Gate>,
    /// Starts and reaches the servers.
    pub connector: Arc<Connector>,
    /// What clients are served.
    pub endpoint: Endpoint,
    /// What paths in the policy are relative to.
    pub policy_folder: PathBuf,
    /// How long open requests have to finish, once the proxy is asked to stop.
    pub drain: Duration,
}

/// Why the proxy could not serve.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    /// The server's program did not start.
    #[error("cannot start the server {0:?}: {1}")]
    Start(std::ffi::OsString, std::io::Error),
    /// The address is taken, or not this machine's.
    #[error("cannot listen on {0}: {1}")]
    Listen(std::net::SocketAddr, std::io::Error),
    /// The operating system refused something else.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
