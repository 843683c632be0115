//! Whether an approval is still good for a request, as the policy in force sees it.

use super::record::{Approval, Approver, Objection};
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
                && (old.reason == hold.reason || (same_policy && old.plugin.is_some() && same_words()))
        };
        shown.iter().position(is_same).map(|at| shown.swap_remove(at)).is_some()
    };
    findings.holds.iter().all(was_shown)
        && (same_policy
            || approval.arguments.with_sorted_keys() == evaluation.request.arguments.with_sorted_keys())
}

/// Whether whoever answered may still answer.
pub(crate) fn accepts_approver(approval: &Approval, evaluation: &Evaluation) -> bool {
    let settings = evaluation.snapshot.policy().approvals();
    approval.by.as_ref().is_some_and(|by| {
        by.why_barred(&approval.caller, &settings.approvers).is_none()
            && (settings.ask_client || !matches!(by, Approver::Client))
    })
}

fn without_digits(reason: &str) -> impl Iterator<Item = char> {
    reason.chars().filter(|letter| !letter.is_ascii_digit())
}
