//! The findings of the policy file's own entries and rules.

use callgate_mcp::ItemKind;
use callgate_policy::{Access, Effect, Trace};

use super::findings::Findings;
use super::input::Evaluation;
use crate::denial::{Code, Denial};

/// Applies `hide`, `methods` and `default`.
pub(super) fn admit(Evaluation { snapshot, request, .. }: &Evaluation, trace: &mut Trace) -> Findings {
    snapshot.policy().admit(request.item(), &request.requester.caller, trace).into()
}

/// Applies the rules of every entry that matches.
pub(super) fn apply(Evaluation { snapshot, request, .. }: &Evaluation, trace: &mut Trace) -> Findings {
    let judgement = snapshot.policy().judge(&request.for_rules(), trace);
    let mut findings = Findings::from(judgement.outcome);
    findings.charges = judgement.charges;
    findings.holds.extend(judgement.holds.into_iter().map(Denial::from));
    findings.notes.monitored.extend(judgement.monitored.into_iter().map(Denial::from));
    findings
}

/// A completion has only part of an argument, so conditions cannot judge it, and nobody can approve each
/// keystroke. It passes if its prompt or resource template is open to the caller without an approval.
pub(super) fn complete(evaluation: &Evaluation, trace: &mut Trace) -> Findings {
    let (policy, request) = (evaluation.snapshot.policy(), &evaluation.request);
    let (item, caller) = (request.item(), &*request.requester.caller);
    let access = match item.kind {
        ItemKind::Resource => policy.template_access(item.name, item.server, caller),
        _ => policy.access(item, caller),
    };
    let problem = match access {
        Access::Allowed => return Findings::default(),
        Access::NeedsApproval => "needs an approval",
        Access::Denied => "is not allowed by the policy",
    };
    // The policy's own denial names the rule, where `default` or `deny` is the cause.
    if let Some(denial) = admit(evaluation, trace).denial.filter(|_| access == Access::Denied) {
        return Findings::denied(denial);
    }
    let (kind, rule) = (item.kind.as_str(), format!("{}s", item.kind.as_str()));
    let reason = format!("this {kind} {problem}, so it gets no completions");
    trace.record(&rule, Effect::Deny, || reason.clone());
    Findings::denied(Denial { rule: Some(rule), ..Denial::new(Code::Denied, reason) })
}
