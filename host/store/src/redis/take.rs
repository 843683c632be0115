//! Passes a call's limits to the `take` script, and reads its reply.

use super::{RedisStore, damaged, scripts};
use crate::limit::{Charge, validate};
use crate::{Limit, Peek, Receipt, Refusal, StoreError, Take};

/// The script's reply: the outcome, each limit's used amount and wait, and each charge's key, counter id, expiry
/// and amount.
type Answer = (String, Vec<(String, i64)>, Vec<(String, i64, i64, String)>);

impl RedisStore {
    /// `spent` is the Redis key of a state to delete with the take, or empty. `None` if that state is gone.
    pub(super) async fn charge(
        &self,
        limits: &[Limit],
        spent: &str,
        version: u64,
        now_ms: u64,
    ) -> Result<Option<Take>, StoreError> {
        self.upgrade().await?;
        let (outcome, judged, charges) = self.run_take_script("take", limits, spent, version, now_ms).await?;
        match outcome.as_str() {
            "gone" => return Ok(None),
            "full" => return Err(StoreError::Full(self.max_counters)),
            _ => {}
        }
        let peek = read(limits, &judged)?;
        if let Some(refusal) = peek.refused {
            return Ok(Some(Take::Refused(refusal)));
        }
        let mut receipt = Receipt::default();
        for (key, counter, until, charged) in charges {
            receipt.charges.push(Charge { key, counter, until, amount: amount(&charged)? });
        }
        Ok(Some(Take::Taken { receipt, monitored: peek.monitored }))
    }

    pub(super) async fn check_limits(&self, limits: &[Limit], now_ms: u64) -> Result<Peek, StoreError> {
        if limits.is_empty() {
            return Ok(Peek::default());
        }
        read(limits, &self.run_take_script("peek", limits, "", 0, now_ms).await?.1)
    }

    async fn run_take_script(
        &self,
        mode: &str,
        limits: &[Limit],
        spent: &str,
        version: u64,
        now_ms: u64,
    ) -> Result<Answer, StoreError> {
        validate(limits)?;
        let mut rows = Vec::new();
        for limit in limits {
            let (length, fixed) = (limit.window.length(), limit.window.is_fixed());
            let key = format!("{}c:{}:{length}:{}", self.scope, limit.counter, u8::from(fixed));
            let (amount, allowance) = limit.amount_and_allowance(limits);
            let allowance = if allowance < 0 { String::new() } else { hex(allowance) };
            let label = limit.label.as_str();
            rows.push((key, length, fixed, limit.monitor, allowance, hex(amount), hex(limit.max), label));
        }
        self.run(&scripts::TAKE, now_ms, (mode, self.max_counters, spent, version, rows.len(), rows)).await
    }
}

fn read(limits: &[Limit], judged: &[(String, i64)]) -> Result<Peek, StoreError> {
    if limits.len() != judged.len() {
        return Err(damaged());
    }
    let mut peek = Peek::default();
    for (index, (limit, (used, wait))) in limits.iter().zip(judged).enumerate() {
        peek.used.push(amount(used)?);
        if *wait != 0 {
            peek.note(limit, Refusal { index, retry_after_ms: u64::try_from(*wait).ok() });
        }
    }
    Ok(peek)
}

/// Formats an amount for the scripts. Lua's numbers are floats, so a large amount would be rounded if sent as one.
pub(super) fn hex(amount: i64) -> String {
    format!("{amount:016x}")
}

pub(super) fn amount(hex: &str) -> Result<i64, StoreError> {
    i64::from_str_radix(hex, 16).map_err(|_| damaged())
}
