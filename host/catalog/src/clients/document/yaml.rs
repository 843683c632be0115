//! Reads YAML into the tree.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, Span, StrInput};
use serde_json::Value;

use super::{Form, Member, Node, Style};

const MAX_DEPTH: usize = 64;
/// How much anchors and aliases may copy, in bytes of JSON.
const MAX_COPIED: usize = 1 << 20;

pub(super) fn parse(source: &str) -> Result<Option<Node>, String> {
    // The parser takes NUL for the end of the file, and would miss the servers after it.
    if source.contains('\0') {
        return Err("it contains a NUL character".into());
    }
    let mut reader = Reader::new(source);
    let mut documents = Vec::new();
    loop {
        match reader.event()?.0 {
            Event::StreamEnd => break,
            Event::DocumentStart(_) => documents.extend(reader.node(0)?),
            _ => {}
        }
    }
    documents.retain(|root| !matches!(root.form, Form::Leaf(Value::Null)));
    if documents.len() > 1 { Err("it has more than one YAML document".into()) } else { Ok(documents.pop()) }
}

struct Reader<'a> {
    source: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    /// The byte at which each character starts. The parser counts characters.
    offsets: Vec<usize>,
    /// The character at which each line starts.
    lines: Vec<usize>,
    anchors: HashMap<usize, Value>,
    copied: usize,
}

impl<'a> Reader<'a> {
    fn new(source: &'a str) -> Self {
        let offsets = source.char_indices().map(|(offset, _)| offset).collect();
        let mut lines = vec![0];
        for (index, (offset, character)) in source.char_indices().enumerate() {
            if character == '\n' || (character == '\r' && source.as_bytes().get(offset + 1) != Some(&b'\n')) {
                lines.push(index + 1);
            }
        }
        Self {
            source,
            parser: Parser::new_from_str(source),
            offsets,
            lines,
            anchors: HashMap::new(),
            copied: 0,
        }
    }

    fn event(&mut self) -> Result<(Event<'a>, Span), String> {
        let event = self.parser.next_event().unwrap_or(Ok((Event::StreamEnd, Span::default())));
        event.map_err(|error| {
            format!("it is not valid YAML on line {}: {}", error.marker().line(), error.info())
        })
    }

    /// Returns the next value, or `None` at the end of a list or map.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, String> {
        if depth > MAX_DEPTH {
            return Err(format!("its values nest more than {MAX_DEPTH} deep"));
        }
        let (event, span) = self.event()?;
        let (start, end) = (self.offset(&span.start), self.offset(&span.end));
        let (mut node, anchor, tag) = match event {
            Event::Alias(anchor) => {
                let value = self.anchors.get(&anchor).cloned().ok_or("an alias is inside its own anchor")?;
                (Node::new(start..end, Form::Leaf(self.count_copy(value)?)), 0, None)
            }
            Event::Scalar(text, style, anchor, tag) => (self.scalar(&text, style, start, end), anchor, tag),
            Event::SequenceStart(anchor, tag) => {
                let mut items = Vec::new();
                while let Some(item) = self.node(depth + 1)? {
                    items.push(item);
                }
                let (style, end) = self.extent(start, items.last());
                (Node::new(start..end, Form::List(style, items)), anchor, tag)
            }
            Event::MappingStart(anchor, tag) => {
                let members = self.members(depth + 1)?;
                let (style, end) = self.extent(start, members.last().map(|last| &last.node));
                (Node::new(start..end, Form::Map(style, members)), anchor, tag)
            }
            _ => return Ok(None),
        };
        node.is_fixed |= anchor != 0 || tag.is_some();
        if anchor != 0 {
            let value = self.count_copy(node.value())?;
            self.anchors.insert(anchor, value);
        }
        Ok(Some(node))
    }

    fn members(&mut self, depth: usize) -> Result<Vec<Member>, String> {
        let (mut members, mut seen) = (Vec::new(), HashSet::new());
        while let Some(key) = self.node(depth)? {
            let Some(mut node) = self.node(depth)? else { break };
            if node.span.is_empty() {
                node.span = key.span.end..key.span.end;
            }
            let name = key.value();
            let name = name.as_str().map_or_else(|| name.to_string(), String::from);
            if !seen.insert(name.clone()) {
                return Err(format!("it has the key {name:?} twice"));
            }
            members.push(Member { name, key: key.span, node });
        }
        Ok(members)
    }

    fn scalar(&self, text: &str, style: ScalarStyle, start: usize, end: usize) -> Node {
        let written = self.source.get(start..end).unwrap_or_default();
        let (value, length) = match style {
            // The parser gives a missing value the span of a neighbour.
            ScalarStyle::Plain if text.is_empty() || (text == "~" && written != "~") => (Value::Null, 0),
            ScalarStyle::Plain => (plain(text), written.trim_end().len()),
            ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted => (text.into(), quoted_length(written)),
            _ => (text.into(), written.trim_end().len()),
        };
        let is_fixed = matches!(style, ScalarStyle::Literal | ScalarStyle::Folded);
        Node { span: start..start + length, form: Form::Leaf(value), is_fixed }
    }

    /// Returns the style of a list or map, and where it ends.
    fn extent(&self, start: usize, last: Option<&Node>) -> (Style, usize) {
        let mut end = last.map_or(start + 1, |last| last.span.end);
        if !matches!(self.source.as_bytes().get(start), Some(b'[' | b'{')) {
            return (Style::Block, end);
        }
        let mut is_comment = false;
        for byte in self.source.as_bytes().get(end..).unwrap_or_default() {
            end += 1;
            is_comment = *byte == b'#' || (is_comment && *byte != b'\n');
            if !is_comment && matches!(byte, b']' | b'}') {
                break;
            }
        }
        (Style::Flow, end)
    }

    fn offset(&self, marker: &Marker) -> usize {
        let line = self.lines.get(marker.line().saturating_sub(1));
        line.and_then(|line| self.offsets.get(line + marker.col())).copied().unwrap_or(self.source.len())
    }

    fn count_copy(&mut self, value: Value) -> Result<Value, String> {
        self.copied += value.to_string().len();
        if self.copied > MAX_COPIED { Err("its aliases expand to more than 1 MiB".into()) } else { Ok(value) }
    }
}

/// Only a number that is written in the usual way is read as one, so that an argument such as `1.10` keeps its text.
fn plain(text: &str) -> Value {
    match text {
        "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => text
            .parse::<i64>()
            .ok()
            .filter(|it| it.to_string() == text)
            .map_or_else(|| text.into(), Value::from),
    }
}

/// The parser's span of a quoted scalar can run on over a comment.
fn quoted_length(written: &str) -> usize {
    let mut bytes = written.bytes().enumerate().peekable();
    let quote = bytes.next().map(|(_, byte)| byte);
    while let Some((offset, byte)) = bytes.next() {
        let next = bytes.peek().map(|(_, next)| *next);
        if matches!((quote, byte, next), (Some(b'"'), b'\\', _) | (Some(b'\''), b'\'', Some(b'\''))) {
            bytes.next();
        } else if Some(byte) == quote {
            return offset + 1;
        }
    }
    written.len()
}
