//! Makes a decision final: spends the request's ticket or approval, takes its limits and records it.

use std::sync::Arc;

use callgate_policy::Trace;
use callgate_store::Receipt;

use crate::approvals::Approved;
use crate::clock::Clock;
use crate::denial::Denial;
use crate::evaluation::Assessment;
use crate::limits::{Charges, Limiter, Taken};
use crate::recorder::Recorder;
use crate::tickets::{TicketOwner, Tickets};

pub(crate) struct Accounting {
    pub(crate) limiter: Limiter,
    pub(crate) tickets: Tickets,
    pub(crate) recorder: Arc<Recorder>,
    clock: Arc<Clock>,
    /// Whether a full limit is only recorded.
    monitor: bool,
}

/// What an allowed request has paid.
pub(crate) struct Payment {
    /// For a refund.
    pub(crate) receipt: Receipt,
    /// Set if a retry of the request would otherwise pay again.
    pub(crate) ticket_owner: Option<TicketOwner>,
}

impl Accounting {
    pub(crate) fn new(limiter: Limiter, recorder: Arc<Recorder>, clock: Arc<Clock>, monitor: bool) -> Self {
        Self { limiter, tickets: Tickets::default(), recorder, clock, monitor }
    }

    /// Takes the limits and records the decision, whichever it is. Do not cancel this.
    pub(crate) async fn commit(
        &self,
        assessment: &mut Assessment,
        approved: Option<&Approved>,
    ) -> Result<Payment, Denial> {
        let owner =
            assessment.evaluation.operation.message().is_modern().then(|| TicketOwner::of(assessment));
        let operation = &mut assessment.evaluation.operation;
        let has_ticket = owner.as_ref().is_some_and(|owner| self.tickets.redeem(operation, owner));
        assessment.prepaid |= has_ticket && approved.is_none();
        let receipt = match self.take_limits(assessment, approved).await {
            Ok(Taken { receipt, monitored }) => {
                assessment.findings.notes.monitored.extend(monitored);
                receipt
            }
            Err(denial) if self.monitor => {
                assessment.waive([denial]);
                Receipt::default()
            }
            Err(denial) => return Err(self.recorder.deny(assessment, denial)),
        };
        if let Err(denial) = self.recorder.allow(assessment) {
            self.limiter.refund(receipt).await;
            return Err(denial);
        }
        let has_paid = assessment.prepaid || !receipt.is_empty() || !assessment.findings.holds.is_empty();
        Ok(Payment { receipt, ticket_owner: owner.filter(|_| has_paid) })
    }

    /// Whether the request is a retry with a valid ticket, which spares it its approval as well as its limits.
    pub(crate) fn has_ticket(&self, assessment: &Assessment) -> bool {
        self.tickets.is_valid(&assessment.evaluation.operation, &TicketOwner::of(assessment))
    }

    /// Says whether the request's limits have room, and takes nothing.
    pub(crate) async fn check_limits(
        &self,
        assessment: &mut Assessment,
        trace: &mut Trace,
    ) -> Result<(), Denial> {
        self.limiter.check(self.charges(assessment), trace).await
    }

    async fn take_limits(
        &self,
        assessment: &mut Assessment,
        approved: Option<&Approved>,
    ) -> Result<Taken, Denial> {
        if assessment.prepaid {
            return Ok(Taken::default());
        }
        // A held request gets here without an approval only if an identical retry has just used its ticket.
        if approved.is_none() && !assessment.findings.holds.is_empty() && !assessment.has_standing_approval()
        {
            return Err(Denial::approval_spent());
        }
        self.limiter.take(self.charges(assessment), approved).await
    }

    fn charges<'a>(&self, assessment: &'a mut Assessment) -> Charges<'a> {
        assessment.limits_checked_ms = self.clock.now_ms();
        Charges {
            charges: &assessment.findings.charges,
            session: &assessment.evaluation.request.requester.session,
            now_ms: assessment.limits_checked_ms,
        }
    }
}
