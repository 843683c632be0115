//! The receiving end of one open request.

use std::sync::Arc;

use callgate_mcp::{Era, Message};

use crate::event::{Delivery, Event};
use crate::inline_task::InlineTask;
use crate::lost::{Cause, Lost};
use crate::pending::{Asker, EventReceiver, PendingRequests, Stream};

/// What comes back for a request. Dropping it closes the request.
pub(crate) struct Replies {
    pending: Arc<PendingRequests>,
    /// The request's id as the server knows it.
    pub(crate) id: u64,
    pub(crate) era: Era,
    events: EventReceiver,
    /// The HTTP request that brings the events, if there is one. It runs only while someone waits here.
    pub(crate) task: InlineTask,
}

impl Replies {
    /// Opens a request, and also returns it as the server must see it.
    pub(crate) fn open(
        pending: &Arc<PendingRequests>,
        request: Message,
        asker: Asker,
    ) -> Result<(Self, Message), Lost> {
        let (id, events, request) = pending.open(request, asker)?;
        let (pending, era, task) = (Arc::clone(pending), request.era(), InlineTask::default());
        Ok((Self { pending, id, era, events, task }, request))
    }

    /// Opens a request whose answer is known already.
    pub(crate) fn answered(
        pending: &Arc<PendingRequests>,
        request: Message,
        answer: Message,
    ) -> Result<Self, Lost> {
        let (replies, _) = Self::open(pending, request, Asker::Client)?;
        _ = pending.dispatch(Ok(answer.with_id(&replies.id.into())), Stream::Of(replies.id), None);
        Ok(replies)
    }

    /// Waits for the next event. No event is lost if the wait is cancelled.
    pub(crate) async fn next(&mut self) -> Delivery<Event> {
        let ended = || Delivery::new(Event::Lost(Lost::unanswered(Cause::RequestEnded)), None);
        self.task.until(self.events.recv()).await.map_or_else(ended, |delivery| *delivery)
    }

    /// Waits for the answer, and discards everything before it.
    pub(crate) async fn answer(mut self) -> Result<Message, Lost> {
        loop {
            match self.next().await.item {
                Event::Answer(answer) => return Ok(answer),
                Event::Lost(lost) => return Err(lost),
                Event::Related(_) | Event::Closed(_) => {}
            }
        }
    }

    /// Discards what has come and what will come, so that none of it holds the server back.
    pub(crate) fn abandon(&mut self) {
        self.task = InlineTask::default();
        self.pending.forget(self.id);
        self.events.close();
        while self.events.try_recv().is_ok() {}
    }
}

impl Drop for Replies {
    fn drop(&mut self) {
        self.abandon();
    }
}
