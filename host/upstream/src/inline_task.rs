//! Polls a future on the task that waits for its outcome, which saves spawning and waking another task.

use std::future::poll_fn;
use std::pin::{Pin, pin};

use parking_lot::Mutex;

type Work = Pin<Box<dyn Future<Output = ()> + Send>>;

/// A future that makes progress only during [`Self::until`], and stops when this is dropped.
// The lock is never taken: it only makes this `Sync`.
#[derive(Default)]
pub struct InlineTask(Mutex<Option<Work>>);

impl InlineTask {
    /// Holds `work`, without starting it.
    pub fn of(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(Mutex::new(Some(Box::pin(work))))
    }

    /// Polls the inner future on the current task until `goal` completes.
    pub async fn until<T>(&mut self, goal: impl Future<Output = T>) -> T {
        let mut goal = pin!(goal);
        poll_fn(|context| {
            // Taken out meanwhile, so that work which panics is not polled again.
            let unfinished = |mut work: Work| work.as_mut().poll(context).is_pending().then_some(work);
            *self.0.get_mut() = self.take().and_then(unfinished);
            goal.as_mut().poll(context)
        })
        .await
    }

    /// Takes the inner future out, unless it is done.
    pub fn take(&mut self) -> Option<Work> {
        self.0.get_mut().take()
    }
}
