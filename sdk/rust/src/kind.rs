//! The kinds of thing that a plugin can judge.

use serde::{Deserialize, Serialize};

/// What a [`Call`](crate::Call) is about. A plugin gets only the kinds that its description
/// [lists](crate::Description::judges), and only tool calls if it lists none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A call to a tool.
    #[default]
    Tool,
    /// A read of a resource, or a subscription to one.
    Resource,
    /// A request for a prompt.
    Prompt,
    /// A server's log message or progress message. Only `inspect` gets these.
    Notification,
}
