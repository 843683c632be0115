//! One tool's entry in the recommended policy.

use callgate_policy::{Category, Risk};

use super::yaml::{comment, pattern, scalar};
use crate::advice::{Advice, Exception, Handling, Trigger};
use crate::record::{Record, ToolRecord};

const RATE_LIMIT: &str = "rate_limit: 30/minute";
const MAX_WARNINGS: usize = 3;

/// What the policy says about a name, which several servers may have.
pub(super) struct Entry<'a> {
    pub(super) key: String,
    /// The place of `record` among the servers.
    pub(super) position: usize,
    pub(super) record: &'a Record,
    pub(super) handling: Handling,
    pub(super) takes_command: bool,
    pub(super) takes_sql: bool,
    tool: &'a ToolRecord,
    exceptions: Vec<Exception>,
}

impl<'a> Entry<'a> {
    /// Gives nothing for a name that is too long to be a key.
    pub(super) fn new(position: usize, record: &'a Record, tool: &'a ToolRecord) -> Option<Self> {
        let Advice { handling, exceptions, takes_command, takes_sql } =
            tool.advice.clone().unwrap_or_else(|| by_class(tool));
        let handling = if tool.concerns.is_empty() { handling } else { Handling::Approval };
        Some(Self {
            key: pattern(&tool.name)?,
            position,
            record,
            handling,
            takes_command,
            takes_sql,
            tool,
            exceptions,
        })
    }

    /// The stricter of two entries for one name, with the guards and exceptions of both.
    pub(super) fn merge(self, other: Self) -> Self {
        let strictness = |entry: &Self| (entry.handling, entry.tool.concerns.len());
        let (mut kept, milder) =
            if strictness(&other) > strictness(&self) { (other, self) } else { (self, other) };
        kept.takes_command |= milder.takes_command;
        kept.takes_sql |= milder.takes_sql;
        kept.exceptions.extend(milder.exceptions);
        kept.exceptions.sort();
        kept.exceptions.dedup();
        kept
    }

    pub(super) fn name(&self) -> &'a str {
        &self.tool.name
    }

    /// Whether the entry itself makes any call wait.
    pub(super) fn can_hold(&self) -> bool {
        self.handling == Handling::Approval || !self.exceptions.is_empty()
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let (key, mut lines) = (&self.key, self.warnings());
        let limit = if self.handling == Handling::Write { RATE_LIMIT } else { "" };
        if self.handling == Handling::Approval {
            lines.push(format!(
                "  {key}: {{action: require_approval, reason: {}}}",
                scalar(reason(self.tool))
            ));
        } else if self.exceptions.is_empty() {
            lines.push(format!("  {key}: {{{limit}}}"));
        } else {
            lines.push(format!("  {key}:"));
            lines.extend((!limit.is_empty()).then(|| format!("    {limit}")));
            lines.push("    rules:".into());
            lines.extend(self.exceptions.iter().map(rule));
        }
        lines
    }

    fn warnings(&self) -> Vec<String> {
        let concerns = self.tool.concerns.iter().take(MAX_WARNINGS);
        let mut lines: Vec<_> = concerns.map(|concern| comment(2, &format!("Warning: {concern}"))).collect();
        if !lines.is_empty() {
            lines.push(comment(
                2,
                "The agent still reads this definition, unless you list the tool under `hide`.",
            ));
        }
        lines
    }
}

/// What can be told from a stored record that has no advice.
fn by_class(tool: &ToolRecord) -> Advice {
    let handling = match tool.category {
        Category::Execute if tool.command_argument.is_some() => Handling::Command,
        Category::Read if tool.risk < Risk::High => Handling::Read,
        Category::Write if tool.risk < Risk::High => Handling::Write,
        _ => Handling::Approval,
    };
    Advice { handling, takes_command: handling == Handling::Command, ..Advice::default() }
}

/// What the approver is told.
fn reason(tool: &ToolRecord) -> &'static str {
    match tool.category {
        _ if !tool.concerns.is_empty() => "Its definition is suspicious",
        Category::Read if tool.risk >= Risk::High => "It may return credentials",
        Category::Write => "It may change production, access or many records",
        Category::Execute => "It runs code or jobs",
        Category::Destructive => "It deletes or overwrites",
        Category::Financial => "It moves money",
        Category::Read | Category::Other => "Its definition does not show that it is harmless",
    }
}

fn rule(Exception { argument, trigger }: &Exception) -> String {
    let path = format!("args.{argument}");
    let condition = |path: &str, test: &str| format!("{{path: {}, {test}}}", scalar(path));
    let matches = |regex: &str| condition(&path, &format!("op: regex, value: '{regex}'"));
    let (when, reason) = match trigger {
        Trigger::Present => {
            (condition(&path, "op: exists, value: true"), format!("No guard can judge its `{argument}`"))
        }
        Trigger::Enabled => {
            (condition(&path, "op: eq, value: true, optional: true"), format!("It sets `{argument}`"))
        }
        Trigger::MainBranch => {
            (matches("(^|/)(main|master|trunk|prod|production)$|^$"), "It writes to the main branch".into())
        }
        Trigger::Secrets => (matches("(?i)secret"), "It may return credentials".into()),
        Trigger::OutputStage => {
            let stage = |name| condition(&format!("{path}[*].{name}"), "op: exists, value: true");
            let any = format!("any:\n              - {}\n              - {}", stage("$out"), stage("$merge"));
            return held(&format!("\n          - {any}"), "It writes to a collection");
        }
    };
    held(&format!(" [{when}]"), &reason)
}

fn held(when: &str, reason: &str) -> String {
    format!("      - when:{when}\n        action: require_approval\n        reason: {}", scalar(reason))
}
