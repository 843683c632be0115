//! Carries a request to the server, and what comes back for it to the client.

use callgate_mcp::{Message, Passthrough, code};
use callgate_upstream::{Delivery, Event, Exchange, Lost};

use super::{Request, denial};

/// How an exchange ended. The server's next message waits until an answer is dropped.
pub(super) enum Ending {
    Answer(Delivery<Message>),
    Lost(Lost),
    /// The client is owed nothing more.
    Cancelled,
}

impl Request {
    /// Serves a request that is no tool call.
    pub(super) async fn pass(mut self, request: Passthrough) {
        let request = request.into_message();
        if let Err(denied) = self.session.gate.check_method(&request) {
            return self.answer(&denial::of_method(&request, &self.open.id, &denied)).await;
        }
        let edit = self.session.edit_for(&request);
        match self.relay(request).await {
            Ending::Answer(answer) => {
                let answer = answer.map(|answer| self.session.edit_answer(edit, answer));
                self.answer(&answer.item).await;
            }
            Ending::Lost(lost) => self.fail(&lost).await,
            Ending::Cancelled => {}
        }
    }

    pub(super) async fn relay(&mut self, request: Message) -> Ending {
        let mut exchange = match self.send(request).await {
            Ok(exchange) => exchange,
            Err(lost) => return Ending::Lost(lost),
        };
        loop {
            match self.next(&mut exchange).await {
                Ok(related) => self.client.send(related.item.json()).await,
                Err(ending) => return ending,
            }
        }
    }

    pub(super) async fn send(&mut self, request: Message) -> Result<Exchange, Lost> {
        let exchange = self.session.link.request(request, self.open.cancelled()).await;
        self.open.sent();
        exchange
    }

    /// The next message that belongs to the request, or else how it ended.
    pub(super) async fn next(&self, exchange: &mut Exchange) -> Result<Delivery<Message>, Ending> {
        let Some(delivery) = self.open.cancelled().run_until_cancelled(exchange.next()).await else {
            self.session.link.cancel(exchange, self.open.cancellation()).await;
            return Err(Ending::Cancelled);
        };
        let (event, turn) = delivery.split();
        match event {
            Event::Related(message) => Ok(turn.map(|()| message)),
            Event::Answer(answer) => Err(Ending::Answer(turn.map(|()| answer))),
            Event::Lost(lost) => Err(Ending::Lost(lost)),
            Event::Closed(notification) => {
                self.client.send(notification.json()).await;
                Err(Ending::Cancelled)
            }
        }
    }

    pub(super) async fn answer(&self, answer: &Message) {
        if !self.open.cancelled().is_cancelled() {
            self.client.answer(answer.json()).await;
        }
    }

    pub(super) async fn fail(&self, lost: &Lost) {
        let fate = if lost.may_have_run { "The request may have run" } else { "The request was not sent" };
        let text = format!("Callgate has no answer: {lost}. {fate}.");
        self.answer(&Message::error(Some(&self.open.id), code::INTERNAL_ERROR, &text)).await;
    }
}
