//! A config in JSON, TOML or YAML, as one kind of tree that remembers where each value was written.

mod patch;
mod toml;
mod yaml;

use std::ops::Range;
use std::path::Path;

use jsonc_parser::ast::Value as Json;
use jsonc_parser::common::Ranged;
use serde_json::Value;

pub(super) use self::patch::{Replacement, apply, patch};
use super::text;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Syntax {
    Json,
    Toml,
    Yaml,
}

#[derive(Clone)]
pub(super) struct Node {
    /// In bytes. A TOML table with a header has the span of its key.
    pub(super) span: Range<usize>,
    form: Form,
    /// Whether an edit could change more than this value, as it would under a YAML anchor.
    is_fixed: bool,
}

#[derive(Clone)]
enum Form {
    /// A scalar, or a YAML alias of any value.
    Leaf(Value),
    List(Style, Vec<Node>),
    Map(Style, Vec<Member>),
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// Between brackets or braces.
    Flow,
    /// Indented, in YAML.
    Block,
    /// Under a `[header]`, in TOML.
    Section,
    /// Made by keys such as `env.NAME`, in TOML.
    Dotted,
}

#[derive(Clone)]
pub(super) struct Member {
    pub(super) name: String,
    key: Range<usize>,
    pub(super) node: Node,
}

impl Syntax {
    pub(super) fn of(path: &Path) -> Self {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("toml") => Self::Toml,
            Some("yaml" | "yml") => Self::Yaml,
            _ => Self::Json,
        }
    }

    pub(super) fn extension(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Toml => "toml",
            Self::Yaml => "yaml",
        }
    }

    /// Returns `None` for a text with no value. An error never quotes the text, which may hold secrets.
    pub(super) fn parse(self, source: &str) -> Result<Option<Node>, String> {
        match self {
            Self::Json => Ok(text::parse(source)?.as_ref().map(json)),
            Self::Toml => toml::parse(source).map(Some),
            Self::Yaml => yaml::parse(source),
        }
    }
}

impl Node {
    fn new(span: Range<usize>, form: Form) -> Self {
        Self { span, form, is_fixed: false }
    }

    pub(super) fn value(&self) -> Value {
        match &self.form {
            Form::Leaf(value) => value.clone(),
            Form::List(_, items) => items.iter().map(Self::value).collect(),
            Form::Map(_, members) => members.iter().map(|it| (it.name.clone(), it.node.value())).collect(),
        }
    }

    /// Returns `None` unless this is a map that is written out.
    pub(super) fn members(&self) -> Option<&[Member]> {
        match &self.form {
            Form::Map(_, members) => Some(members),
            _ => None,
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<&Self> {
        self.members()?.iter().find(|member| member.name == name).map(|member| &member.node)
    }

    fn style(&self) -> Option<Style> {
        match self.form {
            Form::Leaf(_) => None,
            Form::List(style, _) | Form::Map(style, _) => Some(style),
        }
    }
}

fn json(node: &Json<'_>) -> Node {
    let form = match node {
        Json::Array(list) => Form::List(Style::Flow, list.elements.iter().map(json).collect()),
        Json::Object(object) => {
            let members = object.properties.iter().map(|member| Member {
                name: member.name.as_str().into(),
                key: member.name.start()..member.name.end(),
                node: json(&member.value),
            });
            Form::Map(Style::Flow, members.collect())
        }
        scalar => Form::Leaf(text::plain(scalar)),
    };
    Node::new(node.start()..node.end(), form)
}
