//! Lets code in this process stand in for a server, on one side of a [`Link`], and be a client on another.

use std::pin::Pin;
use std::sync::Arc;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Json, Message};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::event::{Delivery, Event, Turn, Turns};
use crate::http::RequestHeaders;
use crate::inline_task::InlineTask;
use crate::link::Link;
use crate::lost::Lost;
use crate::pending::{PendingRequests, Stream};
use crate::replies::Replies;

pub(crate) type Work<'a, T = ()> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// A transport that serves a link's messages itself, usually by sending others on an inner link.
pub(crate) trait Adapter: Send + Sync {
    /// Serves one request. This runs only while someone waits for the answer, and is dropped to cancel it.
    fn request(
        self: Arc<Self>,
        request: Message,
        headers: RequestHeaders,
        responder: Responder,
    ) -> Work<'static, Result<(), Lost>>;

    /// Takes a notification, or the answer to a request that this adapter made of the client.
    fn send<'a>(&'a self, message: &'a Message, headers: &'a ClientHeaders) -> Work<'a, Result<(), Lost>>;

    /// Whether the server behind it is reached over HTTP.
    fn is_http(&self) -> bool;

    /// Releases what the adapter has opened. A link that it was given is closed by whoever opened that.
    fn close(&self) -> Work<'_>;
}

/// An adapter's way back to the client, for one request.
pub(crate) struct Responder {
    pending: Arc<PendingRequests>,
    id: u64,
    sent: Option<oneshot::Sender<()>>,
    turns: Turns,
}

/// A request that an adapter has sent on. Dropping it before its answer cancels it at the server.
pub(crate) struct InnerRequest {
    link: Arc<Link>,
    replies: Replies,
    headers: ClientHeaders,
}

/// Hands a request to an adapter, and returns once it has left or has ended.
pub(crate) async fn start(
    adapter: &Arc<dyn Adapter>,
    pending: &Arc<PendingRequests>,
    replies: &mut Replies,
    request: Message,
    headers: RequestHeaders,
) {
    let (pending, id, (sent, has_left)) = (Arc::clone(pending), replies.id, oneshot::channel());
    let responder = Responder { pending: Arc::clone(&pending), id, sent: Some(sent), turns: Turns::new() };
    let serving = Arc::clone(adapter).request(request, headers, responder);
    replies.task = InlineTask::of(async move {
        if let Err(lost) = serving.await {
            pending.fail(id, lost);
        }
    });
    _ = replies.task.until(has_left).await;
}

impl Responder {
    /// The request's id, which is also its subscription id.
    pub(crate) fn id(&self) -> Json {
        self.id.into()
    }

    /// Says that the request has left, so that the next one may follow it.
    pub(crate) fn sent(&mut self) {
        self.sent = None;
    }

    /// Passes on an inner request's event, which holds its stream back until the client has taken it.
    pub(crate) fn pass(&mut self, delivery: Delivery<Event>) {
        self.sent();
        match delivery.into_parts() {
            (Event::Answer(answer), turn) => self.dispatch(answer.with_id(&self.id()), turn),
            (Event::Related(message) | Event::Closed(message), turn) => self.dispatch(message, turn),
            (Event::Lost(lost), _) => self.pending.fail(self.id, lost),
        }
    }

    /// Sends a notification or a request of the adapter's own, once the client has taken the previous one.
    pub(crate) async fn send(&mut self, message: Message) {
        self.sent();
        let turn = self.turns.next(None).await;
        self.dispatch(message, turn);
    }

    /// Sends an answer of the adapter's own, under the request's id.
    pub(crate) fn answer(&mut self, answer: Message) {
        self.pass(Delivery::new(Event::Answer(answer), None));
    }

    fn dispatch(&self, message: Message, turn: Turn) {
        _ = self.pending.dispatch(Ok(message), Stream::Of(self.id), turn);
    }
}

impl Link {
    /// Sends a request for an adapter, and returns once it has left.
    pub(crate) async fn forward(
        self: &Arc<Self>,
        request: Message,
        headers: RequestHeaders,
    ) -> Result<InnerRequest, Lost> {
        let client = headers.client.clone();
        let replies = self.request(request, headers, &CancellationToken::new()).await?;
        Ok(InnerRequest { link: Arc::clone(self), replies, headers: client })
    }
}

impl InnerRequest {
    /// Waits for the next event. No event is lost if the wait is cancelled.
    pub(crate) async fn next(&mut self) -> Delivery<Event> {
        self.replies.next().await
    }
}

impl Drop for InnerRequest {
    fn drop(&mut self) {
        let (id, era) = (self.replies.id, self.replies.era);
        if self.link.pending.is_open(id) {
            let (link, headers) = (Arc::clone(&self.link), self.headers.clone());
            tokio::spawn(async move { link.tell_cancelled(id, era, None, &headers).await });
        }
    }
}
