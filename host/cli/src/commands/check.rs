//! `check`: what the policy would do with one call, step by step.

use std::process::ExitCode;

use anstyle::Style;
use anyhow::Result;
use callgate_catalog::{Catalog, Record};
use callgate_gate::{Caller, Code, Explanation, Origin, Place, SessionLabel, Tool};
use callgate_mcp::{Json, Kind, ToolCall};
use callgate_policy::{Category, Effect, Policy};
use clap::Args;
use serde_json::json;

use crate::args::PolicyArgs;
use crate::state::StateArgs;
use crate::terminal::{self, BAD, BOLD, DIM, GOOD, WARY, paint, say};

#[derive(Args)]
#[command(
    after_help = "Exits with 0 if the call is allowed, 1 if it is denied, and 3 if it needs an approval.\n\n\
    Example: callgate check -c policy.yaml run_command '{\"command\": \"ls -la\"}'"
)]
pub(crate) struct CheckArgs {
    #[command(flatten)]
    policy: PolicyArgs,

    /// The tool's name; under the policy's `servers`, ALIAS__TOOL
    tool: String,

    /// Its arguments, as a JSON object
    #[arg(value_name = "ARGS_JSON", default_value = "{}", value_parser = object)]
    arguments: Json,

    /// Who calls: {"id": "ana", "groups": ["finance"], "claims": {}} [default: anonymous]
    #[arg(long, value_name = "JSON", value_parser = caller)]
    caller: Option<Caller>,

    /// Print the decision as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: CheckArgs, state: &StateArgs) -> Result<ExitCode> {
    let gate = state.read_only_gate(&args.policy.config).await?;
    let call = split(gate.snapshot().policy(), &args.tool)
        .and_then(|(server, tool)| Ok((server, ToolCall::new(tool, args.arguments)?)));
    let (server, call) = match call {
        Ok(call) => call,
        Err(cause) => {
            terminal::error(&cause);
            return Ok(ExitCode::from(2));
        }
    };
    let own_name = split(gate.snapshot().policy(), &args.tool).map_or(args.tool.as_str(), |(_, name)| name);
    let records = if gate.snapshot().lacks_category(server, own_name) { scanned(state) } else { Vec::new() };
    let tool = scanned_category(&records, server, own_name).map_or(Tool::Assumed(None), Tool::Scanned);
    let caller = std::sync::Arc::new(args.caller.unwrap_or_else(Caller::anonymous));
    let explanation = gate
        .explain(
            call,
            Origin {
                caller: &caller,
                session: &SessionLabel::of_caller(&caller.id),
                server,
                place: &Place::default(),
                tool: &tool,
            },
        )
        .await;
    // A reader that has left must not turn a denial into success.
    _ = if args.json { say!("{}", to_json(&explanation)) } else { show(&args.tool, &explanation) };
    Ok(explanation.denial.map_or(0, |denial| if denial.code == Code::ApprovalPending { 3 } else { 1 }).into())
}

/// The server's alias, and its own name for the tool.
pub(crate) fn split<'a>(policy: &Policy, tool: &'a str) -> Result<(Option<&'a str>, &'a str), String> {
    if !policy.has_servers() {
        return Ok((None, tool));
    }
    let aliases: Vec<_> = policy.servers().iter().map(|spec| spec.alias.as_str()).collect();
    let known = tool.split_once("__").filter(|(alias, _)| aliases.contains(alias));
    let unknown =
        || format!("this policy names a tool ALIAS__TOOL, and its aliases are: {}", aliases.join(", "));
    known.map(|(alias, own)| (Some(alias), own)).ok_or_else(unknown)
}

/// The catalog's records. A call can be judged without them.
pub(crate) fn scanned(state: &StateArgs) -> Vec<Record> {
    let read = || -> Result<Vec<Record>> { Ok(Catalog::new(state.folder()?).all()?) };
    read().inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default()
}

