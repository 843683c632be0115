//! A request that ends at its server's `timeout`.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use callgate_gate::{Forwarded, Permit};
use callgate_mcp::Operation;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::breaker::OpenCall;
use super::probe::Probe;
use super::question::{Question, Sender};
use crate::event::{Delivery, Event};
use crate::exchange::Exchange;
use crate::lost::{Cause, Lost};
use crate::upstream::Upstream;

/// An [`Exchange`] that is cancelled at the server, and lost, once its time is up.
pub struct TimedExchange {
    /// `None` once the time is up.
    exchange: Option<Exchange>,
    deadline: Option<Box<Deadline>>,
    _call: Option<OpenCall>,
}

pub(super) struct Deadline {
    started: Instant,
    limit: Duration,
    /// Finds out whether it is the whole server that is slow.
    probe: Option<(Arc<Probe>, Question)>,
}

impl TimedExchange {
    pub(super) fn new(exchange: Exchange, deadline: Option<Box<Deadline>>, call: Option<OpenCall>) -> Self {
        Self { exchange: Some(exchange), deadline, _call: call }
    }

    /// Waits for the next event. No event is lost if the wait is cancelled.
    pub async fn next(&mut self) -> Delivery<Event> {
        let lost = |cause| Delivery::new(Event::Lost(Lost::unanswered(cause)), None);
        let Some(exchange) = &mut self.exchange else { return lost(Cause::RequestEnded) };
        let Some(deadline) = &self.deadline else { return exchange.next().await };
        if let Ok(delivery) = Box::pin(timeout(deadline.remaining(), exchange.next())).await {
            return delivery;
        }
        // A hung server does not take the cancellation either, so the client's error does not wait for it.
        if let Some(mut exchange) = self.exchange.take() {
            tokio::spawn(async move { exchange.cancel(None).await });
        }
        lost(deadline.expire())
    }

    /// As [`Exchange::keeps_request`].
    pub fn keeps_request(&self) -> bool {
        self.exchange.as_ref().is_some_and(Exchange::keeps_request)
    }

    /// As [`Exchange::cancel`].
    pub async fn cancel(&mut self, notification: Option<&Operation>) {
        if let Some(exchange) = &mut self.exchange {
            exchange.cancel(notification).await;
        }
    }
}

impl Deadline {
    pub(super) fn new(limit: Duration, probe: Option<&Arc<Probe>>, sender: Sender<'_>) -> Box<Self> {
        let probe = probe.map(|probe| (Arc::clone(probe), sender.question()));
        Box::new(Self { started: Instant::now(), limit, probe })
    }

    /// Sends a request, but stops waiting for a server that is starting or behind once the time is up.
    pub(super) async fn send(
        &self,
        upstream: &Upstream,
        permit: Permit,
        cancelled: &CancellationToken,
    ) -> (Result<Exchange, Lost>, Forwarded) {
        let given_up = cancelled.child_token();
        let mut sending = pin!(upstream.send(permit, &given_up));
        if let Ok(sent) = timeout(self.remaining(), &mut sending).await {
            return sent;
        }
        // Dropping the future instead would lose the refund of a request that never left.
        given_up.cancel();
        let (sent, forwarded) = sending.await;
        (sent.map_err(|lost| Lost { cause: self.expire(), ..lost }), forwarded)
    }

    /// Has the server probed, and returns the cause for the client's error.
    pub(super) fn expire(&self) -> Cause {
        if let Some((probe, question)) = &self.probe {
            probe.suspect(question.sender());
        }
        Cause::TimedOut(self.limit)
    }

    fn remaining(&self) -> Duration {
        self.limit.saturating_sub(self.started.elapsed())
    }
}
