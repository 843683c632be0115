//! The way to one server, and the ids that must tell servers apart when they are merged.
//!
//! A server's request ids and task ids reach the client with its alias in front, so nothing has to be remembered.

use std::sync::Arc;

use callgate_gate::Place;
use callgate_mcp::{Json, Message, Role, key, method};
use callgate_upstream::Connection;

pub(crate) const SEPARATOR: &str = "__";
const TASK_IDS: [&[&str]; 3] = [&["taskId"], &["task", "taskId"], &["_meta", key::RELATED_TASK, "taskId"]];

#[derive(Clone)]
pub(crate) struct Route {
    pub(crate) connection: Arc<Connection>,
    pub(crate) name: Arc<str>,
    pub(crate) place: Arc<Place>,
    pub(super) aliased: bool,
    pub(super) merged: bool,
}

impl Route {
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.connection, &other.connection)
    }

    /// The server's name in the policy, if it has one.
    pub(crate) fn alias(&self) -> Option<&str> {
        self.aliased.then_some(&self.name)
    }

    /// A server's message as the client must see it.
    pub(crate) fn outward(&self, message: Message) -> Message {
        if self.merged { outward(&self.name, message) } else { message }
    }

    /// A client's message as the server must see it.
    pub(crate) fn inward(&self, message: Message) -> Message {
        if !self.merged {
            return message;
        }
        edit_task_ids(message, |id| Some(id.strip_prefix(&*self.name)?.strip_prefix(SEPARATOR)?.to_owned()))
    }
}

pub(crate) fn outward(alias: &str, message: Message) -> Message {
    let merged_id = |id: &Json| Json::string(&format!("{alias}{SEPARATOR}{id}"));
    let message = edit_task_ids(message, |id| Some(format!("{alias}{SEPARATOR}{id}")));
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
    let (alias, own) = text.split_once(SEPARATOR)?;
    Some((alias.into(), Json::parse(own).ok()?))
}

fn edit_task_ids(message: Message, edit: impl Fn(&str) -> Option<String>) -> Message {
    TASK_IDS.iter().fold(message, |message, path| match message.at(path).and_then(|id| edit(&id.as_str()?)) {
        Some(id) => message.with_at(path, id.as_str()),
        None => message,
    })
}
