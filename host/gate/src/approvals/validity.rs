//! Whether an approval is still good for a call, as the current policy sees it.

use super::{Approval, Approver, Objection};
use crate::denial::Denial;
use crate::judge::Evaluation;

impl Evaluation<'_> {
    /// Within one policy version, a plugin may put other figures in its reason, and rewrite anew, each time it is asked.
    pub(super) fn is_covered_by(&self, approval: &Approval) -> bool {
        let same_policy = approval.policy == self.version.digest();
        let mut seen: Vec<_> = approval.objections.iter().collect();
        let was_seen = |hold: &Denial| {
            let is_same = |old: &&Objection| {
                old.rule == hold.rule
                    && old.plugin == hold.plugin
                    && (old.reason == hold.reason
                        || (same_policy
                            && words(&old.reason).eq(words(&hold.reason))
                            && old.plugin.is_some()))
            };
            seen.iter().position(is_same).map(|at| seen.swap_remove(at)).is_some()
        };
        self.holds.iter().all(was_seen)
            && (same_policy
                || approval.arguments.with_sorted_keys() == self.subject.arguments.with_sorted_keys())
    }

    pub(super) fn accepts_approver_of(&self, approval: &Approval) -> bool {
        let settings = self.version.policy().approvals();
        approval.by.as_ref().is_some_and(|by| {
            by.bar(&approval.caller, &settings.approvers).is_none()
                && (settings.ask_client || !matches!(by, Approver::Client))
        })
    }
}

fn words(reason: &str) -> impl Iterator<Item = char> {
    reason.chars().filter(|letter| !letter.is_ascii_digit())
}

impl From<&Denial> for Objection {
    fn from(hold: &Denial) -> Self {
        Self { rule: hold.rule.clone(), plugin: hold.plugin.clone(), reason: hold.reason.clone() }
    }
}
