//! What `test` prints.

use std::io;

use anstyle::Style;
use callgate_policy::{Effect, Expectation};
use serde_json::{Value, json};

use super::{CaseResult, Unreached};
use crate::terminal::{self, BAD, BOLD, DIM, GOOD, WARY, paint, say};

pub(super) fn text(results: &[CaseResult], unreached: &Unreached) -> io::Result<()> {
    for result in results {
        let case = &result.case;
        let title = |style| match &case.name {
            Some(name) => paint(style, name),
            None => terminal::item(style, case.kind, &case.item),
        };
        if result.passed() {
            say!("{} {}  {}", paint(GOOD, "✓"), title(Style::new()), paint(DIM, result.decision()))?;
        } else {
            say!("{} {}  {}", paint(BAD, "✗"), title(BOLD), paint(DIM, &case.location))?;
            failure(result)?;
        }
    }
    let failed = results.iter().filter(|result| !result.passed()).count();
    let tally = format!("{} passed, {failed} failed", results.len() - failed);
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

fn failure(result: &CaseResult) -> io::Result<()> {
    let Expectation { decision, code, rule, reason } = &result.case.expect;
    let denial = result.denial.as_ref();
    let expected = describe(*decision, *code, rule.as_deref(), reason.as_deref());
    let got = describe(
        Some(result.decision()),
        denial.map(|denial| denial.code.as_str()),
        result.rule(),
        denial.map(|denial| denial.reason.as_str()),
    );
    say!("    expected  {}\n    got       {}", paint(GOOD, expected), paint(BAD, got))?;
    result.steps.iter().try_for_each(|step| {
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

pub(super) fn json(results: &[CaseResult], unreached: &Unreached) -> io::Result<()> {
    let passed = results.iter().filter(|result| result.passed()).count();
    let rules: Vec<Value> =
        unreached.rules.iter().map(|(id, name)| json!({"name": name, "line": id.line})).collect();
    let report = json!({
        "passed": passed,
        "failed": results.len() - passed,
        "cases": results.iter().map(case).collect::<Vec<_>>(),
        "unreached": {"rules": rules, "plugins": unreached.plugins},
    });
    say!("{report}")
}

fn case(result: &CaseResult) -> Value {
    let (denial, expect) = (result.denial.as_ref(), &result.case.expect);
    let steps = result
        .steps
        .iter()
        .map(|step| json!({"step": step.subject, "effect": word(step.effect), "why": step.why}));
    json!({
        "name": result.case.name,
        "at": result.case.location.to_string(),
        "kind": result.case.kind.as_str(),
        "tool": result.case.item,
        "passed": result.passed(),
        "expect": {"decision": expect.decision, "code": expect.code, "rule": expect.rule, "reason": expect.reason},
        "decision": result.decision(),
        "code": denial.map(|denial| denial.code.as_str()),
        "rule": result.rule(),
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
