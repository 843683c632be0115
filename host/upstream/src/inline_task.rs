//! Does work in the task that waits for its outcome, which saves a task and its hand-offs.

use std::future::poll_fn;
use std::pin::{Pin, pin};

use parking_lot::Mutex;

type Work = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Work that goes on only while someone waits, and stops when this is dropped.
// The lock is never taken: it only makes this `Sync`.
#[derive(Default)]
pub struct InlineTask(Mutex<Option<Work>>);

impl InlineTask {
    /// Holds `work`, without starting it.
    pub fn of(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(Mutex::new(Some(Box::pin(work))))
    }

    /// Does the work while it waits for `goal`.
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

    /// The work, unless it is done.
    pub fn take(&mut self) -> Option<Work> {
        self.0.get_mut().take()
    }
}
