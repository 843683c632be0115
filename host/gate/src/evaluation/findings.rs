//! What a rule or a plugin makes of a request.

use callgate_policy::{Charge, Outcome};

use crate::denial::{Code, Denial};
use crate::notes::AuditNotes;

/// Each step of an evaluation returns its own findings, and the evaluator adds them up.
#[derive(Default)]
pub(crate) struct Findings {
    /// The objection that ends the evaluation.
    pub(crate) denial: Option<Denial>,
    /// The objections that a person can lift.
    pub(crate) holds: Vec<Denial>,
    /// What the request owes its limits.
    pub(crate) charges: Vec<Charge>,
    pub(crate) notes: AuditNotes,
}

impl Findings {
    pub(super) fn denied(denial: Denial) -> Self {
        Self { denial: Some(denial), ..Self::default() }
    }

    /// Adds a later step's findings. Returns whether the evaluation goes on.
    pub(super) fn add(&mut self, later: Self) -> bool {
        self.denial = self.denial.take().or(later.denial);
        append(&mut self.holds, later.holds);
        append(&mut self.charges, later.charges);
        append(&mut self.notes.monitored, later.notes.monitored);
        append(&mut self.notes.meta, later.notes.meta);
        self.denial.is_none()
    }
}

/// Reuses the later list's allocation where it can, since most requests have at most one list of each sort.
fn append<T>(all: &mut Vec<T>, later: Vec<T>) {
    if all.is_empty() { *all = later } else { all.extend(later) }
}

impl From<Outcome> for Findings {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Allow => Self::default(),
            Outcome::Deny(denial) => match Denial::from(denial) {
                hold if hold.code == Code::ApprovalPending => Self { holds: vec![hold], ..Self::default() },
                denial => Self::denied(denial),
            },
        }
    }
}