/// The category that scans found for a tool, if they agree. With an alias, only records of that name count.
pub(crate) fn scanned_category(records: &[Record], server: Option<&str>, tool: &str) -> Option<Category> {
    let records = records.iter().filter(|record| server.is_none_or(|alias| record.server.name == alias));
    let mut found = records.flat_map(|record| &record.tools).filter(|each| each.name == tool);
    let category = found.next()?.category;
    found.all(|each| each.category == category).then_some(category)
}

fn show(tool: &str, explanation: &Explanation) -> std::io::Result<()> {
    let width = explanation.steps.iter().map(|step| step.subject.chars().count()).max().unwrap_or(0).min(32);
    for step in &explanation.steps {
        let (style, mark, _) = appearance(step.effect);
        let note = if step.effect == Effect::WouldDeny { " (monitored, not applied)" } else { "" };
        let text = if step.effect == Effect::Skip { DIM } else { Style::new() };
        say!(
            "  {} {}",
            paint(style, mark),
            paint(text, format!("{:width$}  {}{note}", step.subject, step.why))
        )?;
    }
    match &explanation.denial {
        None => say!("\n{} {}", paint(GOOD, "allowed"), paint(BOLD, tool)),
        Some(denial) if denial.code == Code::ApprovalPending => say!(
            "\n{} {}: {}",
            paint(WARY, "needs an approval"),
            paint(BOLD, tool),
            paint(Style::new(), &denial.reason)
        ),
        Some(denial) => {
            say!(
                "\n{} {} {}",
                paint(BAD, "denied"),
                paint(BOLD, tool),
                paint(DIM, format!("(code: {})", denial.code.as_str()))
            )?;
            say!("The agent reads: {}", paint(Style::new(), denial))
        }
    }
}

fn to_json(explanation: &Explanation) -> serde_json::Value {
    let steps = explanation
        .steps
        .iter()
        .map(|step| json!({"step": step.subject, "effect": appearance(step.effect).2, "why": step.why}));
    let denial = explanation.denial.as_ref();
    json!({
        "decision": denial.map_or("allow", |denial| denial.decision().as_str()),
        "code": denial.map(|denial| denial.code.as_str()),
        "rule": denial.and_then(|denial| denial.rule.as_ref()),
        "plugin": denial.and_then(|denial| denial.plugin.as_ref()),
        "reason": denial.map(|denial| &denial.reason),
        "retry_after_s": denial.and_then(|denial| denial.retry_after_s),
        "steps": steps.collect::<Vec<_>>(),
    })
}

/// An effect's style, its mark, and its name in JSON.
fn appearance(effect: Effect) -> (Style, &'static str, &'static str) {
    match effect {
        Effect::Pass => (GOOD, "✓", "pass"),
        Effect::Skip => (DIM, "-", "skip"),
        Effect::Charge => (BOLD, "+", "charge"),
        Effect::Hold => (WARY, "?", "require_approval"),
        Effect::Deny => (BAD, "✗", "deny"),
        Effect::WouldDeny => (WARY, "!", "would_deny"),
    }
}

pub(crate) fn json_value(text: &str) -> Result<Json, String> {
    Json::parse(text).map_err(|error| format!("not JSON: {error}"))
}

pub(crate) fn object(text: &str) -> Result<Json, String> {
    let json = json_value(text)?;
    if json.kind() == Kind::Object { Ok(json) } else { Err("not a JSON object".into()) }
}

pub(crate) fn caller(text: &str) -> Result<Caller, String> {
    let mut caller = Caller::anonymous();
    let word = |value: Json| value.as_str().map(String::from).ok_or(format!("{value} is not a string"));
    for (key, value) in object(text)?.members() {
        match (word(key)?.as_str(), value.kind()) {
            ("id", _) => caller.id = word(value)?,
            ("groups", Kind::Array) => {
                caller.groups = value.elements().map(word).collect::<Result<_, _>>()?
            }
            ("claims", Kind::Object) => caller.claims = value,
            _ => {
                return Err("a caller has `id` (a string), `groups` (a list) and `claims` (an object)".into());
            }
        }
    }
    Ok(caller)
}
