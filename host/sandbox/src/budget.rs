//! What one call may use, and the clock that it is measured on.

use std::time::Duration;

use callgate_os::process::thread_time;

/// The limits of one call. Going over either fails that call, and only that one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// Processor time, checked every 2 ms. Wall time would make a well-behaved plugin fail on a busy machine.
    pub time: Duration,
    /// All of its memories and tables together, in bytes. Its native stack is capped apart, at 512 KiB.
    pub memory: usize,
    /// The size of its output, in bytes.
    pub output: usize,
}

impl Budget {
    /// An output limit that fits any verdict without rewritten arguments or results.
    pub const SMALL_OUTPUT: usize = 1 << 20;
}

/// Measures how long the current thread has run.
#[derive(Clone, Copy)]
pub(crate) struct Stopwatch(Duration);

impl Stopwatch {
    pub(crate) fn start() -> Self {
        Self(thread_time())
    }

    pub(crate) fn elapsed(self) -> Duration {
        thread_time().saturating_sub(self.0)
    }
}
