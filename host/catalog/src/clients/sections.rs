//! Finds the servers' entries in a config, and refuses a file whose servers could be missed.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::dialect::{self, Dialect};
use super::document::{Member, Node, Syntax};
use super::remote::url_key;
use super::shape::Shape;
use super::text::ObjectText;

const NOT_UNDERSTOOD: &str = "Callgate does not know its format: it has no `mcpServers`, `servers`, `mcp`, \
    `mcp_servers`, `context_servers` or `extensions`, and not all of its members are servers";

/// One server in a config.
pub(super) struct Entry {
    pub(super) name: String,
    /// The folder, for a server in one of Claude Code's per-project sections.
    pub(super) project: Option<PathBuf>,
    /// The object that holds the command or the URL.
    pub(super) node: Node,
    /// The whole entry, which is more than `node` where a client nests the command.
    pub(super) whole: Value,
    pub(super) shape: Shape,
    pub(super) dialect: Dialect,
    /// `node` as JSON in the common shape.
    pub(super) text: ObjectText,
}

/// A map from names to servers.
struct Section<'a> {
    key: &'a str,
    project: Option<&'a str>,
    servers: Vec<&'a Member>,
}

pub(super) fn entries(path: &Path, source: &str) -> Result<Vec<Entry>, String> {
    let (syntax, dialect) = (Syntax::of(path), Dialect::of(path));
    let Some(root) = syntax.parse(source)? else { return Ok(Vec::new()) };
    let members = root.members().ok_or("its top level is not an object")?;
    let mut sections = Vec::new();
    for member in members {
        sections.extend(sections_under(member, syntax)?);
    }
    if sections.iter().all(|section| section.servers.is_empty()) {
        if let Some(Member { name, .. }) = members.iter().find(|it| is_misspelt_section(it, &sections)) {
            return Err(format!("it seems to have servers under {name:?}, which Callgate does not know"));
        }
        let others: Vec<_> = members.iter().filter(|it| !is_remark(it) && it.name != "inputs").collect();
        if others.iter().all(|member| is_server(&member.node)) {
            sections = vec![Section { key: "", project: None, servers: others }];
        } else if sections.is_empty() && !dialect::holds_other_settings(path) {
            return Err(NOT_UNDERSTOOD.into());
        }
    }
    let servers = sections.iter().flat_map(|section| section.servers.iter().map(move |it| (section, it)));
    Ok(servers.filter_map(|(section, member)| entry(section, member, source, syntax, dialect)).collect())
}

fn sections_under(member: &Member, syntax: Syntax) -> Result<Vec<Section<'_>>, String> {
    let inner = member.node.members().unwrap_or_default();
    match (member.name.as_str(), syntax) {
        ("mcpServers" | "servers" | "mcp.servers" | "context_servers", _)
        | ("mcp_servers", Syntax::Toml)
        | ("extensions", Syntax::Yaml) => Ok(vec![section(member, None)?]),
        ("mcp", _) => {
            if member.node.get("serverCommand").is_some_and(|command| command.value().is_string()) {
                return Err("`mcp.serverCommand` starts a server; move it to `mcpServers`".into());
            }
            // VS Code has `mcp.servers`, and opencode has its servers directly under `mcp`.
            if inner.is_empty() {
                return Ok(vec![section(member, None)?]);
            }
            let (nested, direct): (Vec<_>, Vec<_>) =
                inner.iter().partition(|it| it.name == "servers" && !is_server(&it.node));
            let servers = direct.into_iter().filter(|it| starts_something(&it.node)).collect();
            let nested = nested.into_iter().map(|it| section(it, None));
            nested.chain([Ok(Section { key: "mcp", project: None, servers })]).collect()
        }
        ("projects", Syntax::Json) => {
            let mut sections = Vec::new();
            for project in inner {
                for own in
                    project.node.members().unwrap_or_default().iter().filter(|it| it.name == "mcpServers")
                {
                    sections.push(section(own, Some(&project.name))?);
                }
            }
            Ok(sections)
        }
        _ => Ok(Vec::new()),
    }
}

fn section<'a>(
    Member { name: key, node, .. }: &'a Member,
    project: Option<&'a str>,
) -> Result<Section<'a>, String> {
    let is_empty = || node.value().is_null() || node.value().as_array().is_some_and(Vec::is_empty);
    let members = node.members().or_else(|| is_empty().then_some(&[]));
    let members = members.ok_or_else(|| format!("`{key}` is not an object of named servers"))?;
    let mut servers = Vec::new();
    for member in members.iter().filter(|member| !is_remark(member)) {
        match member.node.value() {
            Value::Null => {}
            Value::Object(_) => servers.push(member),
            _ => return Err(format!("{:?} in `{key}` is not an object, so it is not a server", member.name)),
        }
    }
    Ok(Section { key, project, servers })
}

/// Returns `None` for a part of Goose itself.
fn entry(
    section: &Section,
    member: &Member,
    source: &str,
    syntax: Syntax,
    dialect: Dialect,
) -> Option<Entry> {
    let whole = member.node.value();
    let kind = whole.get("type").and_then(Value::as_str);
    let nested = |key: &str| member.node.get(key).filter(|node| node.members().is_some());
    let is_opencode = matches!(kind, Some("local" | "remote")) && section.key == "mcp"
        || whole.get("command").is_some_and(Value::is_array)
        || dialect == Dialect::Opencode;
    let (shape, dialect, node) = match section.key {
        "extensions" if matches!(kind, Some("builtin" | "platform" | "frontend")) => return None,
        "extensions" => (Shape::Goose, Dialect::Goose, None),
        "mcp_servers" => (Shape::Codex, Dialect::Codex, None),
        "context_servers" if nested("command").is_some() => {
            (Shape::ZedNested, Dialect::Zed, nested("command"))
        }
        "context_servers" => (Shape::Zed, Dialect::Zed, None),
        _ if is_opencode => (Shape::Opencode, Dialect::Opencode, None),
        _ => (Shape::Common, dialect, nested("transport").filter(|node| starts_something(node))),
    };
    let node = node.unwrap_or(&member.node).clone();
    let written = match syntax {
        Syntax::Json => ObjectText::new(source.get(node.span.clone())?),
        _ => ObjectText::new(&node.value().to_string()),
    };
    let text = shape.to_common(&written).unwrap_or(written);
    let project = section.project.map(PathBuf::from);
    Some(Entry { name: member.name.clone(), project, node, whole, shape, dialect, text })
}

fn starts_something(node: &Node) -> bool {
    node.members().is_some_and(|members| {
        members.iter().any(|member| member.name == "command") || url_key(&node.value()).is_some()
    })
}

/// Other things have a `url` or a `command` too, such as a package's `repository`, but they have another `type`.
fn is_server(node: &Node) -> bool {
    let kinds = ["stdio", "local", "remote", "http", "sse", "ws", "streamable-http", "streamableHttp"];
    let is_known = |kind: &Node| kinds.iter().any(|known| kind.value() == *known);
    node.get("transport").is_some_and(starts_something)
        || (starts_something(node) && node.get("type").is_none_or(is_known))
}

/// JSON has no comments, so people write them as members.
fn is_remark(member: &Member) -> bool {
    (member.name.starts_with(['/', '_', '$', '#']) || member.name == "comment")
        && member.node.members().is_none()
}

fn is_misspelt_section(member: &Member, sections: &[Section]) -> bool {
    let letters: String = member.name.to_lowercase().chars().filter(char::is_ascii_alphabetic).collect();
    matches!(letters.trim_end_matches('s'), "mcpserver" | "contextserver")
        && sections.iter().all(|section| section.key != member.name)
}
