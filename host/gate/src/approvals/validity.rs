//! Whether an approval is still good for a request, as the policy in force sees it.

use super::answer::Approver;
use super::record::{Approval, Objection};
use super::standing::{StandingRecord, hash_arguments};
use crate::clock::now_ms;
use crate::denial::Denial;
use crate::evaluation::{Assessment, Evaluation};

/// Whether the approver was shown every objection that the request now meets, and the same arguments.
///
/// Under one policy, a plugin may put other figures in its reason, and rewrite the arguments differently, each
/// time that it is asked. Those differences do not count.
pub(crate) fn covers(approval: &Approval, Assessment { evaluation, findings, .. }: &Assessment) -> bool {
    let same_policy = approval.policy == evaluation.snapshot.digest();
    let mut shown: Vec<_> = approval.objections.iter().collect();
    let was_shown = |hold: &Denial| {
        let is_same = |old: &&Objection| {
            let same_words = || without_digits(&old.reason).eq(without_digits(&hold.reason));
            old.rule == hold.rule
                && old.plugin == hold.plugin
                && (old.dangerous || !hold.dangerous)
                && (old.reason == hold.reason || (same_policy && old.plugin.is_some() && same_words()))
        };
        shown.iter().position(is_same).map(|at| shown.swap_remove(at)).is_some()
    };
    findings.holds.iter().all(was_shown)
        && (same_policy
            || approval.arguments.with_sorted_keys() == evaluation.request.arguments.with_sorted_keys())
}

/// Whether a standing approval lifts every objection that the request meets, and its giver could still give it.
///
/// Nobody looks at the call this time, so an objection must be the same to the letter.
pub(crate) fn standing_covers(
    standing: &StandingRecord,
    Assessment { evaluation, findings, .. }: &Assessment,
) -> bool {
    let (approval, snapshot) = (&standing.approval, &evaluation.snapshot);
    let is_within_remember = || {
        let age_ms = u128::from(now_ms().saturating_sub(approval.created_ms));
        snapshot.policy().approvals().remember.is_some_and(|longest| age_ms < longest.as_millis())
    };
    findings.holds.iter().all(|hold| approval.objections.contains(&Objection::from(hold)))
        && (approval.any_arguments
            || standing.policy == snapshot.digest()
            || standing.arguments_sha256 == hash_arguments(&evaluation.request.arguments))
        && may_answer(&approval.by, evaluation)
        && (!matches!(approval.by, Approver::Person { .. }) || is_within_remember())
}

/// Whether whoever answered may still answer.
pub(crate) fn accepts_approver(approval: &Approval, evaluation: &Evaluation) -> bool {
    approval.by.as_ref().is_some_and(|by| may_answer(by, evaluation))
}

fn may_answer(by: &Approver, evaluation: &Evaluation) -> bool {
    let settings = evaluation.snapshot.policy().approvals();
    by.why_barred(&evaluation.request.requester.caller.id, &settings.approvers).is_none()
        && (settings.ask_client || !matches!(by, Approver::Client))
}

fn without_digits(reason: &str) -> impl Iterator<Item = char> {
    reason.chars().filter(|letter| !letter.is_ascii_digit())
}
