//! The answer to one call, and how a rule's value becomes messages.

use regorus::Value;
use serde::Serialize;
use serde_json::json;

use crate::builtins::to_json;

/// The keys under which policies put the text of a message that is an object.
const TEXT_KEYS: [&str; 3] = ["msg", "message", "reason"];

/// What a Rego file says about one call.
#[derive(Debug)]
pub struct Verdict {
    /// What was decided.
    pub decision: Decision,
    /// Why the file objects, if it does.
    pub reason: Option<String>,
    /// The rule that decided, as `FILE:LINE`.
    pub rule: Option<String>,
    /// The lines that the file wrote with `print`.
    pub printed: Vec<String>,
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

impl Verdict {
    pub(crate) fn new(decision: Decision, reason: Option<String>, rule: Option<String>) -> Self {
        Self { decision, reason, rule, printed: Vec::new() }
    }

    /// Returns the output of the `evaluate` hook.
    pub fn to_json(&self) -> String {
        let meta = self.rule.as_ref().map(|rule| json!({"rule": rule}));
        json!({"decision": self.decision, "reason": self.reason, "meta": meta}).to_string()
    }
}

/// Returns the messages in a value of `deny` or `require_approval`. An objection without text is an empty one.
///
/// Only undefined, `false` and collections with no message raise no objection, so an unforeseen shape fails closed.
pub(crate) fn messages(value: &Value) -> Vec<String> {
    match value {
        Value::Undefined | Value::Bool(false) => Vec::new(),
        Value::Bool(true) => vec![String::new()],
        Value::Set(items) => items.iter().map(text).collect(),
        Value::Array(items) => items.iter().map(text).collect(),
        Value::Object(members) if text_member(value).is_none() => members
            .iter()
            .flat_map(|(key, member)| match member {
                Value::Bool(true) => vec![text(key)],
                _ => messages(member),
            })
            .collect(),
        _ => vec![text(value)],
    }
}

fn text(message: &Value) -> String {
    match text_member(message).unwrap_or(message) {
        Value::String(text) => text.to_string(),
        other => to_json(other),
    }
}

fn text_member(message: &Value) -> Option<&Value> {
    TEXT_KEYS.iter().map(|&key| &message[key]).find(|member| matches!(member, Value::String(_)))
}
