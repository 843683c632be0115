//! Waits for the policy's files to change and settle, then loads and publishes them.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use callgate_audit::{Event, Reload};
use callgate_mcp::printable;
use callgate_os::file::stamp;
use callgate_policy::Pins;
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::delay::{REMOVAL_DELAY, RemovalDelay};
use super::pin_keeper::{Absence, LockState, PinKeeper};
use super::trigger::Trigger;
use super::watch::Watch;
use crate::current::CurrentPolicy;
use crate::load::{LoadError, Loader, PolicyFiles, Removal, WatchedPath};
use crate::metrics::Metrics;
use crate::recorder::Recorder;

/// How long the files should be left alone, so that the steps of one update apply together.
const QUIET: Duration = Duration::from_millis(100);
/// Files that are saved again and again are read after this long all the same.
const MAX_WAIT_FOR_QUIET: Duration = Duration::from_millis(400);
const BETWEEN_READS: Duration = Duration::from_millis(10);
/// How long a file may stay open for writing before that is reported.
const SLOW_WRITER: Duration = Duration::from_secs(2);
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
    delay: RemovalDelay,
    /// The channels to and from the [`PinKeeper`].
    lock: watch::Sender<LockState>,
    absence: watch::Receiver<Absence>,
    /// Why the last attempt failed, if it did.
    load_error: Option<String>,
    /// Set once a lost lock file has been reported.
    lock_error: Option<String>,
}

impl Reloader {
    /// Starts the thread, and returns the way to wake it.
    pub(crate) fn start(
        loader: Loader,
        pins: PinKeeper,
        policy: &Arc<CurrentPolicy>,
        recorder: &Arc<Recorder>,
        metrics: &Arc<Metrics>,
    ) -> io::Result<Trigger> {
        let reloader = Self::new(loader, pins, policy, recorder, metrics);
        let (trigger, watch) = (reloader.trigger.clone(), Watch::new(reloader.trigger.clone()));
        std::thread::Builder::new().name("reload".into()).spawn(|| reloader.run(watch))?;
        Ok(trigger)
    }

    fn new(
        loader: Loader,
        pins: PinKeeper,
        policy: &Arc<CurrentPolicy>,
        recorder: &Arc<Recorder>,
        metrics: &Arc<Metrics>,
    ) -> Self {
        let ((trigger, woken), runtime) = (Trigger::new(), Handle::current());
        let lock = watch::Sender::new(lock_state(&loader, policy));
        let (decided, absence) = watch::channel(Absence::default());
        runtime.spawn(pins.run(lock.subscribe(), decided, trigger.clone()));
        Self {
            policy: Arc::downgrade(policy),
            recorder: Arc::downgrade(recorder),
            metrics: Arc::clone(metrics),
            loader,
            trigger,
            woken,
            runtime,
            delay: RemovalDelay::default(),
            lock,
            absence,
            load_error: None,
            lock_error: None,
        }
    }

    /// Like the methods that it calls, this returns `None` once the gate has gone.
    fn run(mut self, mut watch: Watch) -> Option<()> {
        loop {
            // A change from before the watch began is still found, because the stamps are older than it.
            watch.follow(&self.loader.paths);
            self.wait_for_change()?;
            if *self.absence.borrow() == Absence::Lost {
                self.loader.require_pins();
            }
            let (files, forced) = self.read_when_settled(&watch)?;
            for removal in self.delay.update(&files.removals, Instant::now()) {
                let seconds = REMOVAL_DELAY.as_secs();
                tracing::warn!("{removal} has gone; it stays in force for {seconds} s, or until SIGHUP");
            }
            if forced || files.digest != self.loader.attempted {
                self.apply(files)?;
            } else {
                self.loader.paths = files.paths;
            }
            self.check_lock_file()?;
            self.show_error(self.load_error.clone().or(self.lock_error.clone()))?;
        }
    }

    fn wait_for_change(&self) -> Option<()> {
        while !self.loader.paths.iter().any(WatchedPath::has_changed) {
            let wait = self.delay.remaining(Instant::now()).unwrap_or(POLL_INTERVAL).min(POLL_INTERVAL);
            if wait.is_zero() || self.woken.recv_timeout(wait).is_ok() {
                break;
            }
            self.policy.upgrade()?;
        }
        Some(())
    }

    /// Also returns whether the reload was forced.
    fn read_when_settled(&self, watch: &Watch) -> Option<(PolicyFiles, bool)> {
        let (start, mut forced) = (Instant::now(), false);
        loop {
            forced |= self.trigger.take_forced();
            if !forced && start.elapsed() < MAX_WAIT_FOR_QUIET && self.woken.recv_timeout(QUIET).is_ok() {
                continue;
            }
            let (now, absence) = (Instant::now(), *self.absence.borrow());
            let may_apply = |removal: &Removal| match removal {
                Removal::Pins => absence == Absence::Intended,
                _ => forced || self.delay.is_due(removal, now),
            };
            let unfinished = |files| if forced { None } else { self.unfinished_file(files, watch) };
            let first = self.loader.read(&may_apply);
            std::thread::sleep(if forced { Duration::ZERO } else { BETWEEN_READS });
            // A writer may close or open the file just as it is read, so this looks before and after.
            let open_before = unfinished(&first);
            let second = self.loader.read(&may_apply);
            match open_before.or_else(|| unfinished(&second)) {
                Some(path) => forced = self.wait_for_writer(&path, watch)?,
                None if second.digest == first.digest => return Some((second, forced)),
                None => {}
            }
        }
    }

