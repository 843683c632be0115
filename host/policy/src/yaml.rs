//! YAML or JSON text as a tree that remembers where each value was written.

mod json;
mod scalar;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, StrInput, Tag};

use crate::problem::{Finding, Span};
use crate::words::quote;

const MAX_DEPTH: usize = 64;
/// How much aliases may add to a file, in bytes of text plus `NODE_WEIGHT` for each value.
const MAX_EXPANSION: usize = 16 << 20;
const NODE_WEIGHT: usize = 16;

/// A value. Clones share their children, so an alias costs nothing until it is read.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) span: Span,
    pub(crate) value: Value,
    /// Size and depth with every alias expanded.
    weight: usize,
    height: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Null,
    /// Only a `plain` (unquoted) scalar can be a number or a boolean.
    Scalar {
        text: Rc<str>,
        plain: bool,
    },
    List(Rc<[Node]>),
    Map(Rc<[Member]>),
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) key: Rc<str>,
    pub(crate) key_span: Span,
    pub(crate) value: Node,
}

/// Reads the one document in `text`. Mistakes that leave the rest readable go to `errors`.
pub(crate) fn parse(text: &str, errors: &mut Vec<Finding>) -> Result<Node, Finding> {
    // The parser takes NUL for the end of the file, and would drop the rules after it.
    if let Some(offset) = text.find('\0') {
        return Err(Finding::new(
            Span::at_byte(text, offset),
            "the file contains a NUL character",
            "remove it",
        ));
    }
    let text = json::join_surrogates(text);
    Builder { parser: Parser::new_from_str(&text), anchors: HashMap::new(), expansion: 0, errors }.document()
}

/// The error for a file that has no value.
pub(crate) fn empty_document() -> Finding {
    Finding::new(Span::START, "the file is empty", "a policy starts with `version: \"1\"`")
}

