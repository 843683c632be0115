//! Follows a tool's JSON Schema down to one argument.

use serde_json::Value;

use crate::{Evidence, Kind, words};

/// Bounds the work for each value, whatever cycles and alternatives a schema has.
const MAX_ALTERNATIVES: usize = 64;

/// Every part of a schema that may describe one value.
pub(crate) struct Schema<'a> {
    root: &'a Value,
    parts: Vec<&'a Value>,
}

impl<'a> Schema<'a> {
    pub(crate) fn new(root: &'a Value) -> Self {
        Self::expanded(root, [root].into_iter())
    }

    pub(crate) fn member(&self, key: &str) -> Self {
        let described = |part: &&'a Value| part["properties"].get(key).or(part.get("additionalProperties"));
        Self::expanded(self.root, self.parts.iter().filter_map(described))
    }

    pub(crate) fn has_member(&self, key: &str) -> bool {
        self.parts.iter().any(|part| part["properties"].get(key).is_some())
    }

    pub(crate) fn items(&self) -> Self {
        let lists = self.parts.iter().flat_map(|part| [&part["items"], &part["prefixItems"]]);
        let each = |items: &'a Value| items.as_array().map_or(std::slice::from_ref(items), Vec::as_slice);
        Self::expanded(self.root, lists.flat_map(each))
    }

    /// Whether a format, a title or a description says that the value is of this kind.
    pub(crate) fn declares(&self, kind: &Kind) -> bool {
        let texts = |keys: [&'static str; 2]| {
            self.parts.iter().flat_map(move |part| keys.into_iter().filter_map(|key| part[key].as_str()))
        };
        texts(["format", "contentMediaType"]).any(|format| kind.formats.contains(&format))
            || texts(["title", "description"])
                .any(|text| kind.named_by(&words(first_clause(text))) == Some(Evidence::Declared))
    }

    /// Whether the value is one of a fixed set, as an editor's `command` is.
    pub(crate) fn offers(&self, text: &str) -> bool {
        let choices = self.parts.iter().filter_map(|part| part["enum"].as_array()).flatten();
        choices.take(MAX_ALTERNATIVES).any(|choice| choice == text)
    }

    fn expanded(root: &'a Value, start: impl Iterator<Item = &'a Value>) -> Self {
        let mut parts: Vec<_> = start.filter(|part| part.is_object()).take(MAX_ALTERNATIVES).collect();
        let mut next = 0;
        while let Some(&part) = parts.get(next) {
            let target = part["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
            let lists = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| part[key].as_array());
            let room = MAX_ALTERNATIVES - parts.len();
            parts.extend(target.into_iter().chain(lists.flatten()).take(room));
            next += 1;
        }
        Self { root, parts }
    }
}

/// The text up to the first punctuation, without a leading "Optional:" or the like.
fn first_clause(text: &str) -> &str {
    let is_remark =
        |clause: &str| ["", "optional", "required"].iter().any(|word| clause.eq_ignore_ascii_case(word));
    let clauses = text.split(['.', ',', ':', ';', '(', ')', '[', ']', '\n']).take(4);
    clauses.map(str::trim).find(|clause| !is_remark(clause)).unwrap_or_default()
}
