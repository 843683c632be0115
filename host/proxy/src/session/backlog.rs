//! Bounds what a session's client has sent that is not yet with its server.
//!
//! Each server has its own queue. While one is full the client is not read, which slows it to that server's pace.
//! The client's next message may be a cancellation or for another server, so it never waits long for a server
//! that takes nothing: its messages go to the overflow, and once that is full too they are refused.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

/// A message counts as half of a queue at most, so that one of any size gets in.
const QUEUE_KIB: u32 = 32 << 10;
const OVERFLOW_KIB: u32 = 96 << 10;
/// With these minimums, a stalled server leaves about half of a session's open requests for the others.
const MIN_QUEUE_KIB: u32 = 16;
const MIN_OVERFLOW_KIB: u32 = 32;
const OVERFLOW_AFTER: Duration = Duration::from_secs(2);
const REFUSE_AFTER: Duration = Duration::from_secs(10);
const RECHECK_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Backlog {
    /// An unused queue goes when another is added.
    queues: Mutex<HashMap<String, Arc<Queue>>>,
    overflow: Arc<Semaphore>,
}

struct Queue {
    room: Arc<Semaphore>,
    last_progress: Mutex<Instant>,
}

/// A message's place in a queue.
pub(super) struct Place {
    queue: Arc<Queue>,
    room: Option<OwnedSemaphorePermit>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "its server has taken nothing for {} s, and no more messages can wait for it. It did not run",
    REFUSE_AFTER.as_secs()
)]
pub(super) struct Stalled;

impl Default for Backlog {
    fn default() -> Self {
        Self { queues: Mutex::default(), overflow: Arc::new(Semaphore::new(OVERFLOW_KIB as usize)) }
    }
}

impl Backlog {
    /// Waits for a place in the queue with this name.
    pub(super) async fn enter(&self, name: &str, bytes: usize) -> Result<Place, Stalled> {
        let (queue, kib) = (self.queue(name), u32::try_from(bytes >> 10).unwrap_or(u32::MAX));
        if queue.room.available_permits() == QUEUE_KIB as usize {
            queue.note_progress();
        }
        let counted = kib.clamp(MIN_QUEUE_KIB, QUEUE_KIB / 2);
        let room = match Arc::clone(&queue.room).try_acquire_many_owned(counted) {
            Ok(room) => room,
            Err(_) => Box::pin(self.wait(&queue, counted, kib.clamp(MIN_OVERFLOW_KIB, OVERFLOW_KIB))).await?,
        };
        Ok(Place { queue, room: Some(room) })
    }

    async fn wait(
        &self,
        queue: &Queue,
        kib: u32,
        overflow_kib: u32,
    ) -> Result<OwnedSemaphorePermit, Stalled> {
        let mut room = std::pin::pin!(Arc::clone(&queue.room).acquire_many_owned(kib));
        loop {
            let stalled_for = queue.last_progress.lock().elapsed();
            if stalled_for >= OVERFLOW_AFTER
                && let Ok(room) = Arc::clone(&self.overflow).try_acquire_many_owned(overflow_kib)
            {
                return Ok(room);
            }
            if stalled_for >= REFUSE_AFTER {
                return Err(Stalled);
            }
            if let Ok(room) = timeout(RECHECK_INTERVAL, &mut room).await {
                return room.map_err(|_| Stalled);
            }
        }
    }

    fn queue(&self, name: &str) -> Arc<Queue> {
        let mut queues = self.queues.lock();
        queues.get(name).cloned().unwrap_or_else(|| {
            let room = Arc::new(Semaphore::new(QUEUE_KIB as usize));
            let queue = Arc::new(Queue { room, last_progress: Mutex::new(Instant::now()) });
            queues.retain(|_, queue| Arc::strong_count(queue) > 1);
            queues.insert(name.into(), Arc::clone(&queue));
            queue
        })
    }
}

impl Queue {
    fn note_progress(&self) {
        *self.last_progress.lock() = Instant::now();
    }
}

impl Place {
    /// Notes that the server has taken the message, or has answered it.
    pub(super) fn note_progress(&self) {
        self.queue.note_progress();
    }

    /// Makes room for the next message.
    pub(super) fn leave(&mut self) {
        self.room = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[tokio::test(start_paused = true)]
    async fn a_stalled_server_gets_its_queue_and_the_overflow_and_no_more() {
        let (backlog, mut places) = (Backlog::default(), Vec::new());
        while let Ok(place) = backlog.enter("frozen", MIB).await {
            places.push(place);
        }
        assert_eq!(places.len(), 128);
        assert!(backlog.enter("other", 64 * MIB).await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_server_slows_the_client_and_nothing_is_refused() {
        let (backlog, (sender, mut waiting)) =
            (Backlog::default(), tokio::sync::mpsc::unbounded_channel::<Place>());
        tokio::spawn(async move {
            while let Some(place) = waiting.recv().await {
                tokio::time::sleep(REFUSE_AFTER / 2).await;
                place.note_progress();
            }
        });
        for _ in 0..1000 {
            assert!(sender.send(backlog.enter("slow", MIB).await.unwrap()).is_ok());
        }
    }
}
