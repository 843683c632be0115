//! The time, and ids that never repeat.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

/// The time that limits and plugins go by: the real one, unless it has been set.
#[derive(Default)]
pub(crate) struct Clock(AtomicU64);

impl Clock {
    pub(crate) fn now_ms(&self) -> u64 {
        match self.0.load(Ordering::Relaxed) {
            0 => now_ms(),
            set => set,
        }
    }

    pub(crate) fn set(&self, time_ms: u64) {
        self.0.store(time_ms.max(1), Ordering::Relaxed);
    }
}

/// The real time, in milliseconds since the Unix epoch.
pub fn now_ms() -> u64 {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    u64::try_from(since_epoch.as_millis()).unwrap_or(u64::MAX)
}

/// Unique across processes, but easy to guess.
pub(crate) fn unique_id() -> String {
    static PROCESS: LazyLock<u64> =
        LazyLock::new(|| getrandom::u64().unwrap_or_else(|_| now_ms() << 22 ^ u64::from(std::process::id())));
    static COUNT: AtomicU64 = AtomicU64::new(1);
    format!("{:016x}-{}", *PROCESS, COUNT.fetch_add(1, Ordering::Relaxed))
}
