//! A record as one line for a terminal.

use anstyle::Style;
use callgate_audit::{ApprovalRecord, CallRecord, Decision, FoldedRecord, Record, Recorded, Stage};
use callgate_mcp::{ItemKind, Json, method, shorten};

use crate::commands::provenance;
use crate::terminal::{BAD, BOLD, DIM, GOOD, WARY, item, paint};

/// `--json` has the rest.
const MAX_ARGUMENTS_SHOWN: usize = 200;
const MAX_PARTS_SHOWN: usize = 400;

pub(crate) fn describe(record: &Record) -> String {
    format!("{}  {}", time(record), describe_event(record))
}

/// Describes a record with its host, for a log that several machines write to.
pub(super) fn describe_with_host(record: &Record) -> String {
    let host = paint(DIM, record.host.as_deref().unwrap_or("-"));
    format!("{}  {host}  {}", time(record), describe_event(record))
}

fn time(record: &Record) -> String {
    paint(DIM, format!("{:.0}", record.time))
}

fn describe_event(record: &Record) -> String {
    let plain = |text: &Option<String>| paint(Style::new(), text.as_deref().unwrap_or_default());
    let heading = |style: Style| paint(style, format!("{:8}", record.event.heading()));
    match &record.event {
        Recorded::Call(call) => format!("{}  {}", heading(style_of(call.decision)), describe_call(call)),
        Recorded::Request(request) => {
            let method = if request.method.is_empty() { "a message" } else { &request.method };
            let mut parts = vec![heading(BAD), paint(BOLD, method)];
            parts.extend(by_caller(request.caller.as_deref()));
            parts.push(plain(&request.reason));
            parts.join("  ")
        }
        Recorded::Start(start) => {
            let mut parts = vec![heading(DIM), paint(DIM, format!("version {:.12}", start.policy))];
            parts.extend(start.changes.iter().map(provenance::change));
            let titles: Vec<_> = start.provenance.iter().map(provenance::title).collect();
            parts.push(paint(DIM, shorten(&titles.join(", "), MAX_PARTS_SHOWN)));
            parts.join("  ")
        }
        Recorded::Reload(reload) if reload.ok => {
            let version = format!("version {:.12}", reload.policy.as_deref().unwrap_or_default());
            let mut parts = vec![heading(WARY), paint(DIM, version)];
            parts.extend(reload.removed.iter().map(|what| paint(WARY, format!("removed {what}"))));
            let others = reload.changes.iter().filter(|change| !change.is_among(&reload.removed));
            parts.extend(others.map(provenance::change));
            parts.join("  ")
        }
        Recorded::Reload(reload) => format!("{}  {}", heading(BAD), plain(&reload.error)),
        Recorded::Outcome(outcome) => {
            let what =
                format!("{} after {:.1} ms", outcome.outcome.as_str(), outcome.duration_us as f64 / 1000.0);
            format!(
                "{}  {}  {}  {}{}",
                heading(DIM),
                item(BOLD, outcome.kind, &outcome.name),
                paint(DIM, what),
                plain(&outcome.reason),
                in_file(outcome.file.as_deref()).map(|file| format!("  {file}")).unwrap_or_default()
            )
        }
        Recorded::Approval(approval) => describe_approval(approval, heading),
        Recorded::MarkCleared(mark) => {
            let what = format!("{} had read {}; cleared by {}", mark.caller, mark.source, mark.by);
            format!("{}  {}", heading(DIM), paint(Style::new(), what))
        }
        Recorded::StoreLost(lost) => {
            format!("{}  {}", heading(BAD), paint(Style::new(), &lost.reason))
        }
        Recorded::Folded(folded) => {
            format!("{}  {}", heading(style_of(folded.decision)), describe_folded(folded))
        }
        Recorded::TokenRejected(token) => {
            let sender = sender(&token.listener, token.address.as_deref(), token.forwarded_for.as_deref());
            format!("{}  a token  {sender}  {}", heading(BAD), paint(Style::new(), &token.reason))
        }
        Recorded::SignIn(it) => {
            let who = paint(BOLD, it.caller.as_deref().unwrap_or("someone"));
            let sender = sender(&it.listener, it.address.as_deref(), it.forwarded_for.as_deref());
            format!("{}  {who}  {sender}  {}", heading(style_of(it.decision)), plain(&it.reason))
        }
        Recorded::Unknown(event) => paint(DIM, event),
    }
}

