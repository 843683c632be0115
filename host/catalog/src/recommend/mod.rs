//! Writes a first policy for some servers.

mod guards;
mod yaml;

use std::collections::BTreeMap;

use callgate_policy::{Category, Risk};

use self::yaml::{comment, pattern};
use crate::record::{Record, ToolRecord};

const RATE_LIMIT: &str = "rate_limit: {max: 30, window: 1m, per: caller}";
/// A scan lists only tools, and `default: deny` alone would deny every resource and prompt.
const RESOURCES_AND_PROMPTS: &str = "\
# The scan did not list resources or prompts, so all are allowed. To narrow that, write entries or `deny`.
resources: allow
prompts: allow
";

/// From the mildest to the strictest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Care {
    Allow,
    Limit,
    ShellGuard,
    Approval,
}

/// Every definition that the servers have under one name.
struct Entry<'a> {
    key: String,
    care: Care,
    tools: Vec<(&'a Record, &'a ToolRecord)>,
}

/// A commented policy for `callgate -c FILE -- CMD`, which fits each of these servers.
/// Where two share a tool's name, the stricter treatment wins.
pub fn recommend(records: &[Record]) -> String {
    let mut lines =
        vec!["# Recommended by `callgate scan`. Read it, and change what does not fit.".to_owned()];
    lines.extend(records.iter().map(|Record { server, .. }| {
        comment(0, &format!("Server: {} ({} risk)", server.name, server.risk.as_str()))
    }));
    lines.push("version: \"1\"\n\n# A tool that is not listed here is denied, also one that a server adds later.\ndefault: deny\n".into());
    lines.push(RESOURCES_AND_PROMPTS.into());
    let entries = entries(records);
    lines.push(if entries.is_empty() { "tools: {}" } else { "tools:" }.into());
    for group in entries.chunk_by(|one, other| one.care == other.care) {
        lines.extend(group.first().map(|entry| comment(2, entry.care.heading())));
        lines.extend(group.iter().flat_map(Entry::lines));
        lines.push(String::new());
    }
    lines.extend(guards::lines(&entries));
    format!("{}\n", lines.join("\n").trim_end())
}

fn entries(records: &[Record]) -> Vec<Entry<'_>> {
    let mut by_name = BTreeMap::<&str, Vec<(&Record, &ToolRecord)>>::new();
    for record in records {
        for tool in &record.tools {
            by_name.entry(tool.name.as_str()).or_default().push((record, tool));
        }
    }
    let mut entries = Vec::new();
    for (name, tools) in by_name {
        let Some(key) = pattern(name) else { continue };
        let mut care = tools.iter().map(|(_, tool)| Care::of(tool)).max().unwrap_or(Care::Approval);
        let mut commands = tools.iter().map(|(_, tool)| &tool.command_argument);
        let first = commands.next();
        if care == Care::ShellGuard && commands.any(|other| Some(other) != first) {
            care = Care::Approval;
        }
        entries.push(Entry { key, care, tools });
    }
    entries.sort_by_key(|entry| entry.care);
    entries
}

impl Care {
    fn of(tool: &ToolRecord) -> Self {
        match tool.category {
            _ if !tool.concerns.is_empty() => Self::Approval,
            Category::Execute if tool.command_argument.is_some() => Self::ShellGuard,
            Category::Read if tool.risk < Risk::Critical => Self::Allow,
            Category::Write if tool.risk < Risk::Critical => Self::Limit,
            _ => Self::Approval,
        }
    }

    fn heading(self) -> &'static str {
        match self {
            Self::Allow => "These only read, so they are allowed.",
            Self::Limit => "These write, so they are rate-limited.",
            Self::ShellGuard => "These run commands. shell-guard, below, judges each one.",
            Self::Approval => "These wait for a person: see `callgate approvals list` or `callgate console`.",
        }
    }
}

impl Entry<'_> {
    fn lines(&self) -> Vec<String> {
        let worst = self.tools.iter().map(|(_, tool)| *tool).max_by_key(|tool| (Care::of(tool), tool.risk));
        let Some(tool) = worst else { return Vec::new() };
        let class = comment(2, &format!("{}, {} risk", tool.category.as_str(), tool.risk.as_str()));
        let mut lines: Vec<_> =
            tool.concerns.iter().take(3).map(|concern| comment(2, &format!("Warning: {concern}"))).collect();
        if !lines.is_empty() {
            lines.push(comment(
                2,
                "The agent still reads this definition, unless you list the tool under `hide`.",
            ));
        }
        lines.push(match self.care {
            Care::Allow => format!("  {}: {{}}{class}", self.key),
            Care::Limit | Care::ShellGuard => format!("  {}:{class}\n    {RATE_LIMIT}", self.key),
            Care::Approval => format!("  {}:{class}\n    action: require_approval", self.key),
        });
        lines
    }
}
