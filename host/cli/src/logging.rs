//! The log on standard error.
//!
//! A thread of its own writes it, so that a client which never reads that pipe cannot stall the calls.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use tracing::level_filters::LevelFilter;

/// Lines beyond this many are dropped, and counted.
const BACKLOG: usize = 2048;
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

enum Item {
    Line(Vec<u8>),
    Flush(SyncSender<()>),
}

#[derive(Clone)]
pub(crate) struct Log {
    queue: SyncSender<Item>,
    dropped: Arc<AtomicUsize>,
}

pub(crate) fn start(level: LevelFilter) -> Log {
    let (queue, items) = sync_channel(BACKLOG);
    let log = Log { queue, dropped: Arc::default() };
    let (writer, dropped) = (log.clone(), Arc::clone(&log.dropped));
    std::thread::spawn(move || write_out(&items, &dropped));
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .with_writer(move || writer.clone())
        .init();
    log
}

fn write_out(items: &Receiver<Item>, dropped: &AtomicUsize) {
    for item in items {
        if let count @ 1.. = dropped.swap(0, Ordering::Relaxed) {
            _ = writeln!(io::stderr(), "{count} log lines were dropped, because they were not read in time");
        }
        match item {
            Item::Line(line) => _ = io::stderr().write_all(&line),
            Item::Flush(done) => _ = done.send(()),
        }
    }
}

impl Log {
    /// Waits a moment for the last lines to be written.
    pub(crate) fn finish(self) {
        let (done, flushed) = sync_channel(1);
        std::thread::spawn(move || self.queue.send(Item::Flush(done)));
        _ = flushed.recv_timeout(FLUSH_PATIENCE);
    }
}

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.queue.try_send(Item::Line(line.into())).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
