//! What one call may use, and the clock that it is measured on.

use std::time::Duration;

use callgate_os::process::thread_time;

/// The limits of one call. Going over either fails that call, and only that one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// Processor time, so that a busy machine does not fail an innocent plugin. It is checked every 2 ms.
    pub time: Duration,
    /// All of its memories and tables together, in bytes. Its native stack is capped apart, at 512 KiB.
    pub memory: usize,
    /// The size of its output, in bytes.
    pub output: usize,
}

impl Budget {
    /// Room for any verdict that rewrites nothing.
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
