//! What a plugin says about itself.

use serde::Serialize;
use serde_json::Value;

/// The answer of `describe`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[must_use]
pub struct Description {
    name: String,
    version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    needs: Vec<Grant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    settings_schema: Option<Value>,
}

impl Description {
    /// A plugin that needs no grant.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        let (name, version) = (name.into(), version.into());
        Self { name, version, description: None, needs: Vec::new(), settings_schema: None }
    }

    /// Says in a sentence what the plugin does.
    pub fn about(self, text: impl Into<String>) -> Self {
        Self { description: Some(text.into()), ..self }
    }

    /// Adds a grant that the plugin cannot work without. A policy that does not give it is refused.
    pub fn needs(mut self, grant: Grant) -> Self {
        self.needs.push(grant);
        self
    }

    /// Gives a JSON Schema for the settings.
    pub fn settings_schema(self, schema: Value) -> Self {
        Self { settings_schema: Some(schema), ..self }
    }
}

/// Something that a policy lets a plugin do, under `may`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    /// Keep state between calls.
    State,
    /// Count calls against limits of its own.
    Limits,
    /// Replace a call's arguments.
    RewriteArguments,
    /// Replace a call's result.
    RewriteResult,
}
