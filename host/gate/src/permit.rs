//! The last step before a call is forwarded, and what follows its answer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use callgate_audit::{Event, Outcome, OutcomeEvent};
use callgate_mcp::{Json, Message, Role, ToolCall};
use callgate_store::Receipt;

use crate::denial::{Code, Denial};
use crate::gate::Gate;
use crate::judge::Judged;
use crate::load::PolicySnapshot;
use crate::plugins::{Inspected, Updates};
use crate::subject::{Notes, Subject};
use crate::tickets::TicketOwner;

/// A call that passed the policy, took its limits and was recorded. It owns the request that was judged.
pub struct Permit {
    call: ToolCall,
    forwarded: Forwarded,
}

/// A permitted call that is with the server. Dropping this records its outcome, and keeps its limits taken.
pub struct Forwarded {
    gate: Arc<Gate>,
    version: Arc<PolicySnapshot>,
    pub(crate) subject: Subject,
    receipt: Receipt,
    since: Instant,
    /// Set if the call has paid, and the server may ask the client to call again.
    owner: Option<TicketOwner>,
    ending: Ending,
}

#[derive(Default)]
struct Ending {
    fate: Outcome,
    blocked: Option<Denial>,
    notes: Notes,
}

impl Judged<'_> {
    /// Takes the call's limits and records the decision. Do not cancel this.
    pub async fn commit(self) -> Result<Permit, Denial> {
        let mut case = self.0;
        let owner = case.call.message().is_modern().then(|| TicketOwner::of(&case));
        let paid = owner.as_ref().is_some_and(|owner| case.gate.tickets.redeem(&mut case.call, owner))
            && case.clearance.is_none();
        case.paid |= paid;
        let receipt = match if case.paid { Ok(Receipt::default()) } else { case.take_limits().await } {
            Err(denial) if case.gate.options.monitor => {
                let call = case.call.clone();
                case.overrule(Some(denial));
                case.call = call;
                Receipt::default()
            }
            taken => taken.map_err(|denial| case.deny(denial))?,
        };
        if case.record(None).is_err() {
            case.gate.refund(receipt).await;
            let denial = Denial::new(Code::StateUnavailable, "the call cannot be recorded in the audit log");
            case.gate.metrics.decided(Some(&denial), case.since);
            return Err(denial);
        }
        case.gate.metrics.decided(None, case.since);
        let (gate, owner) =
            (Arc::clone(case.gate), owner.filter(|_| paid || !receipt.is_empty() || !case.holds.is_empty()));
        let forwarded = Forwarded {
            gate,
            version: case.version,
            subject: case.subject,
            receipt,
            since: Instant::now(),
            owner,
            ending: Ending::default(),
        };
        Ok(Permit { call: case.call, forwarded })
    }
}

impl Permit {
    /// The request to send, and the handle to tell how it went.
    pub fn into_request(self) -> (Message, Forwarded) {
        (self.call.message().clone(), self.forwarded)
    }
}

impl Forwarded {
    /// Whether plugins will look at the answer, which may take them a while.
    pub fn is_inspected(&self) -> bool {
        self.version.inspects(&self.subject)
    }

    /// Takes the server's answer, and gives the one for the client. An error refunds the call first.
    pub async fn answered(&mut self, mut answer: Message) -> Result<Message, Denial> {
        let failed = answer.role() == Role::Error;
        if failed {
            self.never_sent().await;
        } else {
            self.gate.tasks.remember(&answer, &self.subject);
        }
        let is_error = || answer.at(&["isError"]).and_then(|flag| flag.as_bool()) == Some(true);
        self.ending.fate = if failed {
            Outcome::Error
        } else if is_error() {
            Outcome::ToolError
        } else {
            Outcome::Ok
        };
        if self.is_inspected() {
            let (key, body) =
                (if failed { "error" } else { "result" }, answer.body().cloned().unwrap_or_else(Json::null));
            let Inspected { outcome, notes } =
                Box::pin(self.gate.inspect(&self.version, &self.subject, key, body, &mut Updates::default()))
                    .await;
            let fate = if outcome.is_err() { Outcome::Blocked } else { self.ending.fate };
            self.ending = Ending { fate, blocked: outcome.as_ref().err().cloned(), notes };
            if let (Some(result), Some(id)) = (outcome?, answer.id()) {
                answer = Message::result(id, result);
            }
        }
        Ok(match &self.owner {
            Some(owner) if !failed => self.gate.tickets.issue(answer, owner),
            _ => answer,
        })
    }

    /// Refunds a call that provably did not reach the server.
    pub async fn never_sent(&mut self) {
        self.ending.fate = Outcome::NotSent;
        self.gate.refund(std::mem::take(&mut self.receipt)).await;
    }

    /// Notes that the client gave the call up.
    pub fn cancelled(&mut self) {
        self.ending.fate = Outcome::Cancelled;
    }
}

/// Here, so that it comes after the client has its answer, and whichever way the call ends.
impl Drop for Forwarded {
    fn drop(&mut self) {
        let Ending { fate, blocked, notes } = &self.ending;
        self.gate.record_outcome(&self.subject, *fate, Some(self.since.elapsed()), blocked.as_ref(), notes);
    }
}

impl Gate {
    async fn refund(&self, receipt: Receipt) {
        if let Err(error) = self.store.refund(receipt).await {
            tracing::warn!("a call was not refunded: {error}");
        }
    }

    pub(crate) fn record_outcome(
        &self,
        subject: &Subject,
        outcome: Outcome,
        took: Option<Duration>,
        denial: Option<&Denial>,
        notes: &Notes,
    ) {
        let (monitored, meta) = notes.for_log();
        _ = self.record(Event::Outcome(&OutcomeEvent {
            call_id: &subject.id,
            tool: &subject.tool,
            outcome,
            duration_us: took.map_or_else(
                || crate::clock::now_ms().saturating_sub(subject.time_ms) * 1000,
                |took| took.as_micros() as u64,
            ),
            plugin: denial.and_then(|denial| denial.plugin.as_deref()),
            reason: denial.map(|denial| denial.reason.as_str()),
            monitored: &monitored,
            meta: &meta,
            states: notes.states.as_ref(),
        }));
    }
}
