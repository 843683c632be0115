//! One session's connection to one server.

use std::sync::Arc;

use callgate_mcp::{Bounds, Frame, Incoming, Message, printable, shorten};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Mutex, mpsc};
use tokio_util::sync::CancellationToken;

use crate::begin::begin;
use crate::board::{Board, Delivery, Exchange, Lost, Turns};
use crate::lines::{LineReader, LineWriter};

/// How long a server that is not reading may hold up what it writes, when it is owed an error.
const ERROR_PATIENCE: std::time::Duration = std::time::Duration::from_secs(1);

/// Sends messages to a server. Clones share the connection.
#[derive(Clone)]
pub struct Link {
    board: Arc<Board>,
    /// A fair lock, so messages leave in the order that they were offered.
    writer: Arc<Mutex<Option<LineWriter>>>,
    ended: CancellationToken,
}

impl Link {
    /// Speaks MCP over a pair of pipes. What belongs to no request goes to `unrelated`.
    pub fn over_pipes(
        output: impl AsyncRead + Send + Unpin + 'static,
        input: impl AsyncWrite + Send + Unpin + 'static,
        bounds: Bounds,
        unrelated: mpsc::UnboundedSender<Delivery<Message>>,
    ) -> Self {
        let writer = Arc::new(Mutex::new(Some(LineWriter::new(input))));
        let link = Self { board: Board::new(unrelated), writer, ended: CancellationToken::new() };
        tokio::spawn(link.clone().read(LineReader::new(output, bounds.max_bytes), bounds));
        link
    }

    /// Sends a request, unless it is cancelled before its turn comes. It waits while the server is behind.
    pub async fn request(&self, request: Message, cancelled: &CancellationToken) -> Result<Exchange, Lost> {
        let mut writer = tokio::select! {
            biased;
            () = cancelled.cancelled() => return Err(Lost::unsent("the request was cancelled")),
            writer = Arc::clone(&self.writer).lock_owned() => writer,
        };
        let (exchange, request) = self.board.open(request)?;
        let (link, id) = (self.clone(), exchange.id);
        // A server may refuse to read on until what it writes is taken, so the exchange must not wait for this.
        let writing = async move {
            let Some(writer) = writer.as_mut() else {
                return link.board.fail(id, Lost::unsent("the server is stopping"));
            };
            if let Some(Err(_)) = link.ended.run_until_cancelled(writer.write(request.json())).await {
                let may_have_run = writer.may_have_delivered(request.json());
                link.board
                    .fail(id, Lost { cause: "the server no longer reads its input".into(), may_have_run });
            }
        };
        begin(writing).await.map(tokio::spawn);
        Ok(exchange)
    }

    /// Sends a notification, or an answer. An answer to nothing that this server asked is dropped.
    pub async fn send(&self, message: &Message) {
        if !message.is_response() || message.id().is_some_and(|id| self.board.take_asked(id)) {
            self.write(message).await;
        }
    }

    /// Gives up on a request, and tells the server with the client's own notification.
    pub async fn cancel(&self, exchange: &mut Exchange, notification: Message) {
        let notification = notification.with_at(&["requestId"], exchange.id);
        exchange.abandon();
        self.write(&notification).await;
    }

    /// Closes the server's input, after the messages that are waiting for it.
    pub async fn close_input(&self) {
        self.writer.lock().await.take();
    }

    /// Fails every open request, and stops reading.
    pub fn end(&self, cause: &str) {
        self.board.close(cause);
        self.ended.cancel();
    }

    /// Waits until nothing more can come from the server.
    pub async fn ended(&self) {
        self.ended.cancelled().await;
    }

    async fn write(&self, message: &Message) {
        let write = async { self.writer.lock().await.as_mut()?.write(message.json()).await.ok() };
        self.ended.run_until_cancelled(write).await;
    }

    async fn read(self, mut lines: LineReader<impl AsyncRead + Unpin>, bounds: Bounds) {
        let turns = Turns::new();
        while let Some(Some(frame)) = self.ended.run_until_cancelled(lines.next()).await {
            let start = match &frame {
                Frame::Whole(bytes) => bytes.get(..240).unwrap_or(bytes).to_vec(),
                Frame::Oversized(_) => Vec::new(),
            };
            for message in Incoming::from_server(frame, bounds).into_messages() {
                if let Err(refusal) = &message {
                    let start = String::from_utf8_lossy(&start);
                    tracing::warn!(
                        "the server printed no MCP message ({refusal}): {}",
                        printable(&shorten(&start, 200))
                    );
                    if !refusal.is_attempt || refusal.id.is_none() {
                        continue;
                    }
                }
                if let Some(error) = self.board.dispatch(message, &turns).await {
                    _ = tokio::time::timeout(ERROR_PATIENCE, self.write(&error)).await;
                }
            }
        }
        drop(turns.next().await);
        self.end("the server closed its output");
    }
}
