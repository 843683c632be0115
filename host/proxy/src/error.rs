//! The error that ends a proxy.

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
