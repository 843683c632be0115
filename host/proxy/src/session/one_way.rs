//! Passes on the client's messages that get no answer: its notifications, and its answers to servers.

use std::sync::Arc;

use callgate_gate::{Authorization, Gate, SessionLabel};
use callgate_mcp::{Era, Message, Operation, method};
use callgate_upstream::{offload_polls, poll_once};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::open::OpenRequests;
use super::request::Client;
use crate::servers::{Route, Servers, from_merged_id};

/// Of merged servers, all get these notifications. Any other could be about one of them, and is dropped.
const FOR_ALL_SERVERS: [&str; 2] = [method::INITIALIZED, method::ROOTS_CHANGED];

pub(super) struct OneWay {
    pub(super) gate: Arc<Gate>,
    pub(super) servers: Arc<Servers>,
    pub(super) label: SessionLabel,
    pub(super) open: Arc<OpenRequests>,
    pub(super) tasks: TaskTracker,
}

impl OneWay {
    /// Sends a notification to each server that the gate permits it for.
    pub(super) async fn notify(&self, notification: Operation, client: Client) {
        let (message, era) = (notification.message(), notification.message().era());
        if message.method() == method::INITIALIZED {
            self.servers.handshake.finish();
        }
        if self.servers.is_merged() && !FOR_ALL_SERVERS.contains(&message.method()) {
            return;
        }
        let send = |route: Route| {
            let context = client.context(&self.label, &route, era, CancellationToken::new());
            let (gate, notification) = (Arc::clone(&self.gate), notification.clone());
            async move {
                if let Authorization::Allow(permit) = gate.authorize(notification, &context).await {
                    route.upstream.notify(permit).await;
                }
            }
        };
        self.start_each(message, &client, self.servers.all(era, &client.caller), send).await;
    }

    /// Sends an answer to the server that asked.
    pub(super) async fn respond(&self, mut response: Message, client: Client) {
        let routes = match (self.servers.alias(), self.servers.is_merged()) {
            (Some(alias), _) => self.servers.with_predecessors(alias, &client.caller),
            (None, false) => self.servers.all(Era::Legacy, &client.caller),
            (None, true) => {
                let Some((alias, id)) = response.id().and_then(from_merged_id) else { return };
                response = response.with_id(&id);
                self.servers.with_predecessors(&alias, &client.caller)
            }
        };
        let send = |route: Route| {
            let (response, headers) = (route.inward_response(response.clone()), client.headers.clone());
            async move { route.upstream.respond(&response, &headers).await }
        };
        self.start_each(&response, &client, routes, send).await;
    }

    /// Does not wait for a server that is behind, for the client's next message may be a cancellation.
    async fn start_each<F: Future<Output = ()> + Send + 'static>(
        &self,
        message: &Message,
        client: &Client,
        routes: Vec<Route>,
        send: impl Fn(Route) -> F,
    ) {
        let bytes = message.json().text().len();
        for route in routes {
            let queue = if self.servers.is_merged() { &*route.name } else { "" };
            let place = match self.open.backlog.enter(queue, bytes).await {
                Ok(place) => place,
                Err(stalled) => {
                    self.gate.record_refusal(&client.caller, "", &stalled.to_string());
                    continue;
                }
            };
            let mut sending = Box::pin(send(route));
            let sending = async move {
                offload_polls(bytes, sending.as_mut()).await;
                place.note_progress();
            };
            poll_once(sending).await.map(|remaining| self.tasks.spawn(remaining));
        }
    }
}
