//! The bundled guards that fit the tools.

use std::collections::{BTreeMap, BTreeSet};

use callgate_os::places::FOREIGN_SEPARATORS;

use super::yaml::{comment, list, quoted};
use super::{Care, Entry};

/// None of them writes, runs another program or shows what is in a file.
const READ_ONLY: &str = "[ls, pwd, echo, whoami, uname, which]";

#[derive(Default)]
struct Paths<'a> {
    keys: Vec<&'a str>,
    arguments: BTreeSet<&'a str>,
}

pub(super) fn lines(entries: &[Entry<'_>]) -> Vec<String> {
    let mut by_argument = BTreeMap::<&str, Vec<&str>>::new();
    let mut by_roots = BTreeMap::<BTreeSet<&str>, Paths<'_>>::new();
    for entry in entries {
        let command = entry.tools.iter().find_map(|(_, tool)| tool.command_argument.as_deref());
        if let Some(argument) = command.filter(|_| entry.care == Care::ShellGuard) {
            by_argument.entry(argument).or_default().push(&entry.key);
        }
        let arguments: Vec<&str> =
            entry.tools.iter().flat_map(|(_, tool)| &tool.path_arguments).map(String::as_str).collect();
        if !arguments.is_empty() {
            let folders =
                entry.tools.iter().flat_map(|(record, _)| &record.server.folders).map(String::as_str);
            let paths = by_roots.entry(folders.filter(|folder| can_be_root(folder)).collect()).or_default();
            paths.keys.push(&entry.key);
            paths.arguments.extend(arguments);
        }
    }
    let mut lines = Vec::new();
    for (index, (argument, keys)) in by_argument.iter().enumerate() {
        lines
            .push(comment(2, "A command made of these programs runs at once. Any other waits for a person."));
        lines.push(head("shell-guard", index, keys));
        lines.push(format!(
            "      argument: {}\n      allow: {READ_ONLY}\n      otherwise: require_approval",
            quoted(argument)
        ));
    }
    for (index, (roots, paths)) in by_roots.iter().enumerate() {
        lines.push(comment(2, "Keeps paths off secret files, such as .env and .ssh, and inside `roots`."));
        lines.push(head("path-guard", index, &paths.keys));
        lines.push(format!("      arguments: {}", list(paths.arguments.iter().copied())));
        lines.extend(places(roots));
    }
    if !lines.is_empty() {
        lines.insert(0, "plugins:".into());
    }
    lines
}

fn head(guard: &str, index: usize, keys: &[&str]) -> String {
    let name = if index == 0 { String::new() } else { format!("\n    name: {guard}-{}", index + 1) };
    let tools: String = keys.iter().map(|key| format!("\n      - {key}")).collect();
    format!("  - builtin: {guard}{name}\n    tools:{tools}\n    settings:")
}

fn places(roots: &BTreeSet<&str>) -> Vec<String> {
    let Some(first) = roots.first() else {
        return vec![
            comment(6, "The scan found no folder to use. Add `roots: [FOLDER]`, and replace this stand-in"),
            comment(6, "with the folder where the server starts relative paths."),
            "      base: /server".into(),
        ];
    };
    let mut lines = vec![format!("      roots: {}", list(roots.iter().copied()))];
    if roots.len() == 1 {
        lines.push(comment(6, "Where the server starts relative paths. Remove it to refuse them."));
        lines.push(format!("      base: {}", quoted(first)));
    } else {
        lines.push(comment(6, "Relative paths are refused until `base` says where the server starts them."));
    }
    lines
}

/// path-guard refuses a policy with a root that a server could read in two ways.
fn can_be_root(folder: &str) -> bool {
    let is_odd = |c: char| c.is_control() || "*$%\"".contains(c) || FOREIGN_SEPARATORS.contains(&c);
    !folder.contains(is_odd) && !folder.split(['/', '\\']).any(|name| name.ends_with(['.', ' ', '\'']))
}
