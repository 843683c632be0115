//! Finds the paths, commands, SQL and URLs among a call's arguments, at any depth.
//!
//! ```
//! use arguments::{Arguments, Evidence, PATH};
//! use callgate_sdk::{Call, json};
//!
//! let call = Call::new("edit", json!({"edits": [{"file_path": "a.rs", "new_text": "/etc/passwd"}]}));
//! let arguments = Arguments::of(&call)?;
//! let paths = arguments.find(&PATH)?;
//! assert_eq!(paths.len(), 1);
//! assert_eq!((paths[0].place.as_str(), paths[0].text), ("edits[0].file_path", "a.rs"));
//! assert_eq!(paths[0].evidence, Evidence::Declared);
//! # Ok::<(), String>(())
//! ```

mod kind;
mod schema;
mod search;
mod shape;
mod words;

use std::collections::BTreeMap;

use callgate_sdk::Call;
use serde_json::{Map, Value};

pub use kind::{COMMAND, Kind, PATH, REVISION, SQL, URL};
pub use words::words;

/// A call's arguments and its tool's definition, parsed once.
#[derive(Debug)]
pub struct Arguments {
    members: Map<String, Value>,
    definition: Value,
    /// The strings that hold a JSON list or object, parsed. Some servers accept those in place of the real one.
    embedded: BTreeMap<String, Value>,
}

/// One string of the kind that was asked for.
#[derive(Clone, Debug)]
pub struct Argument<'a> {
    /// Where it is, such as `edits[0].file_path`. It is short and quotes no value, so it suits a reason.
    pub place: String,
    /// The nearest key above it, as it was sent.
    pub key: &'a str,
    /// The string itself.
    pub text: &'a str,
    /// Why it counts as this kind.
    pub evidence: Evidence,
    /// Its position, if it is an item of a list.
    pub index: Option<usize>,
    /// The object that has `key`, in which to look for related arguments such as `cwd`.
    pub object: &'a Map<String, Value>,
}

/// Why a string counts as a kind, from the weakest reason to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// Only the value looks like it. A guard should object to what is harmful, and pass what it cannot read.
    Shaped,
    /// The key often means this kind, but not always: `target` may be a branch, and `query` a search.
    Hinted,
    /// The key or the schema says so. A guard should refuse what it cannot read.
    Declared,
}

impl Arguments {
    /// Fails if the arguments cannot be parsed, as when they are nested more than 128 levels deep.
    pub fn of(call: &Call) -> Result<Self, String> {
        let members: Map<String, Value> = call.arguments()?;
        let mut embedded = BTreeMap::new();
        members.iter().for_each(|(key, value)| parse_embedded(key, value, &mut embedded));
        Ok(Self { members, definition: call.definition()?.unwrap_or_default(), embedded })
    }

    /// Every string of a kind. Free text, such as a file's `content` or a `message`, is not found by its shape.
    ///
    /// Fails if there are more than 10,000.
    pub fn find(&self, kind: &Kind) -> Result<Vec<Argument<'_>>, String> {
        search::run(self, kind)
    }

    /// The top-level arguments.
    pub fn members(&self) -> &Map<String, Value> {
        &self.members
    }

    /// The schema of each top-level argument, if the tool's definition is known.
    pub fn properties(&self) -> Option<&Map<String, Value>> {
        self.definition["inputSchema"]["properties"].as_object()
    }

    /// The description in the tool's definition, or nothing if that is not known.
    pub fn tool_description(&self) -> &str {
        self.definition["description"].as_str().unwrap_or_default()
    }

    /// The description of a top-level argument in the tool's schema, or nothing.
    pub fn description_of(&self, key: &str) -> &str {
        self.definition["inputSchema"]["properties"][key]["description"].as_str().unwrap_or_default()
    }
}

fn parse_embedded(key: &str, value: &Value, parsed: &mut BTreeMap<String, Value>) {
    match value {
        Value::String(text)
            if text.trim_start().starts_with(['[', '{']) && !kind::is_free_text(&words(key)) =>
        {
            if let Ok(inner) = serde_json::from_str(text) {
                parsed.insert(text.clone(), inner);
            }
        }
        Value::Array(items) => items.iter().for_each(|item| parse_embedded(key, item, parsed)),
        Value::Object(members) => members.iter().for_each(|(key, value)| parse_embedded(key, value, parsed)),
        _ => {}
    }
}

#[cfg(test)]
mod tests;
