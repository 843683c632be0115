//! One subscription, fed by one to each server.

use std::convert::identity;
use std::sync::Arc;
use std::time::Duration;

use callgate_gate::Permit;
use callgate_mcp::{Json, Operation, method};
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use super::router::Router;
use crate::servers::{Route, Servers};
use crate::session::changes::{ListChanges, TOOLS, Topic};
use crate::session::forwarder::Forwarder;
use crate::session::relay::{Ending, Relay};
use crate::session::request::Request;
use crate::session::subscription::{FILTER, acknowledge, announce, topics_in};

const MAX_RESOURCES: usize = 1000;
const RESUBSCRIBE_DELAY: Duration = Duration::from_secs(2);

pub(super) struct MergedSubscriptions {
    pub(super) servers: Arc<Servers>,
    pub(super) forwarder: Arc<Forwarder>,
    pub(super) router: Arc<Router>,
    pub(super) changes: ListChanges,
}

impl MergedSubscriptions {
    pub(super) async fn listen(&self, request: &Request, operation: &Operation) {
        let topics = topics_in(operation.message());
        let filter = Json::object(topics.iter().map(|topic| (topic.filter, true.into())));
        let Ok(lists_only) = operation.clone().with_param(&[FILTER], filter) else { return };
        let mut changes = self.changes.subscribe();
        let mut resources = Vec::new();
        for uri in operation.subscribed_uris().into_iter().take(MAX_RESOURCES) {
            let owner = self.router.find_resource(&uri, request, operation.message()).await;
            resources.extend(owner.map(|route| (route.name, uri)));
        }

        // Whenever a server comes or goes, all are subscribed to anew.
        let mut is_acknowledged = false;
        while !request.open.cancelled().is_cancelled() {
            let mut permitted = Vec::new();
            for route in self.servers.all(request.era, &request.client.caller) {
                let own: Vec<_> = resources
                    .iter()
                    .filter(|(server, _)| *server == route.name)
                    .map(|(_, uri)| uri.clone())
                    .collect();
                let permit = self
                    .forwarder
                    .authorize_at_once(request, &route, lists_only.clone().with_subscribed_uris(&own))
                    .await;
                permitted.extend(permit.ok().map(|permit| (route, permit)));
            }
            if !std::mem::replace(&mut is_acknowledged, true) {
                let uris: Vec<_> =
                    permitted.iter().flat_map(|(_, permit)| permit.operation().subscribed_uris()).collect();
                let granted = lists_only.clone().with_subscribed_uris(&uris).message().at(&[FILTER]);
                acknowledge(request, granted.unwrap_or_else(Json::empty_object)).await;
            }
            let round = request.open.cancelled().child_token();
            let announce_changes = async {
                while let Some(change) = round.run_until_cancelled(changes.next()).await {
                    announce(request, &change.topics, &topics).await;
                    if change.of_servers {
                        round.cancel();
                    }
                }
            };
            let following: Vec<_> = permitted
                .into_iter()
                .map(|(route, permit)| self.follow(request, route, permit, &round))
                .collect();
            tokio::join!(join_all(following), announce_changes);
        }
    }

    /// Relays one server's notifications. It subscribes again whenever the stream is lost, unless the server refuses.
    async fn follow(&self, request: &Request, route: Route, mut permit: Permit, until: &CancellationToken) {
        let operation = permit.operation().clone();
        // The tools may have changed unannounced while the stream was lost.
        let mut missed = Vec::new();
        loop {
            let is_refused = match Relay::start(&route, permit, until.clone()).await {
                Ok(relay) => is_refusal(&relay_notifications(request, relay, &missed).await),
                Err(lost) => lost.cause.wants_credentials(),
            };
            if is_refused {
                return;
            }
            if until.run_until_cancelled(tokio::time::sleep(RESUBSCRIBE_DELAY)).await.is_none() {
                return;
            }
            let Ok(next) = self.forwarder.authorize_at_once(request, &route, operation.clone()).await else {
                return;
            };
            (permit, missed) = (next, topics_in(operation.message()));
        }
    }
}

/// Passes a server's notifications on until its stream ends. Its acknowledgement announces the `missed` topics.
async fn relay_notifications(request: &Request, mut relay: Relay<'_>, missed: &[Topic]) -> Ending {
    loop {
        match relay.next(request, identity).await {
            Ok(related) if related.message.method() == method::ACKNOWLEDGED => {
                announce(request, &[TOOLS], missed).await
            }
            Ok(related) => request.send(&related.message).await,
            Err(ending) => return ending,
        }
    }
}

/// Whether asking again is of no use. New credentials come with a new subscription or an edited server.
fn is_refusal(ending: &Ending) -> bool {
    match ending {
        Ending::Answer(answer) => answer.message.error_code().is_some(),
        Ending::Lost(lost) => lost.cause.wants_credentials(),
        Ending::Closed(_) | Ending::Cancelled => false,
    }
}
