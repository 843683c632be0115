//! One open request, from the side that waits for it.

use std::sync::Arc;

use callgate_mcp::Message;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::event::{Delivery, Event, Lost};
use crate::inline_task::InlineTask;
use crate::pending::PendingRequests;

/// One open request. Once it is dropped, whatever else comes for the request is discarded.
pub struct Exchange {
    pending: Arc<PendingRequests>,
    pub(crate) id: u64,
    pub(crate) modern: bool,
    events: UnboundedReceiver<Box<Delivery<Event>>>,
    /// The HTTP request behind it, if any.
    task: InlineTask,
}

impl Exchange {
    pub(crate) fn new(
        pending: Arc<PendingRequests>,
        id: u64,
        modern: bool,
        events: UnboundedReceiver<Box<Delivery<Event>>>,
    ) -> Self {
        Self { pending, id, modern, events, task: InlineTask::default() }
    }

    /// Waits for the next event. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Delivery<Event> {
        let ended = || Delivery::new(Event::Lost(Lost::unanswered("the request has ended")), None);
        self.task.until(self.events.recv()).await.map_or_else(ended, |delivery| *delivery)
    }

    pub(crate) async fn answer(mut self) -> Result<Message, Lost> {
        loop {
            match self.next().await.item {
                Event::Answer(answer) => return Ok(answer),
                Event::Lost(lost) => return Err(lost),
                Event::Related(_) | Event::Closed(_) => {}
            }
        }
    }

    /// Sets the work that brings the events. It goes on while someone waits, and stops with the exchange.
    pub(crate) fn carry(&mut self, work: impl Future<Output = ()> + Send + 'static) {
        self.task = InlineTask::of(work);
    }

    /// Waits for something other than an event.
    pub(crate) async fn until<T>(&mut self, goal: impl Future<Output = T>) -> T {
        self.task.until(goal).await
    }

    /// Discards what has come and what will, so that none of it holds the server back.
    pub(crate) fn abandon(&mut self) {
        self.task = InlineTask::default();
        self.pending.forget(self.id);
        self.events.close();
        while self.events.try_recv().is_ok() {}
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.abandon();
    }
}
