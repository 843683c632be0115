//! Clients over HTTP: the listener and its connections.

mod admission;
mod auth;
mod body;
mod headers;
mod metrics;
mod origin;
mod post;
mod reply;
mod routes;
mod sessions;
mod shared;
mod stream;
mod streams;
mod tls;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use url::Url;

use self::admission::{Admission, WriteTimeout};
pub use self::auth::Authenticator;
pub(crate) use self::headers::header_values;
pub use self::metrics::serve_metrics;
use self::origin::AllowList;
use self::sessions::Sessions;
use crate::signals::Stop;
use crate::{Proxy, ServeError};

const MAX_HEADER_BYTES: usize = 64 << 10;
/// How long the last responses have to be written, and the servers to stop.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
/// How many connections past the limit are told so at once. The rest are just closed.
const MAX_REFUSED_CONNECTIONS: usize = 256;

/// How to listen.
pub struct Listen {
    /// Port 0 picks one.
    pub address: SocketAddr,
    /// A certificate chain and its key, in PEM.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// Names that a `Host` header may have.
    pub hosts: Vec<String>,
    /// Origins whose pages may call.
    pub origins: Vec<String>,
    /// Where clients reach the proxy, if that is behind another.
    pub public_url: Option<Url>,
    /// Past this many, a new session gets 503.
    pub max_sessions: usize,
    /// Past this many, a new connection gets 503.
    pub max_connections: usize,
    /// Past this many in flight, a new request gets 503.
    pub max_requests: usize,
    /// Past this many bytes of large bodies, being read or in flight, another gets 503.
    pub max_buffered_bytes: usize,
    /// The connector's limit, of which each caller gets a share.
    pub max_children: usize,
    /// A session ends after this long with no request and no open stream.
    pub session_idle: Duration,
    /// Where replicas keep the sessions that may move between them.
    pub shared: Option<Arc<dyn callgate_store::Store>>,
    /// How long a request's headers may take, a body or a response may stall, and a connection may be idle.
    pub header_timeout: Duration,
}

/// What all connections share.
struct HttpServer {
    proxy: Arc<Proxy>,
    listen: Listen,
    origins: AllowList,
    authenticator: Authenticator,
    admission: Admission,
    sessions: Sessions,
    stop: Stop,
    /// Cancelled when the drain is over.
    closing: CancellationToken,
}

/// Serves HTTP clients until a signal says to stop. `listening` is given the URL.
pub async fn serve_http(
    proxy: Arc<Proxy>,
    listen: Listen,
    listening: impl FnOnce(&str),
) -> Result<(), ServeError> {
    // The usual soft limit of 1,024 would be reached by 500 sessions.
    callgate_os::process::allow_many_descriptors();
    let tls = listen.tls.as_ref().map(|(chain, key)| tls::acceptor(chain, key)).transpose()?;
    let listener =
        TcpListener::bind(listen.address).await.map_err(|error| ServeError::Listen(listen.address, error))?;
    let server = Arc::new(HttpServer {
        origins: AllowList::new(
            listen.address.ip(),
            listen.hosts.clone(),
            listen.origins.clone(),
            listen.public_url.as_ref(),
        ),
        authenticator: Authenticator::new(Arc::clone(&proxy.connector.web), proxy.policy_folder.clone()),
        sessions: Sessions::default(),
        admission: Admission::new(&listen),
        stop: Stop::on_signals()?,
        closing: CancellationToken::new(),
        proxy,
        listen,
    });
    listening(&format!("{}://{}/mcp", server.scheme(), listener.local_addr()?));

    let connections = TaskTracker::new();
    let accepting = tokio::spawn(Arc::clone(&server).accept(listener, tls, connections.clone()));
    server.stop.soon.run_until_cancelled(server.reap()).await;

    tracing::info!("draining: open requests have {} s to finish", server.proxy.drain.as_secs());
    server.stop.now.run_until_cancelled(timeout(server.proxy.drain, server.sessions.drain())).await;
    accepting.abort();
    server.sessions.end_where(|_| true).await;
    server.closing.cancel();
    connections.close();
    _ = timeout(SHUTDOWN_TIMEOUT, async {
        tokio::join!(connections.wait(), server.proxy.connector.all_stopped())
    })
    .await;
    Ok(())
}

impl HttpServer {
    fn scheme(&self) -> &'static str {
        if self.listen.tls.is_some() { "https" } else { "http" }
    }

    async fn accept(
        self: Arc<Self>,
        listener: TcpListener,
        tls: Option<TlsAcceptor>,
        connections: TaskTracker,
    ) {
        let permits = Arc::new(Semaphore::new(self.listen.max_connections));
        let refusal_permits = Arc::new(Semaphore::new(MAX_REFUSED_CONNECTIONS));
        loop {
            let socket = match listener.accept().await {
                Ok((socket, _)) => socket,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let admitted = Arc::clone(&permits).try_acquire_owned();
            let full = admitted.is_err();
            let Ok(permit) = admitted.or_else(|_| Arc::clone(&refusal_permits).try_acquire_owned()) else {
                continue;
            };
            let (server, tls) = (Arc::clone(&self), tls.clone());
            connections.spawn(async move {
                server.connect(socket, tls, full).await;
                drop(permit);
            });
        }
    }

    async fn connect(self: Arc<Self>, socket: TcpStream, tls: Option<TlsAcceptor>, full: bool) {
        _ = socket.set_nodelay(true);
        let socket = WriteTimeout::new(socket, self.listen.header_timeout);
        let Some(tls) = tls else { return self.serve_http1(socket, full).await };
        let secured = async {
            if let Ok(Ok(socket)) = timeout(self.listen.header_timeout, tls.accept(socket)).await {
                self.serve_http1(socket, full).await;
            }
        };
        Box::pin(secured).await;
    }

    async fn serve_http1(self: Arc<Self>, socket: impl AsyncRead + AsyncWrite + Unpin, full: bool) {
        let service = service_fn(|request| {
            let server = Arc::clone(&self);
            Box::pin(async move {
                Ok::<_, Infallible>(if full {
                    server.too_many_connections()
                } else {
                    server.respond(request).await
                })
            })
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.listen.header_timeout)
            .max_buf_size(MAX_HEADER_BYTES)
            .keep_alive(!full)
            .serve_connection(TokioIo::new(socket), service);
        let mut connection = std::pin::pin!(connection);
        if self.closing.child_token().run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            _ = connection.await;
        }
    }
}
