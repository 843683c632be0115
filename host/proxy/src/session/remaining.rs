//! What is left of a request once it has begun.

use callgate_upstream::InlineTask;
use tokio::runtime::Handle;

/// It becomes a task when this is dropped. Until then, the task that waits for its answer may do the work itself,
/// which keeps a call on one core.
#[derive(Default)]
pub(crate) struct RemainingWork(InlineTask);

impl RemainingWork {
    pub(super) fn of(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(InlineTask::of(work))
    }

    pub(crate) async fn work_until<T>(mut self, goal: impl Future<Output = T>) -> T {
        self.0.until(goal).await
    }
}

impl Drop for RemainingWork {
    fn drop(&mut self) {
        if let Some(work) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(work);
        }
    }
}
