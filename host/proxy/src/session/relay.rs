//! A permitted request that is with one server. All that comes back for it passes the gate's filter here.

use std::pin::pin;

use callgate_gate::{Forwarded, Permit};
use callgate_mcp::{List, Message};
use callgate_upstream::{Delivery, Event, Lost, TimedExchange, offload, offload_polls};
use tokio_util::sync::CancellationToken;

use super::request::Request;
use crate::era::{self, DenialForm};
use crate::servers::Route;

/// Dropping it records the request's outcome.
pub(super) struct Relay<'a> {
    route: &'a Route,
    exchange: TimedExchange,
    forwarded: Forwarded,
    form: DenialForm,
    /// Whether the request is for an item, whose whole result a plugin may replace.
    is_for_item: bool,
    cancelled: CancellationToken,
}

/// A message as the client may see it. The server's next message waits until this is dropped.
pub(super) struct Received {
    pub(super) message: Message,
    _turn: Delivery<()>,
}

/// How a request ended.
pub(super) enum Ending {
    Answer(Received),
    Lost(Lost),
    /// The server closed a subscription, with this notification.
    Closed(Message),
    Cancelled,
}

impl<'a> Relay<'a> {
    /// Sends the request. One that provably did not reach the server is refunded.
    pub(super) fn start(
        route: &'a Route,
        permit: Permit,
        cancelled: CancellationToken,
    ) -> impl Future<Output = Result<Self, Lost>> {
        let (form, is_for_item) = (DenialForm::of(permit.operation()), permit.operation().item().is_some());
        async move {
            match route.health.send(permit, &cancelled).await {
                (Ok(exchange), forwarded) => {
                    Ok(Self { route, exchange, forwarded, form, is_for_item, cancelled })
                }
                (Err(lost), mut forwarded) => Err(refund_if_unsent(lost, &mut forwarded).await),
            }
        }
    }

    pub(super) fn keeps_request(&self) -> bool {
        self.exchange.keeps_request()
    }

    /// Passes each message about the request on to the client, until the request ends.
    pub(super) async fn until_answer(
        &mut self,
        request: &Request,
        edit: impl Fn(Message) -> Message,
    ) -> Ending {
        loop {
            match self.next(request, &edit).await {
                Ok(related) => request.send(&related.message).await,
                Err(ending) => return ending,
            }
        }
    }

    /// Returns the next message about the request, or else how it ended. `edit` gets the server's answer before
    /// the filter does. A message may be lost if this is cancelled.
    pub(super) async fn next(
        &mut self,
        request: &Request,
        edit: impl Fn(Message) -> Message,
    ) -> Result<Received, Ending> {
        loop {
            let next = request.client.account.scope(self.exchange.next());
            let Some(delivery) = self.cancelled.run_until_cancelled(next).await else {
                self.forwarded.cancelled();
                self.exchange.cancel(request.open.cancellation()).await;
                return Err(Ending::Cancelled);
            };
            let (event, mut turn) = delivery.split();
            let (message, is_answer) = match event {
                Event::Related(message) => (message, false),
                Event::Answer(answer) => (offload(answer.json().text().len(), || edit(answer)), true),
                Event::Lost(lost) => {
                    return Err(Ending::Lost(refund_if_unsent(lost, &mut self.forwarded).await));
                }
                Event::Closed(notification) => return Err(Ending::Closed(notification)),
            };
            // A slow plugin must not hold up the answers behind this one.
            let is_inspected = is_answer && self.forwarded.is_inspected();
            if is_inspected {
                turn.release_stream();
            }
            let bytes = message.json().text().len();
            let filtered = offload_polls(bytes, pin!(self.forwarded.filter(message))).await;
            let message = match filtered {
                Ok(None) => continue,
                Ok(Some(answer)) if is_inspected && self.is_for_item => {
                    offload(bytes, || era::with_result_type(request.era, answer))
                }
                Ok(Some(page))
                    if is_answer && self.form == DenialForm::EmptyList(List::Tools, request.era) =>
                {
                    offload(bytes, || era::readable_tools(request.era, page))
                }
                Ok(Some(message)) => message,
                Err(denial) => self.form.answer(&request.open.id, &denial),
            };
            let received = Received { message: offload(bytes, || self.route.outward(message)), _turn: turn };
            return if is_answer { Err(Ending::Answer(received)) } else { Ok(received) };
        }
    }
}

async fn refund_if_unsent(lost: Lost, forwarded: &mut Forwarded) -> Lost {
    if !lost.may_have_run {
        forwarded.never_sent().await;
    }
    lost
}
