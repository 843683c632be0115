//! The fields that hold one of a few words.

use serde::Deserialize;

/// What became of a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// It went on to the server.
    Allow,
    /// It did not.
    #[default]
    Deny,
    /// It was told to wait for a person, or was cancelled while it waited.
    RequireApproval,
    /// Read from a record that a later Callgate wrote.
    #[serde(other)]
    Unknown,
}

impl Decision {
    /// The word in the log.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Deny => "deny",
            Self::RequireApproval => "require_approval",
            Self::Unknown => "unknown",
        }
    }
}

/// How a call ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The server gave a result.
    Ok,
    /// The server gave a result with `isError`.
    ToolError,
    /// The server gave a JSON-RPC error.
    Error,
    /// The call ran, and its result was withheld.
    Blocked,
    /// The call may have run, and no reply came.
    #[default]
    Lost,
    /// The server never received the call.
    NotSent,
    /// The client gave it up.
    Cancelled,
    /// Read from a record that a later Callgate wrote.
    #[serde(other)]
    Unknown,
}

impl Outcome {
    /// The word in the log.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::ToolError => "tool_error",
            Self::Error => "error",
            Self::Blocked => "blocked",
            Self::Lost => "lost",
            Self::NotSent => "not_sent",
            Self::Cancelled => "cancelled",
            Self::Unknown => "unknown",
        }
    }
}

/// What happened to a request for approval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// A call asked for it.
    #[default]
    Requested,
    /// A person said yes.
    Approved,
    /// A person said no.
    Refused,
    /// The call was given up.
    Withdrawn,
    /// A person made it a standing approval.
    Remembered,
    /// A person ended the standing approval.
    Revoked,
    /// The standing approval ended with its session, or because the tool changed.
    Ended,
    /// Read from a record that a later Callgate wrote.
    #[serde(other)]
    Unknown,
}

impl Stage {
    /// The word in the log.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Requested => "requested",
            Self::Approved => "approved",
            Self::Refused => "refused",
            Self::Withdrawn => "withdrawn",
            Self::Remembered => "remembered",
            Self::Revoked => "revoked",
            Self::Ended => "ended",
            Self::Unknown => "unknown",
        }
    }
}
