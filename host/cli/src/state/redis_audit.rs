//! Copies audit records to Redis, in a background task, so that calls do not wait for it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use callgate_audit::Tap;
use callgate_store::RedisStore;
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::time::{sleep, timeout};

const MAX_QUEUED_LINES: usize = 65_536;
const MAX_QUEUED_BYTES: usize = 32 << 20;
const MAX_BATCH_LINES: usize = 512;
/// A batch ends with the line that passes this.
const BATCH_BYTES: usize = 1 << 20;

/// How long to wait for more lines before a batch is sent.
const PAUSE: Duration = Duration::from_millis(10);
const RETRY_PAUSE: Duration = Duration::from_millis(500);
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct RedisAuditWriter {
    queue: Sender<Vec<u8>>,
    backlog: Arc<Backlog>,
}

#[derive(Debug, Default)]
struct Backlog {
    /// The size of the lines that are queued, or sent and not yet confirmed.
    bytes: AtomicUsize,
    /// How many lines were dropped since the last warning.
    dropped: AtomicU64,
}

impl RedisAuditWriter {
    pub(super) fn start(store: RedisStore) -> Self {
        let (queue, lines) = mpsc::channel(MAX_QUEUED_LINES);
        let backlog = Arc::new(Backlog::default());
        tokio::spawn(copy_all(store, lines, Arc::clone(&backlog)));
        Self { queue, backlog }
    }

    /// Waits briefly for what is queued.
    pub(super) async fn flush(&self) {
        let drained = async {
            while self.backlog.bytes.load(Relaxed) > 0 {
                sleep(PAUSE).await;
            }
        };
        if timeout(EXIT_TIMEOUT, drained).await.is_err() {
            tracing::warn!("the last audit records did not reach Redis; the local log has them");
        }
        self.backlog.report_drops();
    }
}

impl Tap for RedisAuditWriter {
    fn copy(&self, line: Vec<u8>) {
        let (backlog, size) = (&self.backlog, line.len());
        if backlog.bytes.fetch_add(size, Relaxed) + size > MAX_QUEUED_BYTES
            || self.queue.try_send(line).is_err()
        {
            backlog.bytes.fetch_sub(size, Relaxed);
            backlog.dropped.fetch_add(1, Relaxed);
        }
    }
}

impl Backlog {
    fn report_drops(&self) {
        let dropped = self.dropped.swap(0, Relaxed);
        if dropped > 0 {
            tracing::warn!(
                "the queue to Redis is full, so {dropped} audit records are only in the local log"
            );
        }
    }
}

async fn copy_all(store: RedisStore, mut lines: Receiver<Vec<u8>>, backlog: Arc<Backlog>) {
    while let Some(first) = lines.recv().await {
        if lines.len() < MAX_BATCH_LINES {
            sleep(PAUSE).await;
        }
        let (mut bytes, mut batch) = (first.len(), vec![first]);
        while bytes < BATCH_BYTES
            && batch.len() < MAX_BATCH_LINES
            && let Ok(line) = lines.try_recv()
        {
            bytes += line.len();
            batch.push(line);
        }
        let mut warned = false;
        while let Err(error) = store.append_audit(&batch).await {
            if !std::mem::replace(&mut warned, true) {
                tracing::warn!("audit records wait to be copied to Redis: {error}");
            }
            backlog.report_drops();
            sleep(RETRY_PAUSE).await;
        }
        backlog.bytes.fetch_sub(bytes, Relaxed);
        backlog.report_drops();
    }
}
