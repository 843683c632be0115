//! One session's link to one server, whatever the transport.

use std::sync::Arc;

use callgate_mcp::{Json, Message, method};
use http::{HeaderMap, HeaderName, HeaderValue};
use tokio_util::sync::CancellationToken;

use crate::event::Lost;
use crate::exchange::Exchange;
use crate::http::Http;
use crate::lists::Definitions;
use crate::pending::{Asker, PendingRequests};
use crate::pipes::Pipes;

/// The W3C trace headers, which MCP also has as keys of `_meta`.
pub(crate) const TRACE_HEADERS: [&str; 2] = ["traceparent", "tracestate"];

/// Sends messages to a server. Clones share the link.
#[derive(Clone)]
pub struct Link {
    pub(crate) pending: Arc<PendingRequests>,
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

impl Extras {
    /// A copy to keep. A header as it was read would keep its connection's whole buffer in memory.
    pub(crate) fn detached(&self) -> Self {
        let own = |(name, value): (&HeaderName, &HeaderValue)| Some((name.clone(), detached(value)?));
        let client_headers =
            self.client_headers.as_ref().map(|headers| Arc::new(headers.iter().filter_map(own).collect()));
        Self { client_headers, params: Vec::new() }
    }
}

pub(crate) fn detached(value: &HeaderValue) -> Option<HeaderValue> {
    HeaderValue::from_bytes(value.as_bytes()).ok()
}

impl Link {
    pub(crate) fn new(pending: Arc<PendingRequests>, wire: Wire) -> Self {
        Self { pending, definitions: Arc::default(), wire }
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
        let slot = sent.ok_or_else(|| Lost::unsent("the request was cancelled"))?;
        let (mut exchange, request) = self.pending.open(request, Asker::Client)?;
        // A request that has not left by then is stopped when its exchange is given up.
        cancelled.run_until_cancelled(self.start(slot, &mut exchange, request, extras)).await;
        Ok(exchange)
    }

    /// Makes a request of Callgate's own, and waits for the answer.
    pub async fn ask(&self, method: &str, params: Json, extras: &Extras) -> Result<Message, Lost> {
        let request = Message::request(0_u64.into(), method, params);
        let slot = self.reserve().await;
        let (mut exchange, request) = self.pending.open(request, Asker::Callgate)?;
        self.start(slot, &mut exchange, request, extras).await;
        exchange.answer().await
    }

    async fn reserve(&self) -> Slot<'_> {
        match &self.wire {
            Wire::Pipes(pipes) => Slot::Pipes(pipes.reserve().await),
            Wire::Http(http) => Slot::Http(http),
        }
    }

    async fn start(&self, slot: Slot<'_>, exchange: &mut Exchange, request: Message, extras: &Extras) {
        match slot {
            Slot::Pipes(input) => input.write(&self.pending, exchange.id, with_trace(request, extras)).await,
            Slot::Http(http) => http.request(exchange, request, extras).await,
        }
    }

    /// Sends a notification, or an answer. An answer to nothing that this server asked is dropped.
    pub async fn send(&self, message: &Message, extras: &Extras) {
        if message.is_response() && !message.id().is_some_and(|id| self.pending.take_asked(id)) {
            return;
        }
        match &self.wire {
            Wire::Pipes(pipes) => pipes.send(&self.pending, message).await,
            Wire::Http(http) => Box::pin(http.send(message, extras)).await,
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
        self.pending.ended.cancelled().await;
    }

    /// Tells the server that the session is over, after the messages that are waiting for it.
    pub(crate) async fn close(&self) {
        match &self.wire {
            Wire::Pipes(pipes) => pipes.close().await,
            Wire::Http(http) => Box::pin(http.close()).await,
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
