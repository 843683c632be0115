//! Work that starts at once, and becomes a task only if it has to wait.

use std::pin::Pin;
use std::task::Poll;

/// Runs `work` until it first waits, and gives back what is left of it to be spawned.
///
/// Work that is begun in order thus joins fair queues in that order, which spawning does not promise.
pub fn begin<F: Future<Output = ()>>(work: F) -> impl Future<Output = Option<Pin<Box<F>>>> {
    // Boxed out here, or every future that awaits this one would have room for it too.
    let mut work = Box::pin(work);
    async move {
        let first_step = std::future::poll_fn(|context| Poll::Ready(work.as_mut().poll(context)));
        tokio::task::unconstrained(first_step).await.is_pending().then_some(work)
    }
}
