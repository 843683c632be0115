//! The pauses between attempts to reach a server.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// Pauses that double. Each has jitter, so that sessions which lost a server together do not return together.
pub(crate) struct Backoff {
    pauses: <ExponentialBuilder as BackoffBuilder>::Backoff,
    longest: Duration,
}

impl Backoff {
    /// No pause is shorter than `first` or longer than `longest`.
    pub(crate) fn new(first: Duration, longest: Duration) -> Self {
        // Jitter can double a pause, so the doubling stops at half of the longest.
        let builder = ExponentialBuilder::new().with_min_delay(first).with_max_delay(first.max(longest / 2));
        Self { pauses: builder.without_max_times().with_jitter().build(), longest }
    }

    pub(crate) fn next_pause(&mut self) -> Duration {
        self.pauses.next().map_or(self.longest, |pause| pause.min(self.longest))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn pauses_ms(first: u64, longest: u64) -> Vec<u128> {
        let mut backoff = Backoff::new(Duration::from_millis(first), Duration::from_millis(longest));
        (0..100).map(|_| backoff.next_pause().as_millis()).collect()
    }

    #[test]
    fn pauses_double_up_to_the_longest_and_keep_their_jitter() {
        let pauses = pauses_ms(100, 10_000);
        for (pause, base) in pauses.iter().zip([100, 200, 400, 800, 1600, 3200]) {
            // The library multiplies in floating point, which may lose a fraction of a millisecond.
            assert!((base - 1..=2 * base).contains(pause), "{pauses:?}");
        }
        assert!(pauses[6..].iter().all(|pause| (5000..=10_000).contains(pause)), "{pauses:?}");
        assert!(pauses[6..].iter().collect::<HashSet<_>>().len() > 1, "{pauses:?}");
    }

    #[test]
    fn a_long_first_pause_is_never_cut_short() {
        assert!(pauses_ms(20_000, 30_000).iter().all(|pause| (20_000..=30_000).contains(pause)));
    }
}
