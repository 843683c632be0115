//! What is left of a request once it has begun.

use std::future::poll_fn;
use std::pin::{Pin, pin};

use tokio::runtime::Handle;

/// It becomes a task when this is dropped. Until then, the task that waits for its answer may do the work itself,
/// which keeps a call on one core.
#[derive(Default)]
pub(crate) struct Rest(Option<Pin<Box<dyn Future<Output = ()> + Send>>>);

impl Rest {
    pub(super) fn of(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(Some(Box::pin(work)))
    }

    pub(crate) async fn work_until<T>(mut self, goal: impl Future<Output = T>) -> T {
        let mut goal = pin!(goal);
        poll_fn(|context| {
            self.0 =
                self.0.take().and_then(|mut work| work.as_mut().poll(context).is_pending().then_some(work));
            goal.as_mut().poll(context)
        })
        .await
    }
}

impl Drop for Rest {
    fn drop(&mut self) {
        if let Some(work) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(work);
        }
    }
}
