//! Checks a call's limits together, and charges all of them or none.

use rusqlite::{Connection, Result};

use super::counter::Counter;
use super::database::Access;
use super::sweep;
use crate::{Limit, Peek, Receipt, Refusal, Take};

/// `None` means that an enforced limit needs a new counter and the store is full. It is no error here,
/// because the sweep that tried to make room must be committed.
pub(super) fn take(
    db: &Connection,
    prefix: &str,
    limits: &[Limit],
    now: i64,
    max_counters: i64,
) -> Result<Option<Take>> {
    let (mut peek, mut planned) = check_limits(db, Access::Write, prefix, limits, now)?;
    if peek.refused.is_none() && !has_room(db, &planned, max_counters)? {
        sweep::idle_counters(db, now, planned.len())?;
        // The sweep may have removed an idle counter of this very call.
        (peek, planned) = check_limits(db, Access::Write, prefix, limits, now)?;
        if !has_room(db, &planned, max_counters)? {
            // A monitor limit never stops a call, so it goes uncounted instead.
            planned.retain(|planned| !(planned.monitor && planned.counter.is_new()));
        }
        if !has_room(db, &planned, max_counters)? {
            return Ok(None);
        }
    }
    if let Some(refusal) = peek.refused {
        return Ok(Some(Take::Refused(refusal)));
    }

    let mut receipt = Receipt::default();
    let mut sweeps = 0;
    for PlannedCharge { counter, amount, .. } in planned {
        sweeps += usize::from(counter.is_new() || counter.sweep_is_due());
        receipt.charges.push(counter.charge(db, amount)?);
    }
    if sweeps > 0 {
        sweep::idle_counters(db, sweep::trusted_time(db, now)?, sweeps)?;
    }
    Ok(Some(Take::Taken { receipt, monitored: peek.monitored }))
}

pub(super) fn peek(db: &Connection, prefix: &str, limits: &[Limit], now: i64) -> Result<Peek> {
    Ok(check_limits(db, Access::Read, prefix, limits, now)?.0)
}

/// What one counter is to be charged if the call goes ahead.
struct PlannedCharge<'a> {
    counter: Counter<'a>,
    amount: i64,
    /// Only monitor limits name this counter.
    monitor: bool,
}

fn check_limits<'a>(
    db: &Connection,
    access: Access,
    prefix: &'a str,
    limits: &'a [Limit],
    now: i64,
) -> Result<(Peek, Vec<PlannedCharge<'a>>)> {
    let mut peek = Peek::default();
    let mut planned = Vec::new();
    for (index, limit) in limits.iter().enumerate() {
        let sharers = || limits.iter().filter(move |other| other.shares_counter(limit));
        let (amount, allowance) = limit.amount_and_allowance(limits);

        let counter = Counter::load(db, prefix, limit, now)?;
        if matches!(access, Access::Write) {
            counter.save_correction(db)?;
        }
        let used = counter.used(db)?;
        peek.used.push(used);

        if used > allowance {
            let fits_at = counter.drains_to(db, allowance)?;
            let refusal = Refusal { index, retry_after_ms: fits_at.map(|time| time.abs_diff(now)) };
            peek.note(limit, refusal);
        }

        let monitor = sharers().all(|other| other.monitor);
        let fits = !monitor || sharers().all(|other| used <= other.max - amount);
        let first = !limits.iter().take(index).any(|other| other.shares_counter(limit));
        if first && fits && amount > 0 {
            planned.push(PlannedCharge { counter, amount, monitor });
        }
    }
    Ok((peek, planned))
}

fn has_room(db: &Connection, planned: &[PlannedCharge<'_>], max_counters: i64) -> Result<bool> {
    let new: i64 = planned.iter().map(|planned| i64::from(planned.counter.is_new())).sum();
    Ok(new == 0 || sweep::counters_held(db)? + new <= max_counters)
}
