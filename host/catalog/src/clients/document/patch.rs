//! Turns a value of a TOML or YAML file into another by small replacements, so that comments and layout stay.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use serde_json::{Map, Value};

use super::{Form, Member, Node, Style, Syntax};
use crate::clients::text;

/// A span of the source, and what to write in its place.
pub(in crate::clients) type Replacement = (Range<usize>, String);

/// Returns `None` if a part that has to change cannot be edited safely.
pub(in crate::clients) fn patch(
    source: &str,
    syntax: Syntax,
    old: &Node,
    new: &Value,
) -> Option<Vec<Replacement>> {
    let mut patch = Patch { source, syntax, spellings: HashMap::new(), replacements: Vec::new() };
    patch.learn_spellings(old);
    patch.node(old, new)?;
    Some(patch.replacements)
}

/// Makes the replacements. Insertions at one place keep their order.
pub(in crate::clients) fn apply(source: &str, mut replacements: Vec<Replacement>) -> Option<String> {
    replacements.sort_by_key(|(span, _)| (span.start, span.end));
    let (mut done, mut from) = (String::new(), 0);
    for (span, new) in replacements {
        done.extend([source.get(from..span.start)?, &new]);
        from = span.end;
    }
    Some(done + source.get(from..)?)
}

struct Patch<'a> {
    source: &'a str,
    syntax: Syntax,
    /// How each string of the old value was written, so that one that moves keeps its quotes.
    spellings: HashMap<&'a str, &'a str>,
    replacements: Vec<Replacement>,
}

impl<'a> Patch<'a> {
    fn learn_spellings(&mut self, node: &'a Node) {
        match &node.form {
            Form::Leaf(Value::String(value)) if !node.is_fixed => {
                let written = self.source.get(node.span.clone()).unwrap_or_default();
                // A plain scalar may move between brackets, where some parsers end it at these characters.
                let is_safe =
                    !written.contains([',', '[', ']', '{', '}', '?']) && !written.starts_with(['*', ':']);
                if written.starts_with(['"', '\'']) || is_safe {
                    self.spellings.extend((!written.contains('\n')).then_some((value.as_str(), written)));
                }
            }
            Form::Leaf(_) => {}
            Form::List(_, items) => items.iter().for_each(|item| self.learn_spellings(item)),
            Form::Map(_, members) => members.iter().for_each(|member| self.learn_spellings(&member.node)),
        }
    }

    fn node(&mut self, old: &Node, new: &Value) -> Option<()> {
        match (&old.form, new) {
            _ if old.value() == *new => Some(()),
            _ if old.is_fixed => None,
            (Form::Map(style, members), Value::Object(map)) if has_parts_to_edit(old, new) => {
                self.map(old, *style, members, map)
            }
            (Form::List(style, items), Value::Array(list)) if has_parts_to_edit(old, new) => {
                self.list(*style, items, list)
            }
            (Form::List(Style::Flow, items), Value::Array(list)) if self.last_comments(old).is_some() => {
                let start = old.span.start + 1;
                let end = items.last().map_or(start, |last| last.span.end);
                let end = end + usize::from(self.source.get(end..)?.starts_with(','));
                let list: Vec<_> = list.iter().map(|item| self.write(item)).collect();
                self.replace(start..end, list.join(", "));
                Some(())
            }
            _ => is_inline(old).then(|| self.replace(old.span.clone(), self.write(new))),
        }
    }

