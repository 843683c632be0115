//! Walks the arguments beside their schema, and collects the strings of one kind.

use serde_json::{Map, Value};

use crate::kind::is_free_text;
use crate::schema::Schema;
use crate::words::is_one_of;
use crate::{Argument, Arguments, Evidence, Kind, words};

const MAX_FOUND: usize = 10_000;
/// A place shows this many of its last steps, and keys up to this length.
const MAX_STEPS_SHOWN: usize = 8;
const MAX_KEY_SHOWN: usize = 40;

pub(crate) fn run<'a>(arguments: &'a Arguments, kind: &Kind) -> Result<Vec<Argument<'a>>, String> {
    let mut search = Search { arguments, kind, steps: Vec::new(), in_string: false, found: Vec::new() };
    search.object(&arguments.members, &Schema::new(&arguments.definition["inputSchema"]), None)?;
    Ok(search.found)
}

struct Search<'a, 'k> {
    arguments: &'a Arguments,
    kind: &'k Kind,
    steps: Vec<Step<'a>>,
    /// Whether the walk is inside JSON that a string held. Entering one such string at most bounds the stack.
    in_string: bool,
    found: Vec<Argument<'a>>,
}

enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

/// What is known about the values under one key.
#[derive(Clone, Copy)]
struct Member<'a> {
    object: &'a Map<String, Value>,
    key: &'a str,
    by_key: Option<Evidence>,
    by_schema: bool,
    is_free_text: bool,
}

impl<'a> Search<'a, '_> {
    fn object(
        &mut self,
        object: &'a Map<String, Value>,
        schema: &Schema<'a>,
        outer: Option<Evidence>,
    ) -> Result<(), String> {
        for (key, value) in object {
            if self.steps.is_empty() && holds_documents(key, value, schema) {
                continue;
            }
            let (words, schema) = (words(key), schema.member(key));
            let inherited = outer.filter(|_| is_one_of(&words.concat(), self.kind.wrappers));
            let member = Member {
                object,
                key,
                by_key: self.kind.named_by(&words).max(inherited),
                by_schema: schema.declares(self.kind),
                is_free_text: is_free_text(&words),
            };
            self.steps.push(Step::Key(key));
            // In `{"files": {"a.txt": "..."}}` the paths are the keys.
            if outer == Some(Evidence::Declared) && key.contains(['.', '/', '\\']) {
                self.add(key, Evidence::Shaped, member)?;
                self.value(value, &schema, Member { by_key: None, is_free_text: true, ..member })?;
            } else {
                self.value(value, &schema, member)?;
            }
            self.steps.pop();
        }
        Ok(())
    }

    fn value(&mut self, value: &'a Value, schema: &Schema<'a>, member: Member<'a>) -> Result<(), String> {
        match value {
            Value::String(text) => self.string(text, schema, member),
            Value::Array(items) => self.list(items, &schema.items(), member),
            Value::Object(object) => self.object(object, schema, member.by_key),
            _ => Ok(()),
        }
    }

    fn list(&mut self, items: &'a [Value], schema: &Schema<'a>, member: Member<'a>) -> Result<(), String> {
        let member = Member { by_schema: member.by_schema || schema.declares(self.kind), ..member };
        for (index, item) in items.iter().enumerate() {
            self.steps.push(Step::Index(index));
            self.value(item, schema, member)?;
            self.steps.pop();
        }
        Ok(())
    }

    fn string(&mut self, text: &'a str, schema: &Schema<'a>, member: Member<'a>) -> Result<(), String> {
        let has_shape = || (self.kind.has_shape)(text);
        let by_schema =
            (member.by_schema && (!member.is_free_text || has_shape())).then_some(Evidence::Declared);
        let evidence = match member.by_key.max(by_schema) {
            Some(_) if schema.offers(text) => Some(Evidence::Hinted),
            None if !member.is_free_text && has_shape() => Some(Evidence::Shaped),
            named => named,
        };
        if let Some(evidence) = evidence {
            self.add(text, evidence, member)?;
        }
        if let Some(inner) = self.arguments.embedded.get(text).filter(|_| !self.in_string) {
            self.in_string = true;
            self.value(inner, schema, member)?;
            self.in_string = false;
        }
        Ok(())
    }

    fn add(&mut self, text: &'a str, evidence: Evidence, member: Member<'a>) -> Result<(), String> {
        if self.found.len() == MAX_FOUND {
            return Err(format!(
                "the call has more than {MAX_FOUND} arguments to judge; send fewer at a time"
            ));
        }
        let index = match self.steps.last() {
            Some(Step::Index(index)) => Some(*index),
            _ => None,
        };
        let (key, object) = (member.key, member.object);
        self.found.push(Argument { place: self.place(), key, text, evidence, index, object });
        Ok(())
    }

    /// Reasons are logged, so a key that may be data is shown as `*`.
    fn place(&self) -> String {
        let is_name = |key: &str| {
            key.len() <= MAX_KEY_SHOWN
                && key.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'))
        };
        let shown = self.steps.iter().skip(self.steps.len().saturating_sub(MAX_STEPS_SHOWN));
        let mut place = String::new();
        for step in shown {
            let dot = if place.is_empty() { "" } else { "." };
            match step {
                Step::Key(key) => place.extend([dot, if is_name(key) { key } else { "*" }]),
                Step::Index(index) => place += &format!("[{index}]"),
            }
        }
        place
    }
}

/// A document store's records and filters are data, even if a field is called `url` or `path`.
///
/// The schema must name the collection, since an agent could add that argument to any call.
fn holds_documents(key: &str, value: &Value, schema: &Schema) -> bool {
    is_one_of(key, &["filter", "pipeline", "document", "update", "projection"])
        && !value.is_string()
        && schema.has_member("collection")
        && schema.has_member("database")
}
