//! What a plugin says about itself.

use serde::Serialize;
use serde_json::Value;

use crate::kind::Kind;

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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    judges: Vec<Kind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    state_per: Option<StatePer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    must_see: Option<MustSee>,
}

impl Description {
    /// A plugin that judges tool calls and needs no grant.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            version: version.into(),
            description: None,
            needs: Vec::new(),
            settings_schema: None,
            judges: Vec::new(),
            state_per: None,
            must_see: None,
        }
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

    /// Lists every kind that the plugin judges. Without this, it gets only tool calls.
    pub fn judges(self, kinds: impl IntoIterator<Item = Kind>) -> Self {
        Self { judges: kinds.into_iter().collect(), ..self }
    }

    /// Says who shares a state when the policy's entry has no `state.per`.
    pub fn state_per(self, per: StatePer) -> Self {
        Self { state_per: Some(per), ..self }
    }

    /// Adds tools that the plugin must see. A policy whose entry would leave one out is refused.
    pub fn must_see_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.must_see.get_or_insert_default().tools.extend(names.into_iter().map(Into::into));
        self
    }

    /// Adds resources that the plugin must see. A policy whose entry would leave one out is refused.
    pub fn must_see_resources(mut self, uris: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.must_see.get_or_insert_default().resources.extend(uris.into_iter().map(Into::into));
        self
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
    /// Resolve symbolic links with [`Call::real_path`](crate::Call::real_path).
    RealPaths,
}

/// Who shares a plugin's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StatePer {
    /// Each session has its own state.
    Session,
    /// All sessions of one caller share a state.
    Caller,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
struct MustSee {
    tools: Vec<String>,
    resources: Vec<String>,
}