    /// Keeps the end that both lists share, since the proxy's arguments come first.
    fn list(&mut self, style: Style, old: &[Node], new: &[Value]) -> Option<()> {
        let first = old.first().filter(|_| old.iter().all(|item| !item.is_fixed))?.span.start;
        let shared =
            old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old.value() == **new).count();
        let separator = match style {
            Style::Flow => format!(",{}", text::gap(self.source, first)),
            _ => self.new_line_like(first),
        };
        let mut items: Vec<_> = new.iter().take(new.len() - shared).map(|item| self.write(item)).collect();
        let kept = old.get(old.len() - shared);
        items.extend(kept.map(|_| String::new()));
        self.replace(
            first..kept.map_or(old.last()?.span.end, |kept| kept.span.start),
            items.join(&separator),
        );
        Some(())
    }

    fn map(&mut self, node: &Node, style: Style, old: &[Member], new: &Map<String, Value>) -> Option<()> {
        let successors = successors(old, new);
        for (index, (member, successor)) in old.iter().zip(&successors).enumerate() {
            match successor {
                Some(name) => {
                    if *name != member.name {
                        self.replace(member.key.clone(), self.key(name));
                    }
                    self.node(&member.node, new.get(*name)?)?;
                }
                None if style != Style::Flow => self.remove_lines(&member.key, &member.node)?,
                None if successors.iter().take(index).any(Option::is_some) => {
                    self.replace(old.get(index - 1)?.node.span.end..member.node.span.end, String::new());
                }
                None => self.replace(member.key.start..old.get(index + 1)?.key.start, String::new()),
            }
        }
        let last =
            old.iter().filter(|it| it.node.style() != Some(Style::Section)).max_by_key(|it| it.node.span.end);
        let (at, lead) = match last {
            Some(last) if style == Style::Flow => {
                (last.node.span.end, format!(",{}", text::gap(self.source, last.key.start)))
            }
            Some(last) => (self.line_end(last.node.span.end), self.new_line_like(last.key.start)),
            None => (self.line_end(node.span.end), self.line_break(node.span.start).into()),
        };
        let kept: HashSet<_> = successors.into_iter().flatten().collect();
        for (name, value) in new.iter().filter(|(name, _)| !kept.contains(name.as_str())) {
            self.replace(at..at, format!("{lead}{}", self.member(name, value)));
        }
        Some(())
    }

    /// Removes a member that has lines of its own.
    fn remove_lines(&mut self, key: &Range<usize>, node: &Node) -> Option<()> {
        match &node.form {
            _ if node.is_fixed => return None,
            Form::Map(style, members) if *style != Style::Flow => {
                if *style != Style::Dotted {
                    self.remove_line(key.clone());
                }
                members.iter().try_for_each(|member| self.remove_lines(&member.key, &member.node))?;
            }
            Form::List(Style::Block, items) => {
                self.remove_line(key.clone());
                items.iter().for_each(|item| self.remove_line(item.span.clone()));
            }
            _ => match self.last_comments(node) {
                Some(comments) => self.replace(key.start..node.span.end, comments.into()),
                None => self.remove_line(key.start..node.span.end),
            },
        }
        Some(())
    }

    /// Returns the comments before a list's closing bracket, where people keep the arguments that they have turned off.
    fn last_comments(&self, node: &Node) -> Option<&'a str> {
        let Form::List(Style::Flow, items) = &node.form else { return None };
        let from = items.last().map_or(node.span.start, |last| last.span.end);
        let rest = self.source.get(from..node.span.end)?.strip_suffix(']')?;
        Some(rest.get(rest.find('#')?..)?.trim_end())
    }

    /// Removes the lines that a span touches, but leaves a comment at their end.
    fn remove_line(&mut self, span: Range<usize>) {
        let (start, end) = (self.line_start(span.start), self.line_end(span.end));
        let lead = self.source.get(start..span.start).unwrap_or_default();
        let removed = match self.source.get(span.end..end).and_then(|rest| rest.find('#')) {
            Some(comment) => span.start - lead.trim_start().len()..span.end + comment,
            None => start.saturating_sub(self.line_break(start).len())..end,
        };
        self.replace(removed, String::new());
    }

    fn replace(&mut self, span: Range<usize>, new: String) {
        self.replacements.push((span, new));
    }

    fn write(&self, value: &Value) -> String {
        match value {
            Value::String(text) => match self.spellings.get(text.as_str()) {
                Some(written) => (*written).into(),
                None if self.syntax == Syntax::Toml => toml_edit::Value::from(text.as_str()).to_string(),
                None if is_plain_word(text) => text.clone(),
                None => text::quote(text),
            },
            Value::Array(items) => {
                format!("[{}]", items.iter().map(|item| self.write(item)).collect::<Vec<_>>().join(", "))
            }
            Value::Object(members) if !members.is_empty() => {
                let members: Vec<_> = members.iter().map(|(name, value)| self.member(name, value)).collect();
                format!("{{ {} }}", members.join(", "))
            }
            other => other.to_string(),
        }
    }

    fn member(&self, name: &str, value: &Value) -> String {
        let sign = if self.syntax == Syntax::Toml { " =" } else { ":" };
        format!("{}{sign} {}", self.key(name), self.write(value))
    }

    fn key(&self, name: &str) -> String {
        let is_bare = name.starts_with(|it: char| it.is_ascii_alphabetic())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_' || it == '-');
        if is_bare { name.into() } else { text::quote(name) }
    }

    /// Returns a line break and all that precedes `at` on its line: the indentation, and any dash or dotted key.
    fn new_line_like(&self, at: usize) -> String {
        format!("{}{}", self.line_break(at), self.source.get(self.line_start(at)..at).unwrap_or_default())
    }

    /// Returns the line break before the line that holds `at`, or after it if it is the first.
    fn line_break(&self, at: usize) -> &'static str {
        let start = self.line_start(at);
        let line =
            if start == 0 { self.source.split_inclusive('\n').next() } else { self.source.get(..start) };
        if line.is_some_and(|line| line.ends_with("\r\n")) { "\r\n" } else { "\n" }
    }

    fn line_start(&self, at: usize) -> usize {
        self.source.get(..at).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1)
    }

    fn line_end(&self, at: usize) -> usize {
        self.source
            .get(at..)
            .and_then(|rest| rest.find(['\r', '\n']))
            .map_or(self.source.len(), |end| at + end)
    }
}

