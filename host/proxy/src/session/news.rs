//! Tells the client what belongs to no request: servers' own messages, and that its lists have changed.

use std::sync::Arc;

use callgate_mcp::{Kind, Message, method};
use callgate_upstream::{Delivery, Unrelated};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::Session;
use crate::outlet::Outlet;
use crate::servers::outward;

/// A list that can change.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Topic {
    pub(super) capability: &'static str,
    /// Its name in a subscription.
    pub(super) filter: &'static str,
    pub(super) notification: &'static str,
}

pub(super) const TOOLS: Topic =
    Topic { capability: "tools", filter: "toolsListChanged", notification: method::TOOLS_CHANGED };
pub(super) const TOPICS: [Topic; 3] = [
    TOOLS,
    Topic { capability: "prompts", filter: "promptsListChanged", notification: method::PROMPTS_CHANGED },
    Topic {
        capability: "resources",
        filter: "resourcesListChanged",
        notification: method::RESOURCES_CHANGED,
    },
];

#[derive(Default)]
pub(super) struct News {
    hiding_changed: watch::Sender<()>,
    /// The lists of which the answer to `initialize`, and that to `server/discover`, promised news.
    by_handshake: Mutex<Vec<Topic>>,
    by_discovery: Mutex<Vec<Topic>>,
}

/// The changes from one moment on.
pub(super) struct Changes {
    hiding: watch::Receiver<()>,
    servers: watch::Receiver<()>,
}

impl Changes {
    pub(super) async fn next(&mut self) -> &'static [Topic] {
        tokio::select! {
            Ok(()) = self.servers.changed() => &TOPICS,
            Ok(()) = self.hiding.changed() => &[TOOLS],
            else => std::future::pending().await,
        }
    }
}

impl Session {
    pub(super) fn changes(&self) -> Changes {
        Changes { hiding: self.news.hiding_changed.subscribe(), servers: self.servers.changed.subscribe() }
    }

    /// A reload can change the list of tools, whether or not the server's own ever does.
    pub(super) fn promise_news(&self, mut answer: Message, modern: bool) -> Message {
        if answer.at(&["capabilities", "tools"]).is_some_and(|tools| tools.kind() == Kind::Object) {
            answer = answer.with_at(&["capabilities", "tools", "listChanged"], true);
        }
        let promised = |topic: &Topic| {
            answer.at(&["capabilities", topic.capability, "listChanged"]) == Some(true.into())
        };
        *if modern { &self.news.by_discovery } else { &self.news.by_handshake }.lock() =
            TOPICS.into_iter().filter(promised).collect();
        answer
    }

    /// A notification about a task may carry its result, which plugins must see first.
    pub(super) async fn screened(&self, message: Message) -> Message {
        if message.method().starts_with("notifications/tasks") {
            Box::pin(self.gate.inspect_task_news(&self.label, None, message)).await
        } else {
            message
        }
    }

    /// The capabilities of which the handshake promised news.
    pub(super) fn promised(&self) -> Vec<String> {
        self.news.by_handshake.lock().iter().map(|topic| topic.capability.into()).collect()
    }

    /// Takes over what another replica promised.
    pub(super) fn promise(&self, capabilities: &[String]) {
        let promised = |topic: &Topic| capabilities.iter().any(|name| name == topic.capability);
        *self.news.by_handshake.lock() = TOPICS.into_iter().filter(promised).collect();
    }

    pub(super) fn promised_tools_by_discovery(&self) -> bool {
        self.news.by_discovery.lock().contains(&TOOLS)
    }

    pub(super) fn inform(
        self: Arc<Self>,
        mut unrelated: mpsc::UnboundedReceiver<Box<Delivery<Unrelated>>>,
        outlet: Option<Arc<dyn Outlet>>,
    ) -> impl Future<Output = ()> {
        let (mut reloads, mut version, mut changes) =
            (self.gate.reloads(), self.gate.snapshot(), self.changes());
        async move {
            loop {
                let (messages, _turn) = tokio::select! {
                    Some(delivery) = unrelated.recv() => {
                        let (Unrelated { server, message }, turn) = delivery.split();
                        (vec![if self.servers.is_merged() { outward(&server, message) } else { message }], Some(turn))
                    }
                    topics = changes.next() => {
                        let promised = self.news.by_handshake.lock().clone();
                        let due = topics.iter().filter(|topic| promised.contains(topic));
                        (due.map(|topic| Message::notification(topic.notification, None)).collect(), None)
                    }
                    Ok(()) = reloads.changed() => {
                        let old = std::mem::replace(&mut version, self.gate.snapshot());
                        self.servers.follow(&old, &version);
                        if old.lists_differently_from(&version) {
                            self.news.hiding_changed.send_replace(());
                        }
                        continue;
                    }
                };
                for (outlet, message) in outlet.iter().cycle().zip(&messages) {
                    outlet.send(self.screened(message.clone()).await.json()).await;
                }
            }
        }
    }
}
