//! Starts a future at once, so that it needs a task only if it has to wait.

use std::pin::Pin;
use std::task::Poll;

/// Polls `work` once, and returns it for spawning if it is not done.
///
/// Futures that are started in order thus join fair queues in that order, which spawning does not promise.
pub fn poll_once<F: Future<Output = ()>>(work: F) -> impl Future<Output = Option<Pin<Box<F>>>> {
    // Boxed out here, or every future that awaits this one would have room for it too.
    let mut work = Box::pin(work);
    async move {
        let first_step = std::future::poll_fn(|context| Poll::Ready(work.as_mut().poll(context)));
        tokio::task::unconstrained(first_step).await.is_pending().then_some(work)
    }
}