/// Returns each old member's name in the new map, or `None` if it is removed. A new member of the same kind in the
/// same place counts as a renamed one, which keeps the comments inside it.
fn successors<'a>(old: &[Member], new: &'a Map<String, Value>) -> Vec<Option<&'a str>> {
    let old_names: HashSet<_> = old.iter().map(|member| member.name.as_str()).collect();
    let new: Vec<_> = new.iter().collect();
    let places: HashMap<_, _> =
        new.iter().enumerate().map(|(place, (name, _))| (name.as_str(), place)).collect();
    let mut next = 0;
    let successor = |member: &Member| {
        let (node, value) = (&member.node, member.node.value());
        let renamed = new.get(next).filter(|(name, new)| {
            let is_same_kind = std::mem::discriminant(&value) == std::mem::discriminant(*new);
            !old_names.contains(name.as_str()) && is_same_kind && node.style() != Some(Style::Dotted)
        });
        let place = places.get(member.name.as_str()).copied().or(renamed.map(|_| next))?;
        next = next.max(place + 1);
        let (name, new) = *new.get(place)?;
        (value == *new || is_inline(node) || has_parts_to_edit(node, new)).then_some(name.as_str())
    };
    old.iter().map(successor).collect()
}

/// Whether every version of YAML reads this as a string without quotes.
fn is_plain_word(text: &str) -> bool {
    text.starts_with(|it: char| it.is_ascii_lowercase())
        && text.chars().all(|it| it.is_ascii_lowercase() || it == '_')
        && !["true", "false", "null", "yes", "no", "on", "off", "y", "n"].contains(&text)
}

/// Whether the node can be replaced as a whole, where it stands.
fn is_inline(node: &Node) -> bool {
    matches!(node.style(), None | Some(Style::Flow)) && !node.span.is_empty()
}

fn has_parts_to_edit(old: &Node, new: &Value) -> bool {
    match (&old.form, new) {
        (Form::Map(Style::Section, _), Value::Object(_)) => true,
        (Form::Map(_, old), Value::Object(new)) => !old.is_empty() && !new.is_empty(),
        (Form::List(_, old), Value::Array(new)) => !old.is_empty() && !new.is_empty(),
        _ => false,
    }
}
