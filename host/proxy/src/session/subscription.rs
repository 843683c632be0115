//! `subscriptions/listen` to one server: its notifications, and Callgate's own when a reload changes a list.

use std::convert::identity;
use std::sync::{Arc, OnceLock};

use callgate_mcp::{Json, Message, Operation, code, key, method};
use callgate_upstream::Lost;

use super::changes::{ChangeReceiver, ListChanges, TOOLS, TOPICS, Topic};
use super::forwarder::Forwarder;
use super::negotiation::Negotiation;
use super::relay::{Ending, Relay};
use super::request::Request;
use crate::era::DenialForm;
use crate::servers::{Route, Servers};

/// The member that says what a subscription asks for, or what it was granted.
pub(super) const FILTER: &str = "notifications";

pub(super) struct Subscriptions {
    pub(super) servers: Arc<Servers>,
    pub(super) forwarder: Arc<Forwarder>,
    pub(super) negotiation: Arc<Negotiation>,
    pub(super) changes: ListChanges,
}

impl Subscriptions {
    /// While the server awaits a sign-in, Callgate holds the subscription open, and subscribes again after it.
    pub(super) async fn listen(&self, mut request: Request, route: &Route, operation: Operation) {
        let granted = OnceLock::new();
        while let Err(lost) = self.subscribe(&mut request, route, operation.clone(), &granted).await {
            let Some(credentials) = route.upstream.credentials().filter(|_| lost.cause.awaits_sign_in())
            else {
                return request.fail(route, &lost).await;
            };
            if granted.set(topics_in(operation.message())).is_ok() {
                let asked =
                    topics_in(operation.message()).into_iter().map(|topic| (topic.filter, true.into()));
                acknowledge(&request, Json::object(asked)).await;
            }
            if request.open.cancelled().run_until_cancelled(credentials.signed_in()).await.is_none() {
                return;
            }
            announce(&request, &TOPICS, granted.get().map_or(&[], Vec::as_slice)).await;
        }
    }

    /// Serves the subscription to its end, unless the server gives no answer.
    async fn subscribe(
        &self,
        request: &mut Request,
        route: &Route,
        operation: Operation,
        granted: &OnceLock<Vec<Topic>>,
    ) -> Result<(), Lost> {
        let wants_tools = topics_in(operation.message()).contains(&TOOLS);
        let permit = match self.forwarder.authorize_at_once(request, route, operation).await {
            Ok(permit) => permit,
            Err(no_permit) => {
                no_permit.tell(request, DenialForm::Error).await;
                return Ok(());
            }
        };
        let started = Relay::start(route, permit, request.open.cancelled().clone()).await;
        request.open.sent();
        let (mut relay, changes) = (started?, self.changes.subscribe());
        let ending = tokio::select! {
            ending = relay_notifications(request, &mut relay, wants_tools, granted) => ending,
            // The subscription would otherwise keep a server running that a reload has replaced.
            () = self.announce_until_replaced(request, route, changes, granted) => {
                let result = Message::result(&request.open.id, Json::object([("resultType", "complete".into())]));
                request.answer(&tagged(request, result)).await;
                return Ok(());
            }
        };
        let is_promised = wants_tools && self.negotiation.discovery_promised(TOOLS);
        match ending {
            Ending::Answer(answer)
                if is_promised && answer.message.error_code() == Some(code::METHOD_NOT_FOUND) =>
            {
                drop(answer);
                self.listen_without_server(request, granted.get().is_some()).await;
            }
            Ending::Answer(answer) => request.answer(&answer.message).await,
            Ending::Lost(lost) => return Err(lost),
            Ending::Closed(notification) => request.send(&notification).await,
            Ending::Cancelled => {}
        }
        Ok(())
    }

    async fn announce_until_replaced(
        &self,
        request: &Request,
        route: &Route,
        mut changes: ChangeReceiver,
        granted: &OnceLock<Vec<Topic>>,
    ) {
        loop {
            let change = changes.next().await;
            announce(request, &change.topics, granted.get().map_or(&[], Vec::as_slice)).await;
            if !self
                .servers
                .only(request.era, &request.client.caller)
                .is_some_and(|current| current.is(route))
            {
                return;
            }
        }
    }

    /// Keeps the promise of `tools.listChanged` for a server that has no subscriptions.
    async fn listen_without_server(&self, request: &Request, is_acknowledged: bool) {
        let mut changes = self.changes.subscribe();
        if !is_acknowledged {
            acknowledge(request, Json::object([(TOOLS.filter, true.into())])).await;
        }
        while let Some(change) = request.open.cancelled().run_until_cancelled(changes.next()).await {
            announce(request, &change.topics, &[TOOLS]).await;
        }
    }
}

/// Passes the server's notifications on, and notes in `granted` which lists its acknowledgement covers.
async fn relay_notifications(
    request: &Request,
    relay: &mut Relay<'_>,
    wants_tools: bool,
    granted: &OnceLock<Vec<Topic>>,
) -> Ending {
    loop {
        let mut related = match relay.next(request, identity).await {
            Ok(related) => related,
            Err(ending) => return ending,
        };
        let is_acknowledgement = related.message.method() == method::ACKNOWLEDGED;
        if is_acknowledgement && granted.get().is_some() {
            continue;
        }
        if is_acknowledgement && wants_tools {
            related.message = related.message.with_at(&[FILTER, TOOLS.filter], true);
        }
        request.send(&related.message).await;
        if is_acknowledgement {
            _ = granted.set(topics_in(&related.message));
        }
    }
}

/// The lists that a subscription, or its acknowledgement, names.
pub(super) fn topics_in(message: &Message) -> Vec<Topic> {
    TOPICS.into_iter().filter(|topic| message.at(&[FILTER, topic.filter]) == Some(true.into())).collect()
}

pub(super) async fn acknowledge(request: &Request, filter: Json) {
    request
        .send(&tagged(request, Message::notification(method::ACKNOWLEDGED, None)).with_at(&[FILTER], filter))
        .await;
}

/// Tells the client of each changed list that its subscription was granted.
pub(super) async fn announce(request: &Request, changed: &[Topic], granted: &[Topic]) {
    for topic in changed {
        if granted.contains(topic) {
            request.send(&tagged(request, Message::notification(topic.notification, None))).await;
        }
    }
}

fn tagged(request: &Request, message: Message) -> Message {
    message.with_at(&["_meta", key::SUBSCRIPTION_ID], request.open.id.clone())
}
