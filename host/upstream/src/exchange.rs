//! One open request, from the side that waits for it.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;

use callgate_mcp::Message;
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::board::Board;
use crate::event::{Delivery, Event, Lost};

/// One open request. Once it is dropped, whatever else comes for the request is discarded.
pub struct Exchange {
    board: Arc<Board>,
    pub(crate) id: u64,
    pub(crate) modern: bool,
    events: UnboundedReceiver<Box<Delivery<Event>>>,
    carrier: Carrier,
}

/// The HTTP request behind an exchange. Whoever waits drives it, which saves a task and its hand-offs.
///
/// The lock is never taken: it only makes this `Sync`.
#[derive(Default)]
struct Carrier(Mutex<Option<Pin<Box<dyn Future<Output = ()> + Send>>>>);

impl Exchange {
    pub(crate) fn new(
        board: Arc<Board>,
        id: u64,
        modern: bool,
        events: UnboundedReceiver<Box<Delivery<Event>>>,
    ) -> Self {
        Self { board, id, modern, events, carrier: Carrier::default() }
    }

    /// Waits for the next event. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Delivery<Event> {
        let ended = || Delivery::new(Event::Lost(Lost::unanswered("the request has ended")), None);
        self.carrier.until(self.events.recv()).await.map_or_else(ended, |delivery| *delivery)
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
        *self.carrier.0.get_mut() = Some(Box::pin(work));
    }

    /// Waits for something other than an event.
    pub(crate) async fn until<T>(&mut self, goal: impl Future<Output = T>) -> T {
        self.carrier.until(goal).await
    }

    /// Discards what has come and what will, so that none of it holds the server back.
    pub(crate) fn abandon(&mut self) {
        self.carrier = Carrier::default();
        self.board.forget(self.id);
        self.events.close();
        while self.events.try_recv().is_ok() {}
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.abandon();
    }
}

impl Carrier {
    async fn until<T>(&mut self, goal: impl Future<Output = T>) -> T {
        let mut goal = pin!(goal);
        poll_fn(|context| {
            self.0.get_mut().take_if(|work| work.as_mut().poll(context).is_ready());
            goal.as_mut().poll(context)
        })
        .await
    }
}
