//! A plugin's answer.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Limit;
use crate::raw::Raw;

/// What a plugin says about one call.
///
/// The `with_` methods panic, which fails the call, on a value that JSON cannot hold.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[must_use]
pub struct Verdict {
    decision: Decision,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    meta: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<Raw>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Raw>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Raw>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    limits: Vec<Limit>,
}

impl Verdict {
    /// No objection. Rules and other plugins may still stop the call.
    pub fn allow() -> Self {
        Self {
            decision: Decision::Allow,
            reason: None,
            meta: None,
            state: None,
            arguments: None,
            result: None,
            limits: Vec::new(),
        }
    }

    /// Stops the call. The agent reads `reason`, so say what would be allowed.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self { decision: Decision::Deny, reason: Some(reason.into()), ..Self::allow() }
    }

    /// Lets the call run only if a person approves it.
    pub fn require_approval(reason: impl Into<String>) -> Self {
        Self { decision: Decision::RequireApproval, reason: Some(reason.into()), ..Self::allow() }
    }

    /// Attaches a small JSON object for the audit log.
    pub fn with_meta(self, meta: Value) -> Self {
        Self { meta: Some(meta), ..self }
    }

    /// Stores up to 64 KiB for this plugin's next call; null clears it. Needs the `state` grant.
    pub fn with_state(self, state: impl Serialize) -> Self {
        Self { state: Some(Raw::of(&state)), ..self }
    }

    /// Adds a limit that the call must fit. Needs the `limits` grant.
    pub fn with_limit(mut self, limit: Limit) -> Self {
        self.limits.push(limit);
        self
    }

    /// Replaces the call's arguments with an object. Needs the `rewrite_arguments` grant.
    pub fn with_arguments(self, arguments: impl Serialize) -> Self {
        Self { arguments: Some(Raw::of(&arguments)), ..self }
    }

    /// From `inspect`, replaces the result or the error with an object. Needs the `rewrite_result` grant.
    pub fn with_result(self, result: impl Serialize) -> Self {
        Self { result: Some(Raw::of(&result)), ..self }
    }

    /// As [`with_result`](Self::with_result), from JSON text that is passed on byte for byte.
    pub fn with_result_json(self, json: impl Into<String>) -> Self {
        Self { result: Some(Raw::from_text(json.into())), ..self }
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

    /// The JSON text of the replacement result, if there is one.
    pub fn result_json(&self) -> Option<&str> {
        self.result.as_ref().map(Raw::text)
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
