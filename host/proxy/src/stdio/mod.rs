//! A client on standard input and output. The process is its session.

mod handles;

use std::io;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use callgate_gate::{Caller, Gate};
use callgate_mcp::{Bounds, Incoming, Json};
use callgate_upstream::{Child, CommandLine, LineReader, LineWriter};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Mutex, mpsc};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::outlet::{Outlet, Sending};
use crate::session::Session;
use crate::signals;

/// How long open requests have to be answered, once the client has closed its end.
const DRAIN: Duration = Duration::from_secs(5);
/// How long the last answers and errors may take, once the server is gone.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Why the proxy could not serve.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    /// The server's program did not start.
    #[error("cannot start the server {0:?}: {1}")]
    Start(std::ffi::OsString, io::Error),
    /// The operating system refused something else.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Serves the client on standard input and output until it or the server leaves, and gives the server's status.
pub async fn serve_stdio(
    gate: Arc<Gate>,
    server: &CommandLine,
    bounds: Bounds,
) -> Result<ExitStatus, ServeError> {
    let (stop, requested) = (CancellationToken::new(), signals::stop_requested()?);
    let stopping = stop.clone().drop_guard();
    tokio::spawn(async move {
        tokio::select! {
            () = requested => {}
            () = signals::launcher_gone() => {}
        }
        drop(stopping);
    });
    serve(gate, server, bounds, handles::input(), handles::output(), stop).await
}

/// As [`serve_stdio`], for a client on any pair of pipes.
pub async fn serve_pipes(
    gate: Arc<Gate>,
    server: &CommandLine,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> Result<ExitStatus, ServeError> {
    serve(gate, server, Bounds::default(), input, output, CancellationToken::new()).await
}

async fn serve(
    gate: Arc<Gate>,
    server: &CommandLine,
    bounds: Bounds,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
    stop: CancellationToken,
) -> Result<ExitStatus, ServeError> {
    let (unrelated, from_server) = mpsc::unbounded_channel();
    let mut child = Child::spawn(server, bounds, unrelated)
        .map_err(|error| ServeError::Start(server.program.clone(), error))?;
    let session = Session::new(gate, child.link().clone(), Arc::new(Caller::anonymous()));
    let client = Arc::new(Lines { writer: Mutex::new(LineWriter::new(output)), gone: stop.clone() });

    let informing = tokio::spawn({
        let (session, client) = (Arc::clone(&session), Arc::clone(&client));
        async move { session.inform(from_server, client.as_ref()).await }
    });
    let mut reading = tokio::spawn(Arc::clone(&client).read(input, bounds, Arc::clone(&session)));
    tokio::select! {
        _ = &mut reading => {}
        () = child.gone() => {}
        () = stop.cancelled() => {}
    }
    let status = child.stop(stop.cancelled()).await;
    client.allow(LAST_WORDS, child.link().ended()).await;
    drop(child);
    reading.abort();
    client.allow(LAST_WORDS, session.drain()).await;
    informing.abort();
    session.forget().await;
    Ok(status?)
}

struct Lines {
    writer: Mutex<LineWriter>,
    gone: CancellationToken,
}

impl Lines {
    async fn read(self: Arc<Self>, input: impl AsyncRead + Unpin, bounds: Bounds, session: Arc<Session>) {
        let (mut lines, client) =
            (LineReader::new(input, bounds.max_bytes), Arc::clone(&self) as Arc<dyn Outlet>);
        while let Some(frame) = lines.next().await {
            session.receive(Incoming::from_client(frame, bounds), &client).await;
        }
        self.allow(DRAIN, session.drain()).await;
    }

    /// Gives `work` this long, and longer while it is a slow client that holds it up.
    async fn allow(&self, patience: Duration, work: impl Future<Output = ()>) {
        let mut work = std::pin::pin!(work);
        while timeout(patience, &mut work).await.is_err()
            && self.writer.try_lock().is_err()
            && !self.gone.is_cancelled()
        {}
    }
}

impl Outlet for Lines {
    fn send<'a>(&'a self, message: &'a Json) -> Sending<'a> {
        Box::pin(async move {
            if self.writer.lock().await.write(message).await.is_err() {
                self.gone.cancel();
            }
        })
    }
}