    /// Finds a file that has changed, and is still open for writing.
    fn unfinished_file(&self, files: &PolicyFiles, watch: &Watch) -> Option<PathBuf> {
        let has_changed = |file: &&WatchedPath| !self.loader.paths.contains(file) || file.has_changed();
        let mut changed = files.paths.iter().filter(has_changed);
        changed.find(|file| watch.is_being_written(&file.path)).map(|file| file.path.clone())
    }

    /// Waits until the file is closed or a reload is forced, and returns whether one was.
    fn wait_for_writer(&self, path: &Path, watch: &Watch) -> Option<bool> {
        let (start, mut is_reported) = (Instant::now(), false);
        while watch.is_being_written(path) {
            if self.trigger.take_forced() {
                return Some(true);
            }
            if !is_reported && start.elapsed() >= SLOW_WRITER {
                is_reported = true;
                let error = format!(
                    "{}, or send SIGHUP to apply it as it is",
                    LoadError::OpenForWriting(path.into())
                );
                self.record(Some(&error), &[])?;
                tracing::warn!("not reloading yet: {error}");
                self.show_error(Some(error))?;
            }
            _ = self.woken.recv_timeout(QUIET);
            self.policy.upgrade()?;
        }
        Some(false)
    }

    fn apply(&mut self, mut files: PolicyFiles) -> Option<()> {
        let mut removals = std::mem::take(&mut files.removals.applied);
        let built = self.runtime.block_on(self.loader.build(files));
        let policy = self.policy.upgrade()?;
        self.metrics.reloaded(built.is_ok());
        self.load_error = built.as_ref().err().map(LoadError::to_string);
        self.show_error(self.load_error.clone().or(self.lock_error.clone()))?;
        match built {
            Ok(snapshot) => {
                for name in policy.get().plugin_names() {
                    let removal = Removal::Plugin(name.into());
                    if snapshot.plugin_names().all(|kept| kept != name) && !removals.contains(&removal) {
                        removals.push(removal);
                    }
                }
                let removed: Vec<_> = removals.iter().map(Removal::to_string).collect();
                policy.publish(snapshot);
                self.record(None, &removed)?;
                let snapshot = policy.get();
                snapshot.warn();
                if !removed.is_empty() {
                    tracing::warn!("this reload removed {}", removed.join(", "));
                }
                tracing::info!("policy reloaded: version {:.12}", snapshot.digest());
            }
            Err(error) => {
                let error = error.to_string();
                self.record(Some(&error), &[])?;
                let causes: Vec<_> = error.lines().map(printable).collect();
                tracing::error!("keeping the last good policy: {}", causes.join(" | "));
            }
        }
        Some(())
    }

    /// Tells the [`PinKeeper`] of the lock file, and reports once if it is lost.
    fn check_lock_file(&mut self) -> Option<()> {
        let state = lock_state(&self.loader, &*self.policy.upgrade()?);
        if state != LockState::Missing || *self.absence.borrow() != Absence::Lost {
            self.lock_error = None;
        } else if self.lock_error.is_none() {
            let error = LoadError::LockMissing(Pins::path_for(self.loader.path())).to_string();
            self.record(Some(&error), &[])?;
            tracing::error!("keeping the last good pins: {error}");
            self.lock_error = Some(error);
        }
        replace_if_changed(&self.lock, state);
        Some(())
    }

    fn record(&self, error: Option<&str>, removed: &[String]) -> Option<()> {
        let snapshot = self.policy.upgrade()?.get();
        let event = Reload { policy: Some(snapshot.digest()), error, removed };
        _ = self.recorder.upgrade()?.append(Event::Reload(&event));
        Some(())
    }

    /// Sets what `status` and the metrics say of why the files are not the policy in force.
    fn show_error(&self, error: Option<String>) -> Option<()> {
        replace_if_changed(&self.policy.upgrade()?.reload_error, error);
        Some(())
    }
}

fn lock_state(loader: &Loader, policy: &CurrentPolicy) -> LockState {
    LockState::of(stamp(&Pins::path_for(loader.path())), policy.get().has_pins())
}

fn replace_if_changed<T: PartialEq>(channel: &watch::Sender<T>, value: T) {
    if *channel.borrow() != value {
        channel.send_replace(value);
    }
}

#[cfg(test)]
mod tests {
    use callgate_store::SqliteStore;

    use super::*;
    use crate::reload::PinRecord;

    #[tokio::test]
    async fn a_change_that_raised_no_event_is_found_by_polling() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("policy.yaml");
        std::fs::write(&path, "version: 1").unwrap();
        let (mut loader, metrics) = (Loader::new(&path, Default::default()), Arc::<Metrics>::default());
        let policy = Arc::new(CurrentPolicy::new(loader.load().await.unwrap(), metrics.clone()));
        let recorder = Arc::new(Recorder::new(None, metrics.clone(), false));
        let record = PinRecord::new(Arc::new(SqliteStore::in_memory("").unwrap()), &path);
        let pins = PinKeeper::check(record, false).await.unwrap();
        let (reloader, mut reloads) =
            (Reloader::new(loader, pins, &policy, &recorder, &metrics), policy.subscribe());
        std::thread::spawn(|| reloader.run(Watch::default()));
        tokio::time::sleep(QUIET).await;

        std::fs::write(&path, "version: 1\ndescription: edited").unwrap();

        let reloaded = tokio::time::timeout(Duration::from_secs(60), reloads.changed()).await;
        reloaded.expect("the change was never applied").unwrap();
        assert_eq!(policy.get().policy().description(), Some("edited"));
    }
}
