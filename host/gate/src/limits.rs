//! Takes what a call owes its limits from the store.

use callgate_policy::{Charge, Effect};
use callgate_store::{Limit, Receipt, Refusal, StoreError, Take, UNIT, Window};
use sha2::{Digest, Sha256};

use crate::denial::{Code, Denial, SPENT};
use crate::gate::SessionLabel;
use crate::judge::{Clearance, Evaluation};

/// A longer name, which an agent's `per` value can make, is stored as its hash.
const MAX_NAME_BYTES: usize = 256;

pub(crate) fn session_prefix(session: &SessionLabel) -> String {
    format!("session/{}/", session.0)
}

impl Evaluation<'_> {
    /// All of them or none, and with them its approval.
    pub(crate) async fn take_limits(&mut self) -> Result<Receipt, Denial> {
        self.taken_ms = self.gate.clock.now_ms();
        let (store, limits) = (&self.gate.store, self.limits());
        let take = match self.clearance.as_deref() {
            Some(Clearance { key, version, approval }) => {
                let spent = || Denial {
                    approval_id: Some(approval.id.clone()),
                    ..Denial::new(Code::ApprovalExpired, SPENT)
                };
                store.take_spending(&limits, key, *version, self.taken_ms).await?.ok_or_else(spent)?
            }
            _ if self.holds.is_empty() => match store.take(&limits, self.taken_ms).await {
                Err(error @ (StoreError::Unavailable(_) | StoreError::Full(_)))
                    if self.gate.options.fail_open =>
                {
                    tracing::error!(
                        "a call passes its limits UNCOUNTED, because of --state-fail-mode open: {error}"
                    );
                    let skipped = Denial::new(
                        Code::StateUnavailable,
                        "its limits were not counted, because the store is unavailable",
                    );
                    self.notes
                        .monitored
                        .push(Denial { rule: Some("state-fail-mode open".into()), ..skipped });
                    self.gate.metrics.uncounted.inc();
                    return Ok(Receipt::default());
                }
                take => take?,
            },
            _ => return Err(Denial::new(Code::ApprovalExpired, SPENT)),
        };
        match take {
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
        self.taken_ms = self.gate.clock.now_ms();
        let peek = self.gate.store.peek(&self.limits(), self.taken_ms).await?;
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
            Limit {
                counter,
                label: charge.rule.clone(),
                max: charge.max,
                cost: charge.cost,
                window,
                monitor: charge.monitor,
            }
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
