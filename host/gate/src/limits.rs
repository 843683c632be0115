//! Takes what a call owes its limits from the store.

use callgate_policy::{Charge, Effect};
use callgate_store::{Limit, Receipt, Refusal, StoreError, Take, UNIT, Window};
use sha2::{Digest, Sha256};

use crate::denial::{Code, Denial};
use crate::gate::{SessionLabel, now_ms};
use crate::judge::Case;

/// A longer name, which an agent's `per` value can make, is stored as its hash.
const MAX_NAME_BYTES: usize = 256;

pub(crate) fn session_prefix(session: &SessionLabel) -> String {
    format!("session/{}/", session.0)
}

impl Case<'_> {
    /// All of them or none.
    pub(crate) async fn take_limits(&mut self) -> Result<Receipt, Denial> {
        match self.gate.store.take(&self.limits(), now_ms()).await.map_err(unavailable)? {
            Take::Refused(refusal) => Err(self.over(refusal)),
            Take::Taken { receipt, monitored } => {
                for refusal in monitored {
                    self.notes.monitored.push(self.over(refusal));
                }
                Ok(receipt)
            }
        }
    }

    pub(crate) async fn look_at_limits(&mut self) -> Result<(), Denial> {
        let peek = self.gate.store.peek(&self.limits(), now_ms()).await.map_err(unavailable)?;
        for (index, (charge, used)) in self.charges.iter().zip(&peek.used).enumerate() {
            let effect = match peek.refused {
                Some(refusal) if refusal.index == index => Effect::Deny,
                _ if peek.monitored.iter().any(|refusal| refusal.index == index) => Effect::WouldDeny,
                _ => Effect::Pass,
            };
            let amount = |millionths: i64| millionths as f64 / UNIT as f64;
            self.trace
                .record(&charge.rule, effect, || format!("{} of {} used", amount(*used), amount(charge.max)));
        }
        peek.refused.map_or(Ok(()), |refusal| Err(self.over(refusal)))
    }

    fn limits(&self) -> Vec<Limit> {
        let limit = |charge: &Charge| {
            let mut counter =
                if charge.session_scoped { session_prefix(&self.subject.session) } else { "shared/".into() };
            match &charge.counter {
                name if name.len() <= MAX_NAME_BYTES => counter.push_str(name),
                name => counter.push_str(&hex::encode(Sha256::digest(name))),
            }
            let window = match charge.window {
                callgate_policy::Window::Sliding { ms } => Window::Sliding(ms),
                callgate_policy::Window::Fixed { ms } => Window::Fixed(ms),
            };
            Limit { counter, max: charge.max, cost: charge.cost, window, monitor: charge.monitor }
        };
        self.charges.iter().map(limit).collect()
    }

    fn over(&self, refusal: Refusal) -> Denial {
        let charge = self.charges.get(refusal.index);
        Denial {
            rule: charge.map(|charge| charge.rule.clone()),
            retry_after_s: refusal.retry_after_ms.map(|ms| ms.div_ceil(1000).max(1)),
            ..Denial::new(Code::RateLimited, charge.map_or("a limit is full", |charge| &charge.reason))
        }
    }
}

fn unavailable(error: StoreError) -> Denial {
    tracing::error!("{error}");
    Denial::new(
        Code::StateUnavailable,
        "the call's limits cannot be counted, because the store is unavailable",
    )
}
