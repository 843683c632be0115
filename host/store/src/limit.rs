//! The limits that a call is charged against, and the results of charging them.

use crate::StoreError;

/// An amount of one, in millionths.
pub const UNIT: i64 = 1_000_000;

const MAX_LIMITS: usize = 1024;
pub(crate) const MAX_NAME_BYTES: usize = 4096;
pub(crate) const MAX_COUNTERS: i64 = 1_000_000;
pub(crate) const MAX_STATES: i64 = 100_000;
pub(crate) const MAX_STATE_BYTES: usize = 256 << 20;

/// A call that is further than this behind a counter's newest charge shows that the clock has been set back.
pub(crate) const MAX_SKEW_MS: i64 = 60_000;

/// About 285,000 years. Times and windows are cut to this, so that their sums cannot overflow.
const MAX_MS: u64 = 1 << 53;

/// One limit on one call.
///
/// Limits with the same `counter` and `window` share a counter. If a call names a counter twice, it is charged once
/// with the greater cost, and each `max` is checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    /// The counter's name, of at most 4,096 bytes.
    pub counter: String,
    /// The name that is shown to people. The counter stores the label of its latest charge.
    pub label: String,
    /// The most that a window admits, in millionths.
    pub max: i64,
    /// What this call costs, in millionths.
    pub cost: i64,
    /// How long a charge counts.
    pub window: Window,
    /// Never refuse, and charge only what fits. On a counter that the call also names in an enforced
    /// limit, only the enforced cost is charged.
    pub monitor: bool,
}

/// How long a charge counts, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Window {
    /// For this long after it was taken.
    Sliding(u64),
    /// Until the next multiple of this since the Unix epoch.
    Fixed(u64),
}

/// The outcome of a take.
#[derive(Debug)]
#[must_use]
pub enum Take {
    /// Every enforced limit had room, and was charged.
    Taken {
        /// What to hand to a refund.
        receipt: Receipt,
        /// The monitor limits that would have refused.
        monitored: Vec<Refusal>,
    },
    /// Nothing was charged. If several limits are full, this is the first of those with the longest wait.
    Refused(Refusal),
}

/// What a take would do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Peek {
    /// The limit that would refuse the call, as in [`Take::Refused`].
    pub refused: Option<Refusal>,
    /// The monitor limits that have no room.
    pub monitored: Vec<Refusal>,
    /// For each limit, the millionths in its window before this call.
    pub used: Vec<i64>,
}

/// How full a counter is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gauge {
    /// The limit that last charged it, with no cost.
    pub limit: Limit,
    /// The millionths in its window.
    pub used: i64,
}

/// A limit that has no room for a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Its position among the call's limits.
    pub index: usize,
    /// How long until the cost fits, or `None` if it is more than `max` and never will.
    pub retry_after_ms: Option<u64>,
}

/// What a take charged. It cannot be cloned, so it is refunded once at most.
#[derive(Debug, Default)]
pub struct Receipt {
    pub(crate) charges: Vec<Charge>,
    /// Identifies the SQLite file that was charged, in case it is replaced: see `Database::generation`.
    pub(crate) generation: u64,
}

#[derive(Debug)]
pub(crate) struct Charge {
    /// The counter's key in Redis. SQLite needs only its id.
    pub(crate) key: String,
    pub(crate) counter: i64,
    pub(crate) until: i64,
    pub(crate) amount: i64,
}

impl Receipt {
    /// Whether there is nothing to refund.
    pub fn is_empty(&self) -> bool {
        self.charges.is_empty()
    }

    /// Returns one take's part of a receipt for `count` equal takes that were charged together.
    pub(crate) fn share(&self, count: usize) -> Self {
        let count = i64::try_from(count).unwrap_or(i64::MAX);
        let part =
            |charge: &Charge| Charge { key: charge.key.clone(), amount: charge.amount / count, ..*charge };
        Self { charges: self.charges.iter().map(part).collect(), generation: self.generation }
    }
}

impl Peek {
    pub(crate) fn note(&mut self, limit: &Limit, refusal: Refusal) {
        let wait = |refusal: Refusal| refusal.retry_after_ms.unwrap_or(u64::MAX);
        if limit.monitor {
            self.monitored.push(refusal);
        } else if self.refused.is_none_or(|longest| wait(refusal) > wait(longest)) {
            self.refused = Some(refusal);
        }
    }
}

impl Limit {
    /// Returns the amount that a call with these limits charges to this limit's counter, and the most that the
    /// counter may already hold for the call to fit.
    pub(crate) fn amount_and_allowance(&self, limits: &[Self]) -> (i64, i64) {
        let sharers = || limits.iter().filter(|other| other.shares_counter(self));
        let greatest_cost = sharers().map(|other| other.cost).max().unwrap_or(self.cost);
        let enforced_cost = sharers().filter(|other| !other.monitor).map(|other| other.cost).max();
        let amount = enforced_cost.unwrap_or(greatest_cost);
        (amount, self.max - if self.monitor { greatest_cost } else { amount })
    }

    pub(crate) fn shares_counter(&self, other: &Self) -> bool {
        self.window == other.window && self.counter == other.counter
    }
}

impl Window {
    pub(crate) fn length(self) -> i64 {
        let (Self::Sliding(ms) | Self::Fixed(ms)) = self;
        bounded_ms(ms)
    }

    pub(crate) fn is_fixed(self) -> bool {
        matches!(self, Self::Fixed(_))
    }

    /// When a charge taken at `now` stops counting.
    pub(crate) fn until(self, now: i64) -> i64 {
        let start = if self.is_fixed() { now - now % self.length() } else { now };
        start + self.length()
    }
}

pub(crate) fn bounded_ms(ms: u64) -> i64 {
    ms.min(MAX_MS).cast_signed()
}

pub(crate) fn validate(limits: &[Limit]) -> Result<(), StoreError> {
    let problem = if limits.len() > MAX_LIMITS {
        format!("a call has more than {MAX_LIMITS} limits")
    } else if limits.iter().any(|limit| limit.counter.len() > MAX_NAME_BYTES) {
        format!("a counter's name is longer than {MAX_NAME_BYTES} bytes")
    } else if limits.iter().any(|limit| limit.cost < 0 || limit.max < 0) {
        "a cost or a max is negative".to_owned()
    } else if limits.iter().any(|limit| limit.window.length() == 0) {
        "a window has no length".to_owned()
    } else {
        return Ok(());
    };
    Err(StoreError::Invalid(problem))
}
