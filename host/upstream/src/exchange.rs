//! A client's request that is with a server.

use std::sync::Arc;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Message, Operation, Role, method};
use tokio_util::sync::CancellationToken;

use crate::eras::{Negotiated, Opening};
use crate::event::{Delivery, Event};
use crate::http::RequestHeaders;
use crate::link::Link;
use crate::lost::Lost;
use crate::replies::Replies;

/// One open request. Once it is dropped, whatever else comes for the request is discarded.
pub struct Exchange {
    replies: Replies,
    link: Arc<Link>,
    headers: ClientHeaders,
    opening: Option<Box<Opening>>,
}

impl Exchange {
    /// Sends a request, unless it has its answer already, and returns once it has left.
    pub(crate) async fn start(
        Negotiated { link, answer, opening }: Negotiated,
        request: Message,
        headers: RequestHeaders,
        cancelled: &CancellationToken,
    ) -> Result<Self, Lost> {
        let client = headers.client.clone();
        let replies = match answer {
            Some(answer) => Replies::answered(&link.pending, request, answer)?,
            None => link.request(request, headers, cancelled).await?,
        };
        Ok(Self { replies, link, headers: client, opening })
    }

    /// Waits for the next event. Cancel the wait only to give the request up.
    pub async fn next(&mut self) -> Delivery<Event> {
        let delivery = self.replies.next().await;
        match self.opening.take_if(|_| !matches!(delivery.item, Event::Related(_))) {
            Some(opening) => Box::pin(self.try_other_era(opening, delivery)).await,
            None => delivery,
        }
    }

    /// Sends a refused `initialize` or `server/discover` again, if the server turns out to speak the other era.
    async fn try_other_era(&mut self, opening: Box<Opening>, mut first: Delivery<Event>) -> Delivery<Event> {
        if !matches!(&first.item, Event::Answer(answer) if answer.role() == Role::Result) {
            first.release_stream();
        }
        let outcome = match &first.item {
            Event::Answer(answer) => Ok(answer),
            Event::Lost(lost) => Err(lost),
            Event::Related(_) | Event::Closed(_) => return first,
        };
        let Some(link) = opening.other_link(outcome, &self.headers).await else { return first };
        let (request, headers) = (opening.request.clone(), self.headers.clone().into());
        let Ok(replies) = link.request(request, headers, &CancellationToken::new()).await else {
            return first;
        };
        (self.link, self.replies) = (link, replies);
        self.replies.next().await
    }

    /// Whether the request stays in memory until it ends, as all but those on pipes do, to be sent again.
    pub fn keeps_request(&self) -> bool {
        !self.link.is_pipes()
    }

    /// Gives up on the request and tells the server, with the client's own `notifications/cancelled` if
    /// there is one. Any other operation is ignored, since it has no permit.
    pub async fn cancel(&mut self, notification: Option<&Operation>) {
        let is_cancellation =
            |it: &&Message| it.role() == Role::Notification && it.method() == method::CANCELLED;
        let own = notification.map(Operation::message).filter(is_cancellation);
        // Boxed, so that the future of every call need not have room for a cancellation.
        Box::pin(self.link.cancel(&mut self.replies, own, &self.headers)).await;
    }
}
