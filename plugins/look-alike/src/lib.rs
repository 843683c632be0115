//! Finds an argument whose key only looks like one that a policy or a tool's schema names.
//!
//! Rego and Cedar match keys exactly, and many servers do not. A rule about `amount` would never see `Amount`,
//! while the server would act on it.

mod schema;

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Map, Value};

use crate::schema::Schema;

/// A key from an agent may be megabytes long, and the message must keep room for the right spelling.
const MAX_SHOWN_CHARS: usize = 100;

/// The keys that a policy's source names. Collect it from [`Name`]s or from plain strings.
#[derive(Clone, Debug, Default)]
pub struct Names {
    by_folded_key: BTreeMap<String, Vec<Known>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Known {
    name: Name,
    /// Whether the key may also be further down than directly in its parent.
    is_deep: bool,
}

/// The keys that lead to a value, from the nearest outwards.
struct Trail<'a> {
    key: &'a str,
    outer: Option<&'a Trail<'a>>,
}

impl Trail<'_> {
    fn passes(&self, key: &str) -> bool {
        std::iter::successors(Some(self), |trail| trail.outer).any(|trail| trail.key == key)
    }
}

/// One key that a policy's source names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    /// The key of the object or list that holds it, which is `arguments` at the top. `None` means any place.
    pub parent: Option<String>,
    /// The key as the source spells it.
    pub key: String,
}

/// A key of a call, and the known key that a server might take it for. Its text suits a verdict's reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LookAlike {
    given: String,
    known: String,
}

impl Names {
    /// Adds one key.
    pub fn add(&mut self, name: Name) {
        self.insert(Known { name, is_deep: false });
    }

    /// Adds a key that may be at any depth in the value of the key `ancestor`.
    pub fn add_below(&mut self, ancestor: &str, key: &str) {
        self.insert(Known { name: Name { parent: Some(ancestor.into()), key: key.into() }, is_deep: true });
    }

    fn insert(&mut self, known: Known) {
        let alike = self.by_folded_key.entry(folded(&known.name.key).collect()).or_default();
        if !alike.contains(&known) {
            alike.push(known);
        }
    }

    /// Returns the first look-alike in `arguments`, at any depth. `definition` is the tool's, with its `inputSchema`.
    ///
    /// The schema is asked first, because it says how this tool spells a key. The source may cover many tools.
    pub fn find(&self, arguments: &Value, definition: Option<&Value>) -> Option<LookAlike> {
        let schema = Schema::new(definition.and_then(|definition| definition.get("inputSchema")));
        self.find_in(arguments, &Trail { key: "arguments", outer: None }, &schema)
    }

    fn find_in(&self, value: &Value, parent: &Trail<'_>, schema: &Schema<'_>) -> Option<LookAlike> {
        match value {
            Value::Object(members) => self.find_in_object(members, parent, schema),
            Value::Array(elements) => {
                let schema = schema.of_elements();
                elements.iter().find_map(|element| self.find_in(element, parent, &schema))
            }
            _ => None,
        }
    }

    fn find_in_object(
        &self,
        members: &Map<String, Value>,
        parent: &Trail<'_>,
        schema: &Schema<'_>,
    ) -> Option<LookAlike> {
        members.iter().find_map(|(key, value)| {
            if let Some(known) = self.resembled_by(key, parent, schema) {
                return Some(LookAlike { given: shortened(key), known: shortened(known) });
            }
            let has_keys = value.is_object() || value.is_array();
            has_keys
                .then(|| self.find_in(value, &Trail { key, outer: Some(parent) }, &schema.of_member(key)))?
        })
    }

    /// Returns the known key that `key` resembles, unless `key` is itself known at this place.
    fn resembled_by<'a>(&'a self, key: &str, parent: &Trail<'_>, schema: &Schema<'a>) -> Option<&'a str> {
        if schema.declares(key) {
            return None;
        }
        if let Some(declared) = schema.keys().find(|declared| folded(declared).eq(folded(key))) {
            return Some(declared);
        }
        let alike = self.by_folded_key.get(&folded(key).collect::<String>())?;
        let applies = |known: &&Known| match &known.name.parent {
            Some(place) if place == parent.key => true,
            Some(place) => known.is_deep && parent.passes(place) && !schema.is_free_form(),
            None => !schema.is_free_form(),
        };
        let mut here = alike.iter().filter(applies).map(|known| &known.name);
        if here.clone().any(|name| name.key == key) {
            return None;
        }
        here.next().map(|name| name.key.as_str())
    }
}

impl<N: Into<Name>> FromIterator<N> for Names {
    fn from_iter<I: IntoIterator<Item = N>>(names: I) -> Self {
        let mut all = Self::default();
        names.into_iter().for_each(|name| all.add(name.into()));
        all
    }
}

impl From<String> for Name {
    fn from(key: String) -> Self {
        Self { parent: None, key }
    }
}

impl From<&str> for Name {
    fn from(key: &str) -> Self {
        key.to_owned().into()
    }
}

impl fmt::Display for LookAlike {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (given, known) = (self.given.escape_debug(), self.known.escape_debug());
        write!(formatter, "the argument `{given}` is a look-alike of `{known}`; spell it exactly that way")
    }
}

/// Folds a key as the host does for its own rules: case is ignored, and so is everything from a NUL onwards.
fn folded(key: &str) -> impl Iterator<Item = char> {
    key.chars().take_while(|letter| *letter != '\0').map(|letter| {
        if letter.is_ascii() {
            return letter.to_ascii_lowercase();
        }
        // Going through upper case turns U+017F into `s`, and lower case turns U+212A into `k`.
        let mut upper = letter.to_uppercase();
        let upper = if upper.len() == 1 { upper.next().unwrap_or(letter) } else { letter };
        upper.to_lowercase().next().unwrap_or(upper)
    })
}

fn shortened(key: &str) -> String {
    key.chars().take(MAX_SHOWN_CHARS).collect()
}

#[cfg(test)]
mod tests;