impl Node {
    /// A scalar as written, whatever its type.
    pub(crate) fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar { text, .. } => Some(&**text),
            _ => None,
        }
    }

    pub(crate) fn items(&self) -> Option<&[Node]> {
        match &self.value {
            Value::List(items) => Some(&**items),
            _ => None,
        }
    }

    pub(crate) fn members(&self) -> Option<&[Member]> {
        match &self.value {
            Value::Map(members) => Some(&**members),
            _ => None,
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Node> {
        self.members()?.iter().find(|member| &*member.key == key).map(|member| &member.value)
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// Names the value in a message.
    pub(crate) fn describe(&self) -> String {
        match &self.value {
            Value::Null => "an empty value".to_owned(),
            Value::Scalar { text, plain: true } => quote(text),
            Value::Scalar { text, plain: false } => format!("the string {}", quote(text)),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a mapping".to_owned(),
        }
    }

    fn new(span: Span, value: Value) -> Self {
        let add = |(weight, height): (usize, usize), key: usize, child: &Node| {
            (weight + key + child.weight, height.max(child.height))
        };
        let (weight, height) = match &value {
            Value::Null => (0, 0),
            Value::Scalar { text, .. } => (text.len(), 0),
            Value::List(items) => items.iter().fold((0, 0), |size, item| add(size, 0, item)),
            Value::Map(members) => {
                members.iter().fold((0, 0), |size, member| add(size, member.key.len(), &member.value))
            }
        };
        Self { span, value, weight: weight + NODE_WEIGHT, height: height + 1 }
    }
}

struct Builder<'a, 'e> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    expansion: usize,
    errors: &'e mut Vec<Finding>,
}

impl<'a> Builder<'a, '_> {
    fn document(mut self) -> Result<Node, Finding> {
        let mut root = None;
        loop {
            match self.event()? {
                (Event::StreamEnd, _) => break,
                (Event::DocumentStart(_), span) if root.is_some() => {
                    let message = "the file has a second YAML document";
                    self.errors.push(Finding::new(span, message, "join the two, and remove this `---`"));
                    break;
                }
                (Event::DocumentStart(_), _) => root = self.node(0)?,
                _ => {}
            }
        }
        root.filter(|root| !root.is_null()).ok_or_else(empty_document)
    }

    fn event(&mut self) -> Result<(Event<'a>, Span), Finding> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, span_between(&span.start, &span.end))),
            Some(Err(error)) => {
                let fix = match error.info() {
                    info if info.contains("anchor") || info.contains("alias") => {
                        "put a name that starts with `*` in quotes, and an anchor before its aliases"
                    }
                    info if info.contains("tab") => "indent with spaces",
                    info if info.contains("escape") => "put text with backslashes in single quotes",
                    _ => "check the indentation, quotes and brackets here and just before",
                };
                let span = span_between(error.marker(), error.marker());
                Err(Finding::new(span, format!("not valid YAML or JSON: {}", error.info()), fix))
            }
            None => Ok((Event::StreamEnd, Span::START)),
        }
    }

    /// The next value, or `None` at the end of a list or mapping.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, Finding> {
        let (event, span) = self.event()?;
        check_depth(depth, span)?;
        let (node, anchor) = match event {
            Event::Alias(anchor) => return self.alias(anchor, span, depth).map(Some),
            Event::Scalar(text, style, anchor, tag) => {
                self.check_tag(tag.as_deref(), "str", span);
                let plain = style == ScalarStyle::Plain && tag.is_none();
                let value = match &*text {
                    "" | "~" | "null" | "Null" | "NULL" if plain => Value::Null,
                    text => Value::Scalar { text: text.into(), plain },
                };
                // The parser's span for a quoted scalar can run on over a comment.
                let width = span.width.min(text.chars().count() + 2);
                (Node::new(Span { width, ..span }, value), anchor)
            }
            Event::SequenceStart(anchor, tag) => {
                self.check_tag(tag.as_deref(), "seq", span);
                let mut items = Vec::new();
                while let Some(item) = self.node(depth + 1)? {
                    items.push(item);
                }
                (Node::new(span, Value::List(items.into())), anchor)
            }
            Event::MappingStart(anchor, tag) => {
                self.check_tag(tag.as_deref(), "map", span);
                let members = self.members(depth + 1)?;
                let span = members.first().map_or(span, |first| first.key_span);
                (Node::new(span, Value::Map(members.into())), anchor)
            }
            _ => return Ok(None),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    fn alias(&mut self, anchor: usize, span: Span, depth: usize) -> Result<Node, Finding> {
        let Some(node) = self.anchors.get(&anchor) else {
            return Err(Finding::new(span, "this alias is inside its own anchor", "write the value out"));
        };
        check_depth(depth + node.height, span)?;
        self.expansion += node.weight;
        if self.expansion > MAX_EXPANSION {
            let message = format!("aliases expand to more than {} MiB", MAX_EXPANSION >> 20);
            return Err(Finding::new(span, message, "use fewer, or cover similar tools with one glob"));
        }
        Ok(Node { span, ..node.clone() })
    }

    fn members(&mut self, depth: usize) -> Result<Vec<Member>, Finding> {
        let (mut members, mut merged) = (Vec::new(), Vec::new());
        let mut lines = HashMap::new();
        while let Some(key) = self.node(depth)? {
            let Some(mut value) = self.node(depth)? else { break };
            if value.is_null() {
                // An empty value has no place of its own.
                value.span = key.span;
            }
            let Value::Scalar { text, plain } = &key.value else {
                let message = format!("a key cannot be {}", key.describe());
                self.errors.push(Finding::new(key.span, message, "write a name, in quotes if need be"));
                continue;
            };
            if let Some(line) = lines.insert(Rc::clone(text), key.span.line) {
                let message = format!("duplicate key {}, also on line {line}", quote(text));
                self.errors.push(Finding::new(key.span, message, "join the two, or remove one"));
            } else if *plain && &**text == "<<" {
                merged = self.merged(&value);
            } else {
                members.push(Member { key: Rc::clone(text), key_span: key.span, value });
            }
        }
        members.extend(merged.into_iter().filter(|member| !lines.contains_key(&member.key)));
        Ok(members)
    }

    /// What `<<` brings in. Of several mappings, the first with a key wins.
    fn merged(&mut self, value: &Node) -> Vec<Member> {
        let mut seen = HashSet::new();
        let mut merged = Vec::new();
        for source in value.items().unwrap_or(std::slice::from_ref(value)) {
            let Some(members) = source.members() else {
                let message = "`<<` merges only mappings";
                self.errors.push(Finding::new(source.span, message, "give it an alias of a mapping"));
                continue;
            };
            merged.extend(members.iter().filter(|member| seen.insert(Rc::clone(&member.key))).cloned());
        }
        merged
    }

    fn check_tag(&mut self, tag: Option<&Tag>, harmless: &str, span: Span) {
        if tag.is_some_and(|tag| !tag.is_yaml_core_schema() || tag.suffix != harmless) {
            let fix = "remove the tag, or put text that starts with `!` in quotes";
            self.errors.push(Finding::new(span, "YAML tags are not supported", fix));
        }
    }
}

fn check_depth(depth: usize, span: Span) -> Result<(), Finding> {
    if depth > MAX_DEPTH {
        return Err(Finding::new(span, format!("values nest more than {MAX_DEPTH} deep"), "flatten them"));
    }
    Ok(())
}

fn span_between(start: &Marker, end: &Marker) -> Span {
    let width = if start.line() == end.line() { end.col().saturating_sub(start.col()) } else { 1 };
    Span { line: start.line().max(1), column: start.col() + 1, width }
}