fn sender(listener: &str, address: Option<&str>, forwarded_for: Option<&str>) -> String {
    let origin = forwarded_for.map(|list| format!(" (forwarded for {list})")).unwrap_or_default();
    paint(BOLD, format!("from {}{origin} at the {listener}", address.unwrap_or("other addresses")))
}

fn style_of(decision: Decision) -> Style {
    match decision {
        Decision::Allow => GOOD,
        Decision::Deny => BAD,
        Decision::RequireApproval | Decision::Unknown => WARY,
    }
}

fn by_caller(id: Option<&str>) -> Option<String> {
    id.filter(|id| *id != "anonymous").map(|id| paint(DIM, format!("by {id}")))
}

fn in_file(name: Option<&str>) -> Option<String> {
    name.map(|name| paint(DIM, format!("[{name}]")))
}

fn describe_folded(folded: &FoldedRecord) -> String {
    let mut parts: Vec<_> = folded.name.iter().map(|name| item(BOLD, folded.kind, name)).collect();
    parts.push(paint(WARY, format!("{} more since {}", folded.count, folded.since)));
    parts.extend(by_caller(folded.caller.as_deref()));
    if let Some(listener) = &folded.listener {
        parts.push(sender(listener, folded.address.as_deref(), folded.forwarded_for.as_deref()));
    }
    let cause = folded.plugin.as_ref().or(folded.rule.as_ref()).or(folded.code.as_ref());
    parts.extend(cause.map(|cause| paint(Style::new(), cause)));
    parts.extend(in_file(folded.file.as_deref()));
    parts.join("  ")
}

fn describe_call(call: &CallRecord) -> String {
    let mut parts = vec![item(BOLD, call.kind, &call.name)];
    // Subscriptions and completions are recorded under their item, so only the method tells them from a use of it.
    if matches!(call.kind, ItemKind::Resource | ItemKind::Prompt)
        && ![method::READ_RESOURCE, method::GET_PROMPT].contains(&call.method.as_str())
    {
        parts.push(paint(DIM, format!("({})", call.method)));
    }
    let arguments = call.arguments.iter().map(Json::text).filter(|text| *text != "{}");
    parts.extend(arguments.map(|text| paint(Style::new(), shorten(text, MAX_ARGUMENTS_SHOWN))));
    parts.extend(by_caller(call.caller.as_deref()));
    parts.extend(call.approved_by.iter().map(|id| paint(GOOD, format!("approved by {id}"))));
    parts.extend(call.refused_by.iter().map(|id| paint(BAD, format!("refused by {id}"))));
    parts.extend(call.approval_id.iter().map(|id| paint(DIM, format!("request {id}"))));
    parts.extend(call.standing_id.iter().map(|id| paint(DIM, format!("standing approval {id}"))));
    let objection = |by: Option<&String>, reason: &Option<String>| {
        by.into_iter().chain(reason).map(String::as_str).collect::<Vec<_>>().join(": ")
    };
    if call.reason.is_some() {
        parts.push(paint(Style::new(), objection(call.plugin.as_ref().or(call.rule.as_ref()), &call.reason)));
    }
    parts.extend(in_file(call.file.as_deref()));
    for monitored in &call.monitored {
        let text = objection(monitored.plugin.as_ref().or(monitored.rule.as_ref()), &monitored.reason);
        parts.push(paint(WARY, format!("(monitored {text})")));
        parts.extend(in_file(monitored.file.as_deref()));
    }
    parts.extend(call.trace_id.iter().map(|id| paint(DIM, format!("trace {id}"))));
    parts.join("  ")
}

fn describe_approval(approval: &ApprovalRecord, heading: impl Fn(Style) -> String) -> String {
    let style = match approval.stage {
        Stage::Approved | Stage::Remembered => GOOD,
        Stage::Refused => BAD,
        Stage::Requested | Stage::Withdrawn | Stage::Revoked | Stage::Ended | Stage::Unknown => WARY,
    };
    let by = approval.by.as_ref().map(|id| format!(" by {id}")).unwrap_or_default();
    let mut parts = vec![
        heading(style),
        item(BOLD, approval.kind, &approval.name),
        paint(style, format!("{}{by}", approval.stage.as_str())),
        paint(DIM, format!("request {} from {}", approval.approval_id, approval.caller)),
    ];
    parts.extend(approval.reason.iter().map(|reason| paint(Style::new(), reason)));
    parts.extend(in_file(approval.file.as_deref()));
    parts.join("  ")
}
