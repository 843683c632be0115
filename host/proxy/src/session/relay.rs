//! Carries a request to a server, and what comes back for it to the client.

use callgate_mcp::{Message, Passthrough, Role, code, method};
use callgate_upstream::{Delivery, Event, Exchange, Link, Lost};
use tokio_util::sync::CancellationToken;

use super::lists::Edit;
use super::{Request, denial};
use crate::servers::Route;

/// How an exchange ended. The server's next message waits until an answer is dropped.
pub(super) enum Ending {
    Answer(Delivery<Message>),
    Lost(Lost),
    /// The client is owed nothing more.
    Cancelled,
}

/// A request that is with one server.
pub(super) struct Leg<'a> {
    route: &'a Route,
    link: Link,
    exchange: Exchange,
    cancelled: CancellationToken,
}

impl Request {
    /// Serves a request that is no tool call.
    pub(super) async fn pass(self, request: Passthrough) {
        let request = request.into_message();
        if request.method() == method::INITIALIZE && !self.modern {
            self.session.servers.release_modern();
        }
        if self.session.servers.is_merged() {
            return self.pass_merged(request).await;
        }
        match self.session.servers.only(self.modern) {
            Some(route) if request.method() == method::LISTEN => self.listen(&route, request).await,
            Some(route) => self.pass_to(&route, request).await,
            None => self.refuse(code::INTERNAL_ERROR, "The server is no longer in the policy.").await,
        }
    }

    pub(super) async fn pass_to(mut self, route: &Route, request: Message) {
        if let Err(denied) = self.session.gate.check_method(&request, route.alias()) {
            return self.answer(&denial::of_method(&request, &self.open.id, &denied)).await;
        }
        let edit = Edit::of(&request);
        match self.relay(route, request).await {
            Ending::Answer(answer) => {
                if let (Edit::Handshake(request), Role::Result) = (&edit, answer.item.role()) {
                    self.session.servers.handshake.remember(request, &self.client.extras);
                }
                let (answer, turn) = answer.split();
                let _turn = (!matches!(edit, Edit::TaskResult(_) | Edit::TaskNews(_))).then_some(turn);
                self.answer(&self.edit_answer(route, &edit, answer).await).await;
            }
            Ending::Lost(lost) => self.fail(route, &lost).await,
            Ending::Cancelled => {}
        }
    }

    pub(super) async fn relay(&mut self, route: &Route, request: Message) -> Ending {
        let sent = self.send(route, request, self.open.cancelled().clone()).await;
        self.open.sent();
        let mut leg = match sent {
            Ok(leg) => leg,
            Err(lost) => return Ending::Lost(lost),
        };
        loop {
            match self.next(&mut leg).await {
                Ok(related) => self.tell(related).await,
                Err(ending) => return ending,
            }
        }
    }

    pub(super) async fn send<'a>(
        &self,
        route: &'a Route,
        request: Message,
        cancelled: CancellationToken,
    ) -> Result<Leg<'a>, Lost> {
        let link = cancelled.run_until_cancelled(route.connection.link()).await;
        let link = link.unwrap_or_else(|| Err(Lost::unsent("the request was cancelled")))?;
        let exchange = link.request(route.inward(request), &self.client.extras, &cancelled).await?;
        Ok(Leg { route, link, exchange, cancelled })
    }

    /// The next message that belongs to the request, or else how it ended.
    pub(super) async fn next(&self, leg: &mut Leg<'_>) -> Result<Delivery<Message>, Ending> {
        let Some(delivery) = leg.cancelled.run_until_cancelled(leg.exchange.next()).await else {
            Box::pin(leg.link.cancel(&mut leg.exchange, self.open.cancellation(), &self.client.extras)).await;
            return Err(Ending::Cancelled);
        };
        let (event, turn) = delivery.split();
        match event {
            Event::Related(message) => Ok(turn.map(|()| leg.route.outward(message))),
            Event::Answer(answer) => Err(Ending::Answer(turn.map(|()| leg.route.outward(answer)))),
            Event::Lost(lost) => Err(Ending::Lost(lost)),
            Event::Closed(notification) => {
                if !self.session.servers.is_merged() {
                    self.client.outlet.send(notification.json()).await;
                }
                Err(Ending::Cancelled)
            }
        }
    }

    pub(super) async fn tell(&self, related: Delivery<Message>) {
        let (message, _turn) = related.split();
        self.client.outlet.send(self.session.screened(message).await.json()).await;
    }

    pub(super) async fn answer(&self, answer: &Message) {
        if !self.open.cancelled().is_cancelled() {
            self.client.outlet.answer(answer.json()).await;
        }
    }

    pub(super) async fn refuse(&self, code: i64, text: &str) {
        self.answer(&Message::error(Some(&self.open.id), code, text)).await;
    }

    pub(super) async fn fail(&self, route: &Route, lost: &Lost) {
        let name = if &*route.name == "server" { String::new() } else { format!(" {}", route.name) };
        let fate = if lost.may_have_run { "The request may have run" } else { "The request did not run" };
        self.refuse(
            code::INTERNAL_ERROR,
            &format!("Callgate has no answer from the server{name}: {lost}. {fate}."),
        )
        .await;
    }
}
