//! Tells the parts of a session when the client's lists may have changed.

use callgate_gate::PolicySnapshot;
use callgate_mcp::{ItemKind, method};
use tokio::sync::watch;

/// A list that can change.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Topic {
    pub(super) kind: ItemKind,
    pub(super) capability: &'static str,
    /// Its name in a subscription.
    pub(super) filter: &'static str,
    pub(super) notification: &'static str,
}

pub(super) const TOOLS: Topic = Topic {
    kind: ItemKind::Tool,
    capability: "tools",
    filter: "toolsListChanged",
    notification: method::TOOLS_CHANGED,
};

pub(super) const TOPICS: [Topic; 3] = [
    TOOLS,
    Topic {
        kind: ItemKind::Prompt,
        capability: "prompts",
        filter: "promptsListChanged",
        notification: method::PROMPTS_CHANGED,
    },
    Topic {
        kind: ItemKind::Resource,
        capability: "resources",
        filter: "resourcesListChanged",
        notification: method::RESOURCES_CHANGED,
    },
];

/// How many reloads have changed each of [`TOPICS`].
type Counts = [u64; TOPICS.len()];

#[derive(Clone)]
pub(super) struct ListChanges {
    reloads: watch::Sender<Counts>,
    servers: watch::Sender<()>,
}

/// Receives the changes from one moment on. Those that come while nobody waits merge into one.
pub(super) struct ChangeReceiver {
    reloads: watch::Receiver<Counts>,
    seen: Counts,
    servers: watch::Receiver<()>,
}

pub(super) struct Change {
    pub(super) topics: Vec<Topic>,
    /// Whether a server came, went or was edited, which may change every list.
    pub(super) of_servers: bool,
}

impl ListChanges {
    pub(super) fn new(servers: watch::Sender<()>) -> Self {
        Self { reloads: watch::Sender::default(), servers }
    }

    pub(super) fn subscribe(&self) -> ChangeReceiver {
        let mut reloads = self.reloads.subscribe();
        let seen = *reloads.borrow_and_update();
        ChangeReceiver { reloads, seen, servers: self.servers.subscribe() }
    }

    pub(super) fn apply_reload(&self, old: &PolicySnapshot, new: &PolicySnapshot) {
        let differs = TOPICS.map(|topic| old.lists_differ(new, topic.kind));
        self.reloads.send_if_modified(|counts| {
            counts.iter_mut().zip(differs).for_each(|(count, differs)| *count += u64::from(differs));
            differs.contains(&true)
        });
    }
}

impl ChangeReceiver {
    pub(super) async fn next(&mut self) -> Change {
        tokio::select! {
            Ok(()) = self.servers.changed() => Change { topics: TOPICS.into(), of_servers: true },
            Ok(()) = self.reloads.changed() => {
                let before = std::mem::replace(&mut self.seen, *self.reloads.borrow_and_update());
                let changed = TOPICS.into_iter().zip(before.into_iter().zip(self.seen)).filter(|(_, (old, new))| old != new);
                Change { topics: changed.map(|(topic, _)| topic).collect(), of_servers: false }
            }
            else => std::future::pending().await,
        }
    }
}
