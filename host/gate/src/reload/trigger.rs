//! Wakes the reloader's thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

/// Wake-ups that come while one is waiting merge into it.
#[derive(Clone)]
pub(crate) struct Trigger {
    wake: SyncSender<()>,
    forced: Arc<AtomicBool>,
}

impl Trigger {
    pub(super) fn new() -> (Self, Receiver<()>) {
        let (wake, woken) = sync_channel(1);
        (Self { wake, forced: Arc::default() }, woken)
    }

    /// Asks for a reload now, whether or not the files have changed.
    pub(crate) fn force(&self) {
        self.forced.store(true, Ordering::SeqCst);
        self.wake();
    }

    pub(super) fn wake(&self) {
        _ = self.wake.try_send(());
    }

    /// Whether a reload has been forced since this was last asked.
    pub(super) fn take_forced(&self) -> bool {
        self.forced.swap(false, Ordering::SeqCst)
    }
}
