//! The last step before a call is forwarded, and what follows its answer.

use std::sync::Arc;

use callgate_mcp::{Message, Role, ToolCall};
use callgate_store::Receipt;

use crate::denial::{Code, Denial};
use crate::gate::Gate;
use crate::judge::Judged;
use crate::tickets::Holder;

/// A call that passed the policy, took its limits and was recorded. It owns the request that was judged.
pub struct Permit {
    call: ToolCall,
    forwarded: Forwarded,
}

/// A permitted call that is with the server. Dropping this keeps its limits taken.
pub struct Forwarded {
    gate: Arc<Gate>,
    receipt: Receipt,
    /// Set if the call has paid, and the server may ask the client to call again.
    holder: Option<Holder>,
}

impl Judged<'_> {
    /// Takes the call's limits and records the decision. Do not cancel this.
    pub async fn commit(self) -> Result<Permit, Denial> {
        let mut case = self.0;
        let holder = Holder::of(&case);
        let (call, paid) = case.gate.tickets.redeem(case.call, &holder);
        case.call = call;
        let receipt = if paid { Ok(Receipt::default()) } else { case.take_limits().await };
        let receipt = receipt.map_err(|denial| case.deny(denial))?;

        let may_return = (paid || !receipt.is_empty()) && case.call.message().is_modern();
        let forwarded =
            Forwarded { gate: Arc::clone(case.gate), receipt, holder: may_return.then_some(holder) };
        if case.record(None).is_err() {
            forwarded.never_sent().await;
            return Err(Denial::new(Code::StateUnavailable, "the call cannot be recorded in the audit log"));
        }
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
    /// Takes the server's answer, and gives the one for the client. An error refunds the call first.
    pub async fn answered(self, answer: Message) -> Message {
        if answer.role() == Role::Error {
            self.never_sent().await;
            return answer;
        }
        match &self.holder {
            Some(holder) => self.gate.tickets.issue(answer, holder),
            None => answer,
        }
    }

    /// Refunds a call that provably did not reach the server.
    pub async fn never_sent(self) {
        if let Err(error) = self.gate.store.refund(self.receipt).await {
            tracing::warn!("a call was not refunded: {error}");
        }
    }
}
