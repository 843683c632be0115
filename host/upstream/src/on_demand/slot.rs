//! The place of one child: it starts the child when asked, and stops a shared one that is idle.

use std::sync::{Arc, Weak};
use std::time::Duration;

use callgate_policy::Share;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::profile::Opening;
use super::routes::Routes;
use super::run::{Launcher, Run, Started};
use crate::lost::{Cause, Lost};

/// Limits how many children one caller may start.
pub trait ChildQuota: Send + Sync {
    /// Claims one child until the returned value is dropped. The error names the limit that prevents it.
    fn claim(&self) -> Result<Box<dyn Send + Sync>, String>;
}

pub(super) struct ChildSlot {
    pub(super) launcher: Launcher,
    pub(super) routes: Arc<Routes>,
    idle_limit: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The child, also while only a fill of the cache has it.
    run: Weak<Run>,
    in_use: Option<InUse>,
}

/// A child that a request has needed.
struct InUse {
    run: Arc<Run>,
    /// The child is not idle before this.
    busy_until: Instant,
    _claim: Option<Box<dyn Send + Sync>>,
}

impl ChildSlot {
    pub(super) fn new(launcher: Launcher, share: Share, idle_limit: Duration) -> Arc<Self> {
        Arc::new(Self { launcher, routes: Arc::new(Routes::new(share)), idle_limit, state: Mutex::default() })
    }

    /// Returns the child for a request once it is up, and starts it if there is none.
    pub(super) async fn start(
        self: &Arc<Self>,
        opening: impl FnOnce() -> Opening,
        quota: &dyn ChildQuota,
    ) -> Result<(Arc<Run>, Started), Lost> {
        let run = self.keep(opening, quota)?;
        let started = run.started().await;
        if let Err(Lost { cause: Cause::TooManyChildren(_), .. }) = started {
            // The session keeps its cached lists, and no child starts later that nobody waits for.
            self.state.lock().in_use.take_if(|in_use| Arc::ptr_eq(&in_use.run, &run));
        }
        Ok((run, started?))
    }

    fn keep(
        self: &Arc<Self>,
        opening: impl FnOnce() -> Opening,
        quota: &dyn ChildQuota,
    ) -> Result<Arc<Run>, Lost> {
        let mut state = self.state.lock();
        if let Some(in_use) = &state.in_use {
            return Ok(Arc::clone(&in_use.run));
        }
        let claim = (self.routes.share != Share::All).then(|| quota.claim()).transpose();
        let claim = claim.map_err(|cause| Lost::unsent(Cause::ChildShare(cause)))?;
        let run = self.launch(&mut state, opening);
        state.in_use = Some(InUse { run: Arc::clone(&run), busy_until: Instant::now(), _claim: claim });
        if self.routes.share != Share::Session {
            tokio::spawn(Self::stop_when_idle(Arc::downgrade(self), Arc::downgrade(&run)));
        }
        Ok(run)
    }

    /// Returns the child without counting as a use, so that it stops with the result unless a request needs it.
    pub(super) fn borrow(&self, opening: impl FnOnce() -> Opening) -> Arc<Run> {
        self.launch(&mut self.state.lock(), opening)
    }

    fn launch(&self, state: &mut State, opening: impl FnOnce() -> Opening) -> Arc<Run> {
        let run = state.run.upgrade().unwrap_or_else(|| Run::start(&self.launcher, opening(), &self.routes));
        state.run = Arc::downgrade(&run);
        run
    }

    /// Returns the child, if a request has started it.
    pub(super) fn running(&self) -> Option<Arc<Run>> {
        self.state.lock().in_use.as_ref().map(|in_use| Arc::clone(&in_use.run))
    }

    pub(super) fn is_started(&self) -> bool {
        self.state.lock().in_use.is_some()
    }

    /// Notes a use, after which the child stays for the idle limit, or for `at_least` if that is longer.
    pub(super) fn note_use(&self, at_least: Duration) {
        let until = Instant::now() + at_least.saturating_sub(self.idle_limit);
        if let Some(in_use) = &mut self.state.lock().in_use {
            in_use.busy_until = in_use.busy_until.max(until);
        }
    }

    pub(super) fn stop(&self) {
        self.state.lock().in_use = None;
    }

    async fn stop_when_idle(slot: Weak<Self>, run: Weak<Run>) {
        while let Some(left) = slot.upgrade().and_then(|slot| slot.stop_if_idle(&run)) {
            sleep(left).await;
        }
    }

    /// Returns how long it is until the child could be idle, or `None` once it has stopped.
    fn stop_if_idle(&self, run: &Weak<Run>) -> Option<Duration> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let in_use = state.in_use.as_mut().filter(|in_use| Arc::as_ptr(&in_use.run) == run.as_ptr())?;
        // Each open request holds the run.
        if Arc::strong_count(&in_use.run) > 1 || self.routes.has_owned_state() {
            in_use.busy_until = in_use.busy_until.max(now);
        }
        let left = self.idle_limit.saturating_sub(now.saturating_duration_since(in_use.busy_until));
        if !left.is_zero() || Arc::strong_count(&in_use.run) > 1 || self.routes.has_owned_state() {
            return Some(left.max(Duration::from_millis(100)));
        }
        tracing::info!("a shared child of {} is idle, and stops", self.launcher.inbox.server);
        state.in_use = None;
        self.routes.child_stopped();
        None
    }
}
