//! What one call may use, and the clock that it is measured on.

use std::time::Duration;

use callgate_os::process::thread_time;

/// Starting happens once, so it gets this much time beyond a call's, and more for each MiB of settings.
const START_TIME: Duration = Duration::from_secs(1);
const START_TIME_PER_MIB: Duration = Duration::from_secs(4);
const MAX_START_TIME: Duration = Duration::from_secs(60);
/// Parsed into a map for each row, a table of short cells takes some thirty times the room of its JSON.
const MEMORY_PER_SETTINGS_BYTE: usize = 64;
const MAX_SETTINGS_MEMORY: usize = 1 << 30;

/// The limits of one call. Going over either fails that call, and only that one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// Processor time, checked every 2 ms. Wall time would make a well-behaved plugin fail on a busy machine.
    pub time: Duration,
    /// More time for each whole MiB of input.
    pub time_per_mib: Duration,
    /// All of its memories and tables together, in bytes. Its native stack is capped apart, at 512 KiB.
    pub memory: usize,
    /// The size of its output, in bytes.
    pub output: usize,
}

impl Budget {
    /// An output limit that fits any verdict without rewritten arguments or results.
    pub const SMALL_OUTPUT: usize = 1 << 20;
    /// Settings of more bytes than this are too large to be parsed for each call, even for a short while.
    pub const LARGE_SETTINGS: usize = 256 << 10;

    /// The processor time for an input of this size.
    pub(crate) fn time_for(self, input_bytes: usize) -> Duration {
        self.time + self.time_per_mib * (input_bytes >> 20) as u32
    }

    /// The limits of the one start from which a snapshot is made.
    pub(crate) fn for_start(self, settings_bytes: usize) -> Self {
        let for_settings = START_TIME_PER_MIB.mul_f64(settings_bytes as f64 / f64::from(1 << 20));
        Self {
            time: self.time + (START_TIME + for_settings).min(MAX_START_TIME),
            memory: self.memory.saturating_add(settings_memory(settings_bytes)),
            output: Self::SMALL_OUTPUT,
            ..self
        }
    }
}

/// How much memory a plugin may take for settings of this size, beyond its budget.
pub(crate) fn settings_memory(settings_bytes: usize) -> usize {
    settings_bytes.saturating_mul(MEMORY_PER_SETTINGS_BYTE).min(MAX_SETTINGS_MEMORY)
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
