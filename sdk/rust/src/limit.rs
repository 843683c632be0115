//! Limits that a verdict asks Callgate to count.

use std::time::Duration;

use serde::Serialize;
use serde_json::Number;

/// At most `max` in any span of `window`. It is taken with the policy's own limits, all or none.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[must_use]
pub struct Limit {
    key: String,
    max: u64,
    window: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    per: Option<Per>,
}

impl Limit {
    /// A limit on the counter `key`, which is this plugin's own. `window` is rounded up to whole seconds.
    pub fn new(key: impl Into<String>, max: u64, window: Duration) -> Self {
        let window = window.as_secs().saturating_add(u64::from(window.subsec_nanos() > 0));
        Self { key: key.into(), max, window, cost: None, per: None }
    }

    /// What this call counts for, instead of 1. For a fraction, read the argument as a [`Number`].
    pub fn cost(self, cost: impl Into<Number>) -> Self {
        Self { cost: Some(cost.into()), ..self }
    }

    /// Who shares the counter.
    pub fn per(self, per: Per) -> Self {
        Self { per: Some(per), ..self }
    }
}

/// Who shares a counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Per {
    /// One session. A client can always open another.
    Session,
    /// All of a caller's sessions.
    Caller,
    /// Everyone.
    Global,
}
