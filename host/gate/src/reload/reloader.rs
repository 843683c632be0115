//! Waits for the policy's files to change and settle, then loads and publishes them.

use std::io;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Weak};
use std::time::Duration;

use callgate_audit::{Event, Reload};
use callgate_mcp::printable;
use tokio::runtime::Handle;

use super::trigger::Trigger;
use super::watch::Watch;
use crate::current::CurrentPolicy;
use crate::load::{Loader, PolicyFiles, WatchedPath};
use crate::metrics::Metrics;
use crate::recorder::Recorder;

/// How long the files must be left alone, so that a half-written one is not taken for the policy.
const QUIET: Duration = Duration::from_millis(100);
const BETWEEN_READS: Duration = Duration::from_millis(10);
/// How often the files are checked in case an event was missed, as on a network file system.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// It holds the gate's parts weakly, and its thread ends once they are gone.
pub(crate) struct Reloader {
    policy: Weak<CurrentPolicy>,
    recorder: Weak<Recorder>,
    metrics: Arc<Metrics>,
    loader: Loader,
    trigger: Trigger,
    woken: Receiver<()>,
    runtime: Handle,
}

impl Reloader {
    /// Starts the thread, and returns the way to wake it.
    pub(crate) fn start(
        loader: Loader,
        policy: &Arc<CurrentPolicy>,
        recorder: &Arc<Recorder>,
        metrics: &Arc<Metrics>,
    ) -> io::Result<Trigger> {
        let reloader = Self::new(loader, policy, recorder, metrics);
        let (trigger, watch) = (reloader.trigger.clone(), Watch::new(reloader.trigger.clone()));
        std::thread::Builder::new().name("reload".into()).spawn(|| reloader.run(watch))?;
        Ok(trigger)
    }

    fn new(
        loader: Loader,
        policy: &Arc<CurrentPolicy>,
        recorder: &Arc<Recorder>,
        metrics: &Arc<Metrics>,
    ) -> Self {
        let (policy, recorder, (trigger, woken)) =
            (Arc::downgrade(policy), Arc::downgrade(recorder), Trigger::new());
        Self {
            policy,
            recorder,
            metrics: Arc::clone(metrics),
            loader,
            trigger,
            woken,
            runtime: Handle::current(),
        }
    }

    fn run(mut self, mut watch: Watch) -> Option<()> {
        loop {
            // A change from before the watch began is still found, because the stamps are older than it.
            watch.follow(&self.loader.paths);
            self.wait_for_change()?;
            let (files, forced) = self.read_when_settled();
            if forced || files.digest != self.loader.attempted {
                self.apply(files)?;
            } else {
                self.loader.paths = files.paths;
            }
        }
    }

    /// Returns `None` once the gate has gone.
    fn wait_for_change(&self) -> Option<()> {
        while !self.loader.paths.iter().any(WatchedPath::has_changed)
            && self.woken.recv_timeout(POLL_INTERVAL).is_err()
        {
            self.policy.upgrade()?;
        }
        Some(())
    }

    /// Also returns whether the reload was forced.
    fn read_when_settled(&self) -> (PolicyFiles, bool) {
        let mut forced = false;
        loop {
            forced |= self.trigger.take_forced();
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

    fn apply(&mut self, files: PolicyFiles) -> Option<()> {
        let built = self.runtime.block_on(self.loader.build(files));
        let policy = self.policy.upgrade()?;
        let error = built.map(|snapshot| policy.publish(snapshot)).err().map(|error| error.to_string());
        let snapshot = policy.get();
        let event = Reload { policy: Some(snapshot.digest()), error: error.as_deref() };
        _ = self.recorder.upgrade()?.append(Event::Reload(&event));
        self.metrics.reloaded(error.is_none());
        policy.reload_error.send_replace(error.clone());
        match error {
            None => {
                snapshot.warn();
                tracing::info!("policy reloaded: version {:.12}", snapshot.digest());
            }
            Some(error) => {
                let causes: Vec<_> = error.lines().map(printable).collect();
                tracing::error!("keeping the last good policy: {}", causes.join(" | "));
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_change_that_raised_no_event_is_found_by_polling() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("policy.yaml");
        std::fs::write(&path, "version: 1").unwrap();
        let (mut loader, metrics) = (Loader::new(&path, Default::default()), Arc::<Metrics>::default());
        let policy = Arc::new(CurrentPolicy::new(loader.load().await.unwrap(), metrics.clone()));
        let recorder = Arc::new(Recorder::new(None, metrics.clone(), false));
        let (reloader, mut reloads) =
            (Reloader::new(loader, &policy, &recorder, &metrics), policy.subscribe());
        std::thread::spawn(|| reloader.run(Watch::default()));
        tokio::time::sleep(QUIET).await;

        std::fs::write(&path, "version: 1\ndescription: edited").unwrap();

        let reloaded = tokio::time::timeout(Duration::from_secs(60), reloads.changed()).await;
        reloaded.expect("the change was never applied").unwrap();
        assert_eq!(policy.get().policy().description(), Some("edited"));
    }
}
