//! The result of an evaluation.

use callgate_audit::Decision;

use super::findings::Findings;
use super::input::Evaluation;
use crate::denial::Denial;
use crate::notes::ApprovalNote;

/// An evaluated request. It has taken no limit yet, so it may simply be dropped.
pub(crate) struct Assessment {
    pub(crate) evaluation: Evaluation,
    pub(crate) findings: Findings,
    /// Under `--monitor`, the decision that would have been made, unless that was to allow the request.
    pub(crate) would: Option<Decision>,
    /// When its limits were last checked or taken. Zero until then.
    pub(crate) limits_checked_ms: u64,
    /// Whether it is a retry whose first attempt took its limits.
    pub(crate) prepaid: bool,
    /// Set when a request that needed an approval is decided.
    pub(crate) approval: Option<Box<ApprovalNote>>,
}

impl Assessment {
    pub(super) fn new(evaluation: Evaluation, findings: Findings) -> Self {
        Self { evaluation, findings, would: None, limits_checked_ms: 0, prepaid: false, approval: None }
    }

    /// For a request that is denied before any step has run.
    pub(crate) fn without_findings(evaluation: Evaluation) -> Self {
        Self::new(evaluation, Findings::default())
    }

    pub(crate) fn has_standing_approval(&self) -> bool {
        self.approval.as_ref().is_some_and(|note| note.standing_id.is_some())
    }

    /// For `--monitor`: turns the objections into notes, and restores the request as the client sent it.
    pub(crate) fn waive_objections(&mut self) {
        let holds = std::mem::take(&mut self.findings.holds);
        match self.findings.denial.take() {
            Some(denial) => {
                self.findings.charges.clear();
                self.waive([denial]);
            }
            None => self.waive(holds),
        }
        self.evaluation.undo_rewrites();
    }

    /// For `--monitor`: notes objections instead of applying them.
    pub(crate) fn waive(&mut self, objections: impl IntoIterator<Item = Denial>) {
        let mut objections = objections.into_iter().peekable();
        self.would = objections.peek().map(Denial::decision);
        self.findings.notes.monitored.extend(objections);
    }
}
