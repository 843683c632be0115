//! Tests through the public API.

mod approvals;
mod categories;
mod conditions;
mod errors;
mod files;
mod gateway;
mod limits;
mod pins;
mod plugins;
mod rules;

use callgate_mcp::Json;

use crate::{Call, Caller, Code, Judgement, Outcome, Policy, Problems, Trace};

/// `body` starts on line 2.
fn parse(body: &str) -> Result<Policy, Problems> {
    Policy::parse("policy.yaml", format!("version: \"1\"\n{body}").as_bytes())
}

fn load(body: &str) -> Policy {
    parse(body).unwrap_or_else(|problems| panic!("{body}\n{problems}"))
}

fn json(text: &str) -> Json {
    Json::parse(text).unwrap()
}

fn caller(id: &str, groups: &[&str]) -> Caller {
    let groups = groups.iter().copied().map(str::to_owned).collect();
    Caller { id: id.to_owned(), groups, claims: json(r#"{"team":"red"}"#) }
}

fn judge_as(policy: &Policy, caller: &Caller, tool: &str, arguments: &str, trace: &mut Trace) -> Judgement {
    match policy.admit(tool, caller, trace) {
        Outcome::Allow => policy
            .judge(&Call { tool, arguments: &json(arguments), caller, session: "s1", category: None }, trace),
        outcome => Judgement { outcome, charges: Vec::new(), holds: Vec::new(), monitored: Vec::new() },
    }
}

fn judge(policy: &Policy, tool: &str, arguments: &str) -> Judgement {
    judge_as(policy, &caller("ann", &["finance"]), tool, arguments, &mut Trace::off())
}

/// `allow`, or the denial's code and rule.
fn verdict(judgement: Judgement) -> String {
    match judgement.outcome {
        Outcome::Allow => "allow".to_owned(),
        Outcome::Deny(denial) => format!("{} by {}", word(denial.code), denial.rule),
    }
}

fn word(code: Code) -> &'static str {
    match code {
        Code::Denied => "denied",
        Code::Unlisted => "unlisted",
        Code::Hidden => "hidden",
        Code::NeedsApproval => "approval_pending",
    }
}

fn allows(policy: &Policy, tool: &str, arguments: &str) -> bool {
    judge(policy, tool, arguments).outcome == Outcome::Allow
}
