//! Applies changed files, on a thread of its own so that no call waits for it.

#[cfg(test)]
mod tests;
mod watch;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Weak};
use std::time::Duration;

use callgate_audit::{Event, Reload};
use callgate_mcp::printable;
use tokio::runtime::Handle;

use self::watch::Watch;
use crate::gate::Gate;
use crate::load::{Loader, Reading, Source};

/// How long the files must be left alone, so that a half-written one is not taken for the policy.
const QUIET: Duration = Duration::from_millis(100);
const BETWEEN_READS: Duration = Duration::from_millis(10);
/// How often the files are looked at in case an event was missed, as on a network file system.
const POLL: Duration = Duration::from_secs(2);

/// Wakes the reloader. Wake-ups that come while one is waiting merge into it.
#[derive(Clone)]
pub(crate) struct Trigger {
    wake: SyncSender<()>,
    forced: Arc<AtomicBool>,
}

struct Reloader {
    gate: Weak<Gate>,
    loader: Loader,
    watch: Watch,
    woken: Receiver<()>,
    forced: Arc<AtomicBool>,
    runtime: Handle,
}

impl Gate {
    /// Reloads the policy whenever its files change, for as long as the gate lives.
    pub fn keep_current(self: &Arc<Self>, loader: Loader) -> io::Result<()> {
        self.start_reloader(loader, Watch::new)
    }

    /// Reloads the policy now, changed or not.
    pub fn force_reload(&self) {
        if let Some(trigger) = self.reloader.get() {
            trigger.forced.store(true, Ordering::SeqCst);
            trigger.wake();
        }
    }

    fn start_reloader(
        self: &Arc<Self>,
        loader: Loader,
        watch: impl FnOnce(Trigger) -> Watch,
    ) -> io::Result<()> {
        let (wake, woken) = sync_channel(1);
        let trigger = self.reloader.get_or_init(|| Trigger { wake, forced: Arc::default() }).clone();
        let (gate, forced) = (Arc::downgrade(self), Arc::clone(&trigger.forced));
        let reloader =
            Reloader { gate, loader, watch: watch(trigger), woken, forced, runtime: Handle::current() };
        std::thread::Builder::new().name("reload".into()).spawn(|| reloader.run()).map(drop)
    }
}

impl Trigger {
    fn wake(&self) {
        _ = self.wake.try_send(());
    }
}

impl Reloader {
    fn run(mut self) -> Option<()> {
        loop {
            // What changed before it was watched shows in the stamps, which are older.
            self.watch.follow(&self.loader.sources);
            self.wait_for_change()?;
            let (reading, forced) = self.settled_reading();
            if forced || reading.digest != self.loader.attempted {
                self.apply(reading)?;
            } else {
                self.loader.sources = reading.sources;
            }
        }
    }

    /// `None` once the gate has gone.
    fn wait_for_change(&self) -> Option<()> {
        while !self.loader.sources.iter().any(Source::has_changed) {
            match self.woken.recv_timeout(POLL) {
                Ok(()) => break,
                Err(RecvTimeoutError::Timeout) => drop(self.gate.upgrade()?),
                Err(RecvTimeoutError::Disconnected) => return None,
            }
        }
        Some(())
    }

    fn settled_reading(&self) -> (Reading, bool) {
        let mut forced = false;
        loop {
            forced |= self.forced.swap(false, Ordering::SeqCst);
            if !forced && self.woken.recv_timeout(QUIET).is_ok() {
                continue;
            }
            let first = self.loader.read().digest;
            std::thread::sleep(if forced { Duration::ZERO } else { BETWEEN_READS });
            let second = self.loader.read();
            if second.digest == first {
                return (second, forced);
            }
        }
    }

    fn apply(&mut self, reading: Reading) -> Option<()> {
        let built = self.runtime.block_on(self.loader.build(reading));
        let gate = self.gate.upgrade()?;
        let error = built.map(|version| gate.publish(version)).err().map(|error| error.to_string());
        let version = gate.snapshot();
        _ = gate.record(Event::Reload(&Reload { policy: Some(version.digest()), error: error.as_deref() }));
        gate.metrics.reloaded(error.is_none());
        gate.reload_error.send_replace(error.clone());
        match error {
            None => {
                version.warn();
                tracing::info!("policy reloaded: version {:.12}", version.digest());
            }
            Some(error) => {
                let causes: Vec<_> = error.lines().map(printable).collect();
                tracing::error!("keeping the last good policy: {}", causes.join(" | "));
            }
        }
        Some(())
    }
}
