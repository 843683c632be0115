//! The way to one server, and the ids that must tell servers apart when they are merged.
//!
//! A server's request ids and task ids reach the client with its alias in front, so nothing has to be remembered.

use std::sync::Arc;

use callgate_gate::ServerIdentity;
use callgate_mcp::{Json, Message, Operation, Role, key, merged_name, method};
use callgate_upstream::{ServerHealth, Upstream};

const TASK_IDS: [&[&str]; 3] = [&["taskId"], &["task", "taskId"], &["_meta", key::RELATED_TASK, "taskId"]];

#[derive(Clone)]
pub(crate) struct Route {
    pub(crate) upstream: Arc<Upstream>,
    /// The same server, under its `timeout` and its circuit breaker.
    pub(crate) health: Arc<ServerHealth>,
    pub(crate) name: Arc<str>,
    pub(crate) identity: Arc<ServerIdentity>,
    pub(super) merged: bool,
}

impl Route {
    /// Makes a route with no `timeout` and no circuit breaker.
    pub(super) fn unwatched(
        upstream: Arc<Upstream>,
        name: Arc<str>,
        identity: Arc<ServerIdentity>,
        merged: bool,
    ) -> Self {
        Self { health: ServerHealth::unwatched(&upstream), upstream, name, identity, merged }
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.upstream, &other.upstream)
    }

    /// Whether the server has asked for a sign-in that the caller has not finished.
    pub(crate) fn awaits_sign_in(&self) -> bool {
        self.upstream.credentials().is_some_and(|credentials| credentials.awaited().is_some())
    }

    /// The server's name in the policy, if it has one.
    pub(crate) fn alias(&self) -> Option<&str> {
        self.identity.alias.as_deref()
    }

    /// A server's message as the client must see it.
    pub(crate) fn outward(&self, message: Message) -> Message {
        if self.merged { outward(&self.name, message) } else { message }
    }

    /// A client's request or notification as the gate and the server must see it.
    pub(crate) fn inward(&self, operation: Operation) -> Result<Operation, String> {
        let ids = self.own_task_ids(operation.message());
        ids.into_iter().try_fold(operation, |operation, (path, id)| operation.with_param(path, id.as_str()))
    }

    /// A client's answer as the server must see it.
    pub(crate) fn inward_response(&self, response: Message) -> Message {
        let ids = self.own_task_ids(&response);
        ids.into_iter().fold(response, |response, (path, id)| response.with_at(path, id.as_str()))
    }

    /// Returns the server's own id for each of its tasks that a client's message names, with the path to it.
    fn own_task_ids(&self, message: &Message) -> Vec<(&'static [&'static str], String)> {
        let own = |path| {
            let merged = message.at(path)?;
            let merged = merged.as_str()?;
            merged_name::split(&merged)
                .filter(|(alias, _)| *alias == &*self.name)
                .map(|(_, id)| (path, id.into()))
        };
        if self.merged { TASK_IDS.into_iter().filter_map(own).collect() } else { Vec::new() }
    }
}

/// Puts a server's alias in front of the request ids and task ids in its message.
pub(crate) fn outward(alias: &str, mut message: Message) -> Message {
    for path in TASK_IDS {
        if let Some(id) = message.at(path).and_then(|id| Some(merged_name::join(alias, &id.as_str()?))) {
            message = message.with_at(path, id.as_str());
        }
    }
    let merged_id = |id: &Json| Json::string(&merged_name::join(alias, id.text()));
    match (message.role(), message.id().map(merged_id)) {
        (Role::Request, Some(id)) => message.with_id(&id),
        _ if message.method() == method::CANCELLED => match message.at(&["requestId"]) {
            Some(id) => message.with_at(&["requestId"], merged_id(&id)),
            None => message,
        },
        _ => message,
    }
}

/// The alias and the server's own id, from the id that the client answers under.
pub(crate) fn from_merged_id(id: &Json) -> Option<(String, Json)> {
    let text = id.as_str()?;
    let (alias, own) = merged_name::split(&text)?;
    Some((alias.into(), Json::parse(own).ok()?))
}
