//! A limited amount that callers share. A caller who already holds as much as is still free gets no more.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

pub(super) struct Pool {
    limit: usize,
    what: &'static str,
    flag: &'static str,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    total: usize,
    /// A caller who holds nothing has no entry.
    by_caller: HashMap<Arc<str>, usize>,
}

/// A part of a pool, which goes back when this is dropped.
pub(in crate::http) struct Claim {
    pool: Arc<Pool>,
    caller: Option<Arc<str>>,
    amount: usize,
}

impl Pool {
    pub(super) fn new(limit: usize, what: &'static str, flag: &'static str) -> Arc<Self> {
        Arc::new(Self { limit, what, flag, held: Mutex::default() })
    }

    /// An empty claim. With no caller, only the total limits it.
    pub(super) fn claim(self: &Arc<Self>, caller: Option<&str>) -> Claim {
        Claim { pool: Arc::clone(self), caller: caller.map(Arc::from), amount: 0 }
    }

    /// A claim that only the caller's share limits.
    pub(super) fn share(self: &Arc<Self>, caller: &str, amount: usize) -> Result<Claim, String> {
        let mut claim = self.claim(Some(caller));
        claim.add(amount, usize::MAX)?;
        Ok(claim)
    }
}

impl Claim {
    /// Raises the claim to `amount`. The error names the limit that prevents it.
    pub(super) fn grow_to(&mut self, amount: usize) -> Result<(), String> {
        self.add(amount.saturating_sub(self.amount), self.pool.limit)
    }

    fn add(&mut self, more: usize, ceiling: usize) -> Result<(), String> {
        if more == 0 {
            return Ok(());
        }
        let Pool { limit, what, flag, held } = &*self.pool;
        let mut held = held.lock();
        if held.total.saturating_add(more) > ceiling {
            return Err(format!("it would pass the limit of {limit} {what} ({flag})"));
        }
        if let Some(caller) = &self.caller {
            let own = held.by_caller.get(caller).copied().unwrap_or(0);
            if own > 0 && own >= limit.saturating_sub(held.total) {
                return Err(format!("its caller holds its share, {own}, of the {limit} {what} ({flag})"));
            }
            held.by_caller.insert(Arc::clone(caller), own + more);
        }
        held.total += more;
        self.amount += more;
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut held = self.pool.held.lock();
        held.total -= self.amount;
        if let Some(caller) = &self.caller
            && let Some(own) = held.by_caller.get_mut(caller)
        {
            *own -= self.amount;
            if *own == 0 {
                held.by_caller.remove(caller);
            }
        }
    }
}
