//! Reads TOML into the tree. Only the spans of `toml_edit` are used, since its writer changes line endings.

use std::ops::Range;

use serde_json::Value;
use toml_edit::{Document, Item, TableLike, Value as Toml};

use super::{Form, Member, Node, Style};

pub(super) fn parse(source: &str) -> Result<Node, String> {
    let document = Document::parse(source).map_err(|error| {
        let before = source.get(..error.span().unwrap_or_default().start).unwrap_or_default();
        format!("it is not valid TOML on line {}: {}", before.matches('\n').count() + 1, error.message())
    })?;
    Ok(item(document.as_item(), 0..0))
}

fn item(item: &Item, key: Range<usize>) -> Node {
    match item {
        Item::None => Node::new(key, Form::Leaf(Value::Null)),
        Item::Value(inner) => value(inner),
        Item::Table(table) if table.is_dotted() => {
            let members = members(table);
            let end = members.iter().map(|member| member.node.span.end).max().unwrap_or(key.end);
            Node::new(key.start..end, Form::Map(Style::Dotted, members))
        }
        Item::Table(table) => Node::new(key, Form::Map(Style::Section, members(table))),
        Item::ArrayOfTables(tables) => {
            let items =
                tables.iter().map(|it| Node::new(key.clone(), Form::Map(Style::Section, members(it))));
            Node { is_fixed: true, ..Node::new(key.clone(), Form::List(Style::Section, items.collect())) }
        }
    }
}

fn value(written: &Toml) -> Node {
    let form = match written {
        Toml::String(text) => Form::Leaf(text.value().as_str().into()),
        Toml::Integer(number) => Form::Leaf((*number.value()).into()),
        Toml::Float(number) => Form::Leaf((*number.value()).into()),
        Toml::Boolean(flag) => Form::Leaf((*flag.value()).into()),
        Toml::Datetime(time) => Form::Leaf(time.value().to_string().into()),
        Toml::Array(items) => Form::List(Style::Flow, items.iter().map(value).collect()),
        Toml::InlineTable(table) => Form::Map(Style::Flow, members(table)),
    };
    // Dotted keys between braces make tables that have no span of their own.
    let is_dotted = |it: &Toml| it.as_inline_table().is_some_and(|table| table.is_dotted());
    let has_dotted = written.as_inline_table().is_some_and(|table| table.iter().any(|(_, it)| is_dotted(it)));
    Node { span: written.span().unwrap_or_default(), form, is_fixed: is_dotted(written) || has_dotted }
}

fn members(table: &dyn TableLike) -> Vec<Member> {
    let member = |(name, inner): (&str, &Item)| {
        let key = table.get_key_value(name).and_then(|(key, _)| key.span()).unwrap_or_default();
        Member { name: name.into(), key: key.clone(), node: item(inner, key) }
    };
    table.iter().map(member).collect()
}
