//! What the user is asked to accept, as lines that are safe to print.

use std::time::Duration;

use anstyle::{AnsiColor, Style};
use callgate_mcp::{Json, shorten};
use callgate_policy::{Definition, Pins, concerns};
use similar::{ChangeTag, TextDiff};

use super::listing::Listed;
use crate::terminal::{BAD, BOLD, DIM, GOOD, WARY, paint};

const ADDED: Style = AnsiColor::Green.on_default();
const REMOVED: Style = AnsiColor::Red.on_default();
/// A path is repeated on each line below it. Values are never cut: they are what is accepted.
const MAX_PATH_BYTES: usize = 400;
/// After this long a diff is still right, but no longer the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

/// Each tool, with its category and whatever is suspect in it.
pub(super) fn first(listed: &[Listed]) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, tool) in listed.iter().flat_map(|server| &server.tools) {
        lines.push(format!("{} {}", paint(BOLD, name), paint(DIM, tool.category().as_str())));
        lines.extend(warnings(tool));
    }
    lines
}

/// The servers that are new, and the tools that are new, changed or removed. Empty if there are none.
pub(super) fn difference(pinned: &Pins, listed: &[Listed]) -> Vec<String> {
    let mut lines = Vec::new();
    for server in listed {
        let changes = changes(pinned, server);
        if server.id != Pins::ALIASED && !pinned.0.contains_key(&server.id) {
            lines.push(heading(WARY, "new server, or a changed command line:", &server.name));
        } else if listed.len() > 1 && !changes.is_empty() {
            lines.push(heading(DIM, "server", &server.name));
        }
        lines.extend(changes);
    }
    lines
}

/// The tools of a server that is no longer pinned.
pub(super) fn dropped(id: &str, tools: &super::Tools) -> Vec<String> {
    let names = tools.keys().map(|name| heading(BAD, "removed", name));
    std::iter::once(heading(BAD, "removed server", id)).chain(names).collect()
}

fn changes(pinned: &Pins, server: &Listed) -> Vec<String> {
    let own = pinned.0.get(&server.id);
    let mut lines = Vec::new();
    for (name, tool) in &server.tools {
        let olds = match own {
            Some(own) => own.get(name).into_iter().collect(),
            // It may be a pinned server under another command line.
            None => pinned.definitions(name),
        };
        if olds.iter().any(|old| old.is_same_as(tool)) {
            continue;
        }
        let (title, before) = match olds.first() {
            Some(old) => (heading(WARY, "changed", name), outline(old)),
            None => (heading(GOOD, "new", name), Vec::new()),
        };
        lines.push(title);
        lines.extend(diff(&before, &outline(tool)));
        lines.extend(warnings(tool));
    }
    let removed = own.into_iter().flat_map(|own| own.keys()).filter(|name| !server.tools.contains_key(*name));
    lines.extend(removed.map(|name| heading(BAD, "removed", name)));
    lines
}

fn heading(style: Style, word: &str, name: &str) -> String {
    format!("{} {}", paint(style, word), paint(BOLD, name))
}

fn warnings(tool: &Definition) -> Vec<String> {
    concerns(tool.json()).iter().map(|concern| format!("  {}", paint(WARY, format!("! {concern}")))).collect()
}

fn diff(before: &[String], after: &[String]) -> Vec<String> {
    let before: Vec<&str> = before.iter().map(String::as_str).collect();
    let after: Vec<&str> = after.iter().map(String::as_str).collect();
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_slices(&before, &after);
    let mut lines = Vec::new();
    for change in diff.iter_all_changes() {
        match change.tag() {
            ChangeTag::Delete => lines.push(paint(REMOVED, format!("  - {}", change.value()))),
            ChangeTag::Insert => lines.push(paint(ADDED, format!("  + {}", change.value()))),
            ChangeTag::Equal => {}
        }
    }
    if lines.is_empty() {
        lines.push(paint(DIM, "  its JSON is written differently"));
    }
    lines
}

/// A line for each value that a pin covers, such as `inputSchema.required[]: "path"`.
fn outline(tool: &Definition) -> Vec<String> {
    let mut lines = Vec::new();
    flatten("", &tool.pinned_part(), &mut lines);
    lines
}

fn flatten(path: &str, value: &Json, lines: &mut Vec<String>) {
    let (path, known) = (shorten(path, MAX_PATH_BYTES), lines.len());
    let dot = if path.is_empty() { "" } else { "." };
    for (key, member) in value.members() {
        flatten(&format!("{path}{dot}{}", key.as_str().unwrap_or_default()), &member, lines);
    }
    for element in value.elements() {
        flatten(&format!("{path}[]"), &element, lines);
    }
    if let Some(text) = value.as_str() {
        lines.extend(text.split_inclusive('\n').map(|line| format!("{path}: {}", Json::string(line))));
    }
    if lines.len() == known {
        lines.push(format!("{path}: {value}"));
    }
}
