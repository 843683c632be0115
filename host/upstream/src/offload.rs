//! Keeps the work on a large message from holding up the runtime's other tasks.

use std::future::poll_fn;
use std::pin::Pin;

use callgate_mcp::Frame;
use tokio::runtime::{Handle, RuntimeFlavor};

/// A smaller message takes a millisecond or two at most, which is not worth a second thread.
const LARGE_BYTES: usize = 256 << 10;

/// Does the work on a message of `bytes`. If it is large, another thread takes over this one's tasks meanwhile.
///
/// A runtime with a single thread serves a single client, so there the work is simply done.
pub fn offload<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    let has_workers = |runtime: Handle| runtime.runtime_flavor() == RuntimeFlavor::MultiThread;
    if bytes >= LARGE_BYTES && Handle::try_current().is_ok_and(has_workers) {
        tokio::task::block_in_place(work)
    } else {
        work()
    }
}

/// Applies [`offload`] to each poll of `work`.
pub fn offload_polls<F: Future>(bytes: usize, mut work: Pin<&mut F>) -> impl Future<Output = F::Output> {
    poll_fn(move |context| offload(bytes, || work.as_mut().poll(context)))
}

/// Returns how many bytes of a frame there are to work on.
pub(crate) fn frame_bytes(frame: &Frame) -> usize {
    if let Frame::Whole(bytes) = frame { bytes.len() } else { 0 }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn other_tasks_run_during_the_work_on_a_large_message() {
        let working = tokio::spawn(async {
            let (sender, receiver) = mpsc::channel();
            tokio::spawn(async move { sender.send("ran").unwrap() });
            offload(LARGE_BYTES, || receiver.recv_timeout(std::time::Duration::from_secs(60)))
        });
        assert_eq!(working.await.unwrap(), Ok("ran"));
    }

    #[tokio::test]
    async fn a_single_thread_does_the_work_itself() {
        assert_eq!(offload_polls(LARGE_BYTES, std::pin::pin!(async { 7 })).await, 7);
    }
}
