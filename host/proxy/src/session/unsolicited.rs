//! Sends the client what belongs to no request: its servers' own messages, and notice that a list has changed.

use std::sync::Arc;

use callgate_gate::{Caller, Gate, Requester, ServerIdentity, SessionLabel};
use callgate_mcp::Message;
use callgate_upstream::{Unrelated, offload_polls};

use super::changes::{Change, ListChanges};
use super::negotiation::Negotiation;
use crate::outlet::Outlet;
use crate::servers::{Servers, UnrelatedMessages, outward};

pub(super) struct Unsolicited {
    pub(super) gate: Arc<Gate>,
    pub(super) servers: Arc<Servers>,
    pub(super) negotiation: Arc<Negotiation>,
    pub(super) changes: ListChanges,
    pub(super) label: SessionLabel,
    pub(super) caller: Arc<Caller>,
    /// Without one, such messages are dropped.
    pub(super) outlet: Option<Arc<dyn Outlet>>,
}

impl Unsolicited {
    /// Runs until it is dropped. It sees every reload from this call on, even before it is first polled.
    pub(super) fn run(self, mut unrelated: UnrelatedMessages) -> impl Future<Output = ()> {
        let (mut reloads, mut snapshot, mut changes) =
            (self.gate.reloads(), self.gate.snapshot(), self.changes.subscribe());
        async move {
            loop {
                tokio::select! {
                    Some(delivery) = unrelated.recv() => {
                        let (message, _turn) = delivery.split();
                        let bytes = message.message.json().text().len();
                        offload_polls(bytes, Box::pin(self.relay(message)).as_mut()).await;
                    }
                    change = changes.next() => self.announce(change).await,
                    Ok(()) = reloads.changed() => {
                        let old = std::mem::replace(&mut snapshot, self.gate.snapshot());
                        self.servers.apply_reload(&old, &snapshot, &self.caller);
                        self.changes.apply_reload(&old, &snapshot);
                    }
                }
            }
        }
    }

    async fn relay(&self, Unrelated { server, secrets, message }: Unrelated) {
        let Some(outlet) = &self.outlet else { return };
        let requester = Requester {
            caller: Arc::clone(&self.caller),
            session: self.label.clone(),
            server: Arc::new(ServerIdentity { secrets, ..self.servers.identity_by_name(&server) }),
        };
        if let Some(message) = self.gate.responses().unsolicited(message, &requester).await {
            let message = if self.servers.is_merged() { outward(&server, message) } else { message };
            outlet.send(message.json()).await;
        }
    }

    async fn announce(&self, change: Change) {
        let Some(outlet) = &self.outlet else { return };
        for topic in change.topics {
            if self.negotiation.handshake_promised(topic) {
                outlet.send(Message::notification(topic.notification, None).json()).await;
            }
        }
    }
}
