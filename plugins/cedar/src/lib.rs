//! Judges calls by a Cedar policy file. The host loads this plugin for each entry whose `path` ends in `.cedar`.

mod context;
mod entities;
mod entity_format;
mod mistake;
mod policies;
mod request;
mod usage;
mod vocabulary;

use callgate_sdk::{Call, Description, Kind, Value, Verdict, json};
use cedar_policy::Schema;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::entities::EntityStore;
use crate::policies::Policies;
use crate::request::Scope;
use crate::usage::Usage;
use crate::vocabulary::Vocabulary;

callgate_sdk::plugin!(evaluate, describe = describe);

/// A Cedar file with its entities and schema, parsed once in `configure`.
#[derive(Deserialize)]
#[serde(try_from = "Settings")]
struct Rules {
    policies: Policies,
    usage: Usage,
    entities: EntityStore,
    schema: Option<Schema>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    file: String,
    source: String,
    data: Option<Data>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Data {
    entities: Option<Box<RawValue>>,
    /// Text in Cedar's schema syntax, or an object in its JSON format.
    schema: Option<Value>,
}

fn describe() -> Description {
    Description::new("cedar", env!("CARGO_PKG_VERSION")).about(env!("CARGO_PKG_DESCRIPTION")).judges([
        Kind::Tool,
        Kind::Resource,
        Kind::Prompt,
    ])
}

fn evaluate(call: &Call, rules: &Rules) -> Verdict {
    rules.judge(call).unwrap_or_else(Verdict::deny)
}

impl Rules {
    /// The error says why the call cannot be put to Cedar.
    fn judge(&self, call: &Call) -> Result<Verdict, String> {
        let arguments: Value = call.arguments()?;
        if let Some(look_alike) = self.usage.names.find(&arguments, call.definition()?.as_ref()) {
            return Err(look_alike.to_string());
        }
        let scope = Scope::of(call)?;
        let declared = self.schema.as_ref().and_then(|schema| schema.as_ref().context_type(&scope.action));
        let request = scope.request(&context::of(call, &arguments, declared, &self.usage.decimals)?);
        let entities = self.entities.needed_for(&scope, &request, &self.usage.dereferenced)?;
        Ok(self.policies.decide(&request.into(), &entities.into()))
    }

    /// Cedar builds tables and regular expressions on first use. Built here, they are in the snapshot.
    fn warm_up(&self) {
        let _ = evaluate(&Call::new("", json!({})), self);
        request::warm_up();
        context::warm_up();
    }
}

impl TryFrom<Settings> for Rules {
    type Error = String;

    fn try_from(settings: Settings) -> Result<Self, String> {
        let data = settings.data.unwrap_or_default();
        let schema = data.schema.map(parse_schema).transpose()?;
        let entities =
            EntityStore::parse(data.entities.as_deref().map_or("[]", RawValue::get), schema.as_ref())?;
        let vocabulary = Vocabulary::new(&entities, data.entities.is_some(), schema.as_ref());
        let policies = Policies::parse(&settings.file, &settings.source, &vocabulary, schema.as_ref())?;
        let rules = Self { usage: Usage::of(policies.conditions()), policies, entities, schema };
        rules.warm_up();
        Ok(rules)
    }
}

fn parse_schema(schema: Value) -> Result<Schema, String> {
    match schema {
        Value::String(text) => text.parse().map_err(|error| mistake::in_schema(&text, &error)),
        json => {
            Schema::from_json_value(json).map_err(|error| format!("`schema`: {}", mistake::explained(&error)))
        }
    }
}

#[cfg(test)]
mod tests;
