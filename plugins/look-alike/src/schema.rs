//! The keys that a tool's JSON Schema declares at one place in the arguments.

use std::collections::BTreeSet;
use std::ptr;

use serde_json::{Map, Value};

/// Every subschema that may apply to one value. Alternatives are united, since a server may take any of them.
pub(crate) struct Schema<'a> {
    root: Option<&'a Value>,
    parts: Vec<&'a Map<String, Value>>,
    is_top: bool,
}

impl<'a> Schema<'a> {
    pub(crate) fn new(root: Option<&'a Value>) -> Self {
        Self { is_top: true, ..Self::expanded(root, root.into_iter().collect()) }
    }

    pub(crate) fn of_member(&self, key: &str) -> Self {
        let mut found: Vec<_> = self.objects("properties").filter_map(|members| members.get(key)).collect();
        if found.is_empty() {
            found.extend(self.values("additionalProperties"));
            found.extend(self.objects("patternProperties").flat_map(Map::values));
        }
        Self::expanded(self.root, found)
    }

    pub(crate) fn of_elements(&self) -> Self {
        Self::expanded(self.root, self.values("items").chain(self.values("prefixItems")).collect())
    }

    pub(crate) fn declares(&self, key: &str) -> bool {
        self.objects("properties").any(|members| members.contains_key(key))
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &'a str> {
        self.objects("properties").flat_map(Map::keys).map(String::as_str)
    }

    /// Whether this is a map whose keys the caller chooses, such as HTTP headers. The arguments themselves never are.
    pub(crate) fn is_free_form(&self) -> bool {
        let mut others = self.values("additionalProperties").chain(self.values("patternProperties"));
        !self.is_top && self.keys().next().is_none() && others.any(|schema| *schema != false)
    }

    /// Follows references and combinations. Each subschema is taken once, so a cycle of references ends.
    fn expanded(root: Option<&'a Value>, mut pending: Vec<&'a Value>) -> Self {
        let mut parts = Vec::new();
        let mut seen = BTreeSet::new();
        while let Some(schema) = pending.pop() {
            match schema {
                _ if !seen.insert(ptr::from_ref(schema)) => {}
                Value::Array(schemas) => pending.extend(schemas),
                Value::Object(part) => {
                    let combined = ["allOf", "anyOf", "oneOf", "then", "else"];
                    pending.extend(combined.into_iter().filter_map(|keyword| part.get(keyword)));
                    pending.extend(root.and_then(|root| referred_to(part, root)));
                    parts.push(part);
                }
                _ => {}
            }
        }
        Self { root, parts, is_top: false }
    }

    fn values(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        self.parts.iter().filter_map(move |part| part.get(keyword))
    }

    fn objects(&self, keyword: &str) -> impl Iterator<Item = &'a Map<String, Value>> {
        self.values(keyword).filter_map(Value::as_object)
    }
}

fn referred_to<'a>(part: &Map<String, Value>, root: &'a Value) -> Option<&'a Value> {
    root.pointer(part.get("$ref")?.as_str()?.strip_prefix('#')?)
}
