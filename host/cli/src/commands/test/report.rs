//! What `test` prints.

use std::io;

use anstyle::Style;
use callgate_policy::{Effect, Expectation};
use serde_json::{Value, json};

use super::{Tried, Unreached};
use crate::terminal::{BAD, BOLD, DIM, GOOD, WARY, paint, say};

pub(super) fn text(tried: &[Tried], unreached: &Unreached) -> io::Result<()> {
    for one in tried {
        let name = one.case.name.as_deref().unwrap_or(&one.case.tool);
        if one.passed() {
            say!("{} {}  {}", paint(GOOD, "✓"), paint(Style::new(), name), paint(DIM, one.decision()))?;
        } else {
            say!("{} {}  {}", paint(BAD, "✗"), paint(BOLD, name), paint(DIM, &one.case.location))?;
            failure(one)?;
        }
    }
    let failed = tried.iter().filter(|one| !one.passed()).count();
    let tally = format!("{} passed, {failed} failed", tried.len() - failed);
    say!("\n{}", paint(if failed == 0 { GOOD } else { BAD }, tally))?;
    if unreached.rules.is_empty() && unreached.plugins.is_empty() {
        return say!("Every rule and plugin was reached.");
    }
    say!("{}", paint(WARY, "No case reached:"))?;
    for (id, name) in &unreached.rules {
        say!("  the rule {} {}", paint(BOLD, name), paint(DIM, format!("(line {})", id.line)))?;
    }
    unreached.plugins.iter().try_for_each(|name| say!("  the plugin {}", paint(BOLD, name)))
}

fn failure(one: &Tried) -> io::Result<()> {
    let Expectation { decision, code, rule, reason } = &one.case.expect;
    let denial = one.denial.as_ref();
    let expected = describe(*decision, *code, rule.as_deref(), reason.as_deref());
    let got = describe(
        Some(one.decision()),
        denial.map(|denial| denial.code.as_str()),
        one.rule(),
        denial.map(|denial| denial.reason.as_str()),
    );
    say!("    expected  {}\n    got       {}", paint(GOOD, expected), paint(BAD, got))?;
    one.steps.iter().try_for_each(|step| {
        say!("      {}", paint(DIM, format!("{} ({}): {}", step.subject, word(step.effect), step.why)))
    })
}

fn describe(decision: Option<&str>, code: Option<&str>, rule: Option<&str>, reason: Option<&str>) -> String {
    let parts = [
        decision.map(str::to_owned),
        code.map(|code| format!("code {code}")),
        rule.map(|rule| format!("rule `{rule}`")),
        reason.map(|reason| format!("reason \"{reason}\"")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub(super) fn json(tried: &[Tried], unreached: &Unreached) -> io::Result<()> {
    let passed = tried.iter().filter(|one| one.passed()).count();
    let rules: Vec<Value> =
        unreached.rules.iter().map(|(id, name)| json!({"name": name, "line": id.line})).collect();
    let report = json!({
        "passed": passed,
        "failed": tried.len() - passed,
        "cases": tried.iter().map(case).collect::<Vec<_>>(),
        "unreached": {"rules": rules, "plugins": unreached.plugins},
    });
    say!("{report}")
}

fn case(one: &Tried) -> Value {
    let (denial, expect) = (one.denial.as_ref(), &one.case.expect);
    let steps = one
        .steps
        .iter()
        .map(|step| json!({"step": step.subject, "effect": word(step.effect), "why": step.why}));
    json!({
        "name": one.case.name,
        "at": one.case.location.to_string(),
        "tool": one.case.tool,
        "passed": one.passed(),
        "expect": {"decision": expect.decision, "code": expect.code, "rule": expect.rule, "reason": expect.reason},
        "decision": one.decision(),
        "code": denial.map(|denial| denial.code.as_str()),
        "rule": one.rule(),
        "reason": denial.map(|denial| &denial.reason),
        "steps": steps.collect::<Vec<_>>(),
    })
}

fn word(effect: Effect) -> &'static str {
    match effect {
        Effect::Pass => "pass",
        Effect::Skip => "skip",
        Effect::Charge => "charge",
        Effect::Hold => "require_approval",
        Effect::Deny => "deny",
        Effect::WouldDeny => "would_deny",
    }
}
