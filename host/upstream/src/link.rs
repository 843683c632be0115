//! One session's link to one server, whatever the transport.

use std::sync::Arc;

use callgate_mcp::{Json, Message, method};
use http::HeaderMap;
use tokio_util::sync::CancellationToken;

use crate::board::{Asker, Board, Exchange};
use crate::event::Lost;
use crate::http::Http;
use crate::lists::Definitions;
use crate::pipes::Pipes;

/// The W3C trace headers, which MCP also has as keys of `_meta`.
pub(crate) const TRACE_HEADERS: [&str; 2] = ["traceparent", "tracestate"];

/// Sends messages to a server. Clones share the link.
#[derive(Clone)]
pub struct Link {
    pub(crate) board: Arc<Board>,
    pub(crate) definitions: Arc<Definitions>,
    wire: Wire,
}

#[derive(Clone)]
pub(crate) enum Wire {
    Pipes(Pipes),
    Http(Arc<Http>),
}

/// What goes with a message, beside its body.
#[derive(Clone, Default)]
pub struct Extras {
    /// The headers that an HTTP client sent. Only trace headers, and those that a server is to be forwarded, go on.
    pub client_headers: Option<Arc<HeaderMap>>,
    /// The `Mcp-Param-*` headers of a call.
    pub params: Vec<(String, String)>,
}

impl Link {
    pub(crate) fn new(board: Arc<Board>, wire: Wire) -> Self {
        Self { board, definitions: Arc::default(), wire }
    }

    /// Sends a client's request, unless it is cancelled before its turn comes. It waits while the server is
    /// behind, and returns once the request has left.
    pub async fn request(
        &self,
        request: Message,
        extras: &Extras,
        cancelled: &CancellationToken,
    ) -> Result<Exchange, Lost> {
        let sent = cancelled.run_until_cancelled(self.reserve()).await.filter(|_| !cancelled.is_cancelled());
        self.start(
            sent.ok_or_else(|| Lost::unsent("the request was cancelled"))?,
            request,
            extras,
            Asker::Client,
        )
        .await
    }

    /// Makes a request of Callgate's own, and waits for the answer.
    pub async fn ask(&self, method: &str, params: Json, extras: &Extras) -> Result<Message, Lost> {
        let request = Message::request(0_u64.into(), method, params);
        self.start(self.reserve().await, request, extras, Asker::Callgate).await?.answer().await
    }

    async fn reserve(&self) -> Slot<'_> {
        match &self.wire {
            Wire::Pipes(pipes) => Slot::Pipes(pipes.reserve().await),
            Wire::Http(http) => Slot::Http(http),
        }
    }

    async fn start(
        &self,
        slot: Slot<'_>,
        request: Message,
        extras: &Extras,
        asker: Asker,
    ) -> Result<Exchange, Lost> {
        let (exchange, request) = self.board.open(request, asker)?;
        match slot {
            Slot::Pipes(input) => input.write(&self.board, exchange.id, with_trace(request, extras)).await,
            Slot::Http(http) => http.request(exchange.id, request, extras).await,
        }
        Ok(exchange)
    }

    /// Sends a notification, or an answer. An answer to nothing that this server asked is dropped.
    pub async fn send(&self, message: &Message, extras: &Extras) {
        if message.is_response() && !message.id().is_some_and(|id| self.board.take_asked(id)) {
            return;
        }
        match &self.wire {
            Wire::Pipes(pipes) => pipes.send(&self.board, message).await,
            Wire::Http(http) => http.send(message, extras).await,
        }
    }

    /// Gives up on a request, and tells the server: with the client's own notification, if there is one.
    pub async fn cancel(&self, exchange: &mut Exchange, notification: Option<Message>, extras: &Extras) {
        exchange.abandon();
        // There, closing the request's stream is the cancellation.
        if !(exchange.modern && self.is_http()) {
            let notification = notification.unwrap_or_else(|| Message::notification(method::CANCELLED, None));
            self.send(&notification.with_at(&["requestId"], exchange.id), extras).await;
        }
    }

    /// Whether the server is reached over HTTP.
    pub fn is_http(&self) -> bool {
        matches!(self.wire, Wire::Http(_))
    }

    /// Waits until nothing more can come from the server.
    pub async fn ended(&self) {
        self.board.ended.cancelled().await;
    }

    /// Tells the server that the session is over, after the messages that are waiting for it.
    pub(crate) async fn close(&self) {
        match &self.wire {
            Wire::Pipes(pipes) => pipes.close().await,
            Wire::Http(http) => http.close().await,
        }
    }
}

enum Slot<'a> {
    Pipes(crate::pipes::Input),
    Http(&'a Arc<Http>),
}

/// Pipes have no headers, so the trace goes in `_meta`, unless the client put one there itself.
fn with_trace(request: Message, extras: &Extras) -> Message {
    let [parent, _] = TRACE_HEADERS;
    let headers = extras.client_headers.as_deref().filter(|headers| headers.contains_key(parent));
    let Some(headers) = headers.filter(|_| request.at(&["_meta", parent]).is_none()) else { return request };
    TRACE_HEADERS.iter().fold(request, |request, name| match headers.get(*name).map(|value| value.to_str()) {
        Some(Ok(value)) => request.with_at(&["_meta", name], value),
        _ => request,
    })
}
