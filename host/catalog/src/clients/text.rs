//! Edits JSON with comments by spans, so that whatever is not edited stays as it was written.

use jsonc_parser::ast::{Object, Value as Node};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use serde_json::Value;

pub(super) fn parse(text: &str) -> Result<Option<Node<'_>>, String> {
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let parsed = parse_to_ast(text, &CollectOptions::default(), &options);
    parsed.map(|parsed| parsed.value).map_err(|error| error.to_string())
}

/// Returns null for a text that is not JSON.
pub(super) fn value(text: &str) -> Value {
    parse(text).ok().flatten().map_or(Value::Null, |node| plain(&node))
}

pub(super) fn quote(text: &str) -> String {
    Value::from(text).to_string()
}

/// The source of one object. An edit gives `None` when the key that it needs is not there.
#[derive(Clone)]
pub(super) struct ObjectText(String);

impl ObjectText {
    pub(super) fn new(text: &str) -> Self {
        Self(text.into())
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn value(&self) -> Value {
        value(&self.0)
    }

    pub(super) fn keys(&self) -> Vec<String> {
        let members = self.object().map(|object| object.properties).unwrap_or_default();
        members.iter().map(|member| member.name.as_str().to_owned()).collect()
    }

    /// A member's value, as written.
    pub(super) fn raw(&self, key: &str) -> Option<String> {
        Some(self.object()?.get(key)?.value.text(&self.0).to_owned())
    }

    /// The same, with `empty` for a member that is missing or null.
    pub(super) fn raw_or(&self, key: &str, empty: &str) -> String {
        self.raw(key).filter(|raw| raw != "null").unwrap_or_else(|| empty.into())
    }

    pub(super) fn rename(&mut self, key: &str, new: &str) -> Option<()> {
        let span = self.object()?.get(key)?.name.range();
        self.0.replace_range(span.start..span.end, &quote(new));
        Some(())
    }

    /// Replaces a member's value, or adds the member at the end.
    pub(super) fn set(&mut self, key: &str, raw: &str) -> Option<()> {
        let (start, end, new) = {
            let object = self.object()?;
            match (object.get(key), object.properties.last()) {
                (Some(member), _) => (member.value.start(), member.value.end(), raw.to_owned()),
                (None, Some(last)) => {
                    (last.end(), last.end(), format!(",{}{}: {raw}", gap(&self.0, last.start()), quote(key)))
                }
                (None, None) => (object.start() + 1, object.start() + 1, format!("{}: {raw}", quote(key))),
            }
        };
        self.0.replace_range(start..end, &new);
        Some(())
    }

    /// Removes a member and one comma, and leaves the comments around them.
    pub(super) fn remove(&mut self, key: &str) -> Option<()> {
        let (start, end, previous) = {
            let object = self.object()?;
            let member = object.get(key)?;
            let previous = object.properties.iter().map(|it| it.end()).rfind(|end| *end <= member.start());
            (member.start(), member.end(), previous)
        };
        let (before, after) = (self.0.get(..start)?, self.0.get(end..)?);
        // Text that follows on the same line must not be pulled up into a line comment.
        let ends_line = after.trim_start_matches([',', ' ', '\t']).starts_with(['\r', '\n']);
        let from = if ends_line { before.trim_end().len() } else { before.trim_end_matches(' ').len() };
        let following = comma(&self.0, end);
        if let Some(at) = following {
            self.0.remove(at);
        }
        self.0.replace_range(from..end, "");
        if following.is_none()
            && let Some(at) = previous.and_then(|end| comma(&self.0, end))
        {
            self.0.remove(at);
        }
        Some(())
    }

    fn object(&self) -> Option<Object<'_>> {
        match parse(&self.0).ok()?? {
            Node::Object(object) => Some(object),
            _ => None,
        }
    }
}

/// The source of a list, with these elements put first.
pub(super) fn prepend(list: &str, elements: &[String]) -> Option<String> {
    let first = parse(list).ok()??.as_array()?.elements.first().map(|it| it.start());
    let new: String = match first {
        Some(at) => elements.iter().map(|element| format!("{element},{}", gap(list, at))).collect(),
        None => elements.join(", "),
    };
    let (before, after) = list.split_at_checked(first.unwrap_or(1))?;
    Some(format!("{before}{new}{after}"))
}

/// The source of the element at `index`, and of the list without it and those before it.
pub(super) fn split(list: &str, index: usize) -> Option<(String, String)> {
    let node = parse(list).ok()??;
    let elements = &node.as_array()?.elements;
    let element = elements.get(index)?;
    let rest = list.get(comma(list, element.end()).map_or(element.end(), |at| at + 1)..)?;
    Some((
        element.text(list).into(),
        format!("{}{}", list.get(..elements.first()?.start())?, rest.trim_start()),
    ))
}

/// The source of a list without the first element that has this value.
pub(super) fn without(list: &str, unwanted: &Value) -> Option<String> {
    let node = parse(list).ok()??;
    let element = node.as_array()?.elements.iter().find(|element| plain(element) == *unwanted)?;
    let before = list.get(..element.start())?;
    Some(match comma(list, element.end()) {
        Some(at) => format!("{before}{}", list.get(at + 1..)?.trim_start()),
        None => format!("{}{}", before.trim_end().trim_end_matches(','), list.get(element.end()..)?),
    })
}

/// What to put after a comma, for a new neighbour to line up with what starts at `at`.
pub(super) fn gap(text: &str, at: usize) -> &str {
    let before = text.get(..at).unwrap_or_default();
    let line = before.trim_end_matches([' ', '\t']).strip_suffix('\n');
    line.and_then(|line| before.get(line.trim_end_matches('\r').len()..)).unwrap_or(" ")
}

/// Where the next token is, if it is a comma.
fn comma(text: &str, from: usize) -> Option<usize> {
    let mut rest = text.get(from..)?;
    loop {
        rest = rest.trim_start();
        rest = if let Some(comment) = rest.strip_prefix("//") {
            comment.split_once('\n')?.1
        } else if let Some(comment) = rest.strip_prefix("/*") {
            comment.split_once("*/")?.1
        } else {
            return rest.starts_with(',').then_some(text.len() - rest.len());
        };
    }
}

pub(super) fn plain(node: &Node<'_>) -> Value {
    match node {
        Node::StringLit(text) => Value::String(text.value.to_string()),
        Node::NumberLit(number) => number.value.parse().unwrap_or(Value::Null),
        Node::BooleanLit(flag) => Value::Bool(flag.value),
        Node::NullKeyword(_) => Value::Null,
        Node::Array(list) => Value::Array(list.elements.iter().map(plain).collect()),
        Node::Object(object) => Value::Object(
            object
                .properties
                .iter()
                .map(|member| (member.name.as_str().to_owned(), plain(&member.value)))
                .collect(),
        ),
    }
}
