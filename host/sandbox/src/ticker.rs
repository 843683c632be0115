//! Advances the engine's epoch, which is what interrupts a guest. It sleeps while no plugin runs.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(2);
/// The thread keeps ticking for this many ticks after the last call, because waking it costs as much as a call.
const LINGER_TICKS: u32 = 10;

pub(crate) struct Ticker {
    shared: Arc<Shared>,
    thread: Thread,
}

#[derive(Default)]
struct Shared {
    running: AtomicUsize,
    used: AtomicBool,
    stopped: AtomicBool,
}

/// Keeps the epoch advancing while it lives.
pub(crate) struct Ticking<'a>(&'a Shared);

impl Ticker {
    pub(crate) fn start(engine: Engine) -> std::io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let own = Arc::clone(&shared);
        let thread = thread::Builder::new().name("epoch".into()).spawn(move || own.tick(&engine))?;
        Ok(Self { shared, thread: thread.thread().clone() })
    }

    pub(crate) fn ticking(&self) -> Ticking<'_> {
        self.shared.running.fetch_add(1, SeqCst);
        self.shared.used.store(true, SeqCst);
        // `unpark` makes no system call unless the thread is parked. If the thread is about to park, it will not.
        self.thread.unpark();
        Ticking(&self.shared)
    }
}

impl Shared {
    fn tick(&self, engine: &Engine) {
        let mut idle_ticks = LINGER_TICKS;
        while !self.stopped.load(SeqCst) {
            if self.used.swap(false, SeqCst) || self.running.load(SeqCst) > 0 {
                idle_ticks = 0;
            }
            if idle_ticks < LINGER_TICKS {
                idle_ticks += 1;
                thread::sleep(TICK);
                engine.increment_epoch();
            } else {
                thread::park();
            }
        }
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.shared.stopped.store(true, SeqCst);
        self.thread.unpark();
    }
}
