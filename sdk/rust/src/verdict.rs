//! A plugin's answer.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a plugin says about one call.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[must_use]
pub struct Verdict {
    decision: Decision,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    meta: Option<Value>,
}

impl Verdict {
    /// No objection. Rules and other plugins may still stop the call.
    pub fn allow() -> Self {
        Self { decision: Decision::Allow, reason: None, meta: None }
    }

    /// Stops the call. The agent reads `reason`, so say what would be allowed.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self { decision: Decision::Deny, reason: Some(reason.into()), meta: None }
    }

    /// Lets the call run only if a person approves it.
    pub fn require_approval(reason: impl Into<String>) -> Self {
        Self { decision: Decision::RequireApproval, reason: Some(reason.into()), meta: None }
    }

    /// Attaches a small JSON object for the audit log.
    pub fn with_meta(self, meta: Value) -> Self {
        Self { meta: Some(meta), ..self }
    }

    /// What was decided.
    pub fn decision(&self) -> Decision {
        self.decision
    }

    /// Whether the plugin has no objection.
    pub fn is_allowed(&self) -> bool {
        self.decision == Decision::Allow
    }

    /// Why the plugin objects, if it does.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }
}

/// The three things that a verdict can decide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// The call may run.
    Allow,
    /// The call may not run.
    Deny,
    /// A person decides.
    RequireApproval,
}

/// A setting that lets the policy's author choose what an objection does: `deny` or `require_approval`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Otherwise {
    /// Stop the call.
    #[default]
    Deny,
    /// Ask a person.
    RequireApproval,
}

impl Otherwise {
    /// The verdict for an objection.
    pub fn verdict(self, reason: impl Into<String>) -> Verdict {
        match self {
            Self::Deny => Verdict::deny(reason),
            Self::RequireApproval => Verdict::require_approval(reason),
        }
    }
}

#[cfg(test)]
mod tests;
