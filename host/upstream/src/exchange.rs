//! A client's request that is with a server.

use std::sync::Arc;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Message, Operation, Role, method};

use crate::event::{Delivery, Event};
use crate::link::Link;
use crate::replies::Replies;

/// One open request. Once it is dropped, whatever else comes for the request is discarded.
pub struct Exchange {
    replies: Replies,
    link: Arc<Link>,
    headers: ClientHeaders,
}

impl Exchange {
    pub(crate) fn new(replies: Replies, link: Arc<Link>, headers: ClientHeaders) -> Self {
        Self { replies, link, headers }
    }

    /// Waits for the next event. No event is lost if the wait is cancelled.
    pub async fn next(&mut self) -> Delivery<Event> {
        self.replies.next().await
    }

    /// Whether the request stays in memory until it ends, as one over HTTP does in case it must be sent again.
    pub fn keeps_request(&self) -> bool {
        self.link.is_http()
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
