//! Delays each removal, in case it is only the first step of an update.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::load::{Removal, Removals};

pub(super) const REMOVAL_DELAY: Duration = Duration::from_secs(5);

/// When each removal in the files may apply. Each has its own time, which no other change moves.
#[derive(Default)]
pub(super) struct RemovalDelay {
    due: HashMap<Removal, Instant>,
    /// The earliest time of those that the last reading deferred.
    next: Option<Instant>,
}

impl RemovalDelay {
    /// Takes the removals of the latest reading, and returns those that have begun to wait.
    pub(super) fn update<'a>(&mut self, removals: &'a Removals, now: Instant) -> Vec<&'a Removal> {
        let Removals { applied, deferred } = removals;
        self.due.retain(|removal, _| applied.contains(removal) || deferred.contains(removal));
        // Time does not end pinning.
        let waiting = || deferred.iter().filter(|removal| **removal != Removal::Pins);
        let new: Vec<_> = waiting().filter(|removal| !self.due.contains_key(removal)).collect();
        self.due.extend(new.iter().map(|removal| (Removal::clone(removal), now + REMOVAL_DELAY)));
        self.next = waiting().filter_map(|removal| self.due.get(removal)).min().copied();
        new
    }

    pub(super) fn is_due(&self, removal: &Removal, now: Instant) -> bool {
        self.due.get(removal).is_some_and(|due| *due <= now)
    }

    /// How long until a deferred removal may apply, if there is one.
    pub(super) fn remaining(&self, now: Instant) -> Option<Duration> {
        self.next.map(|next| next.saturating_duration_since(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deferring(removals: &[&Removal]) -> Removals {
        Removals { applied: Vec::new(), deferred: removals.iter().copied().cloned().collect() }
    }

    #[test]
    fn each_removal_waits_from_when_it_was_last_found_anew() {
        let (mut delay, start) = (RemovalDelay::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let (a, b) = (Removal::Plugin("a".into()), Removal::Plugin("b".into()));

        delay.update(&deferring(&[&a]), at(0));
        assert_eq!(delay.update(&deferring(&[&a, &b]), at(3)), [&b]);
        assert_eq!(delay.remaining(at(3)), Some(Duration::from_secs(2)));
        assert_eq!([4, 5].map(|time| delay.is_due(&a, at(time))), [false, true]);
        assert_eq!([7, 8].map(|time| delay.is_due(&b, at(time))), [false, true]);

        delay.update(&deferring(&[]), at(4));
        delay.update(&deferring(&[&a]), at(6));
        assert_eq!([10, 11].map(|time| delay.is_due(&a, at(time))), [false, true]);
    }

    #[test]
    fn pins_are_never_due() {
        let (mut delay, start) = (RemovalDelay::default(), Instant::now());
        delay.update(&deferring(&[&Removal::Pins]), start);
        assert!(!delay.is_due(&Removal::Pins, start + 100 * REMOVAL_DELAY));
        assert_eq!(delay.remaining(start), None);
    }
}
