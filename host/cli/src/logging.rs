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
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

enum Item {
    Line(Vec<u8>),
    Flush(SyncSender<()>),
}

#[derive(Clone)]
pub(crate) struct Log {
    queue: SyncSender<Item>,
    dropped: Arc<AtomicUsize>,
    format: Format,
}

pub(crate) fn start(level: LevelFilter, format: Format) -> Log {
    let (queue, items) = sync_channel(BACKLOG);
    let log = Log { queue, dropped: Arc::default(), format };
    let (writer, dropped) = (log.clone(), Arc::clone(&log.dropped));
    std::thread::spawn(move || write_out(&items, &dropped, format));
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .with_writer(move || writer.clone());
    match format {
        Format::Text => subscriber.init(),
        Format::Json => subscriber.json().flatten_event(true).init(),
    }
    log
}

fn write_out(items: &Receiver<Item>, dropped: &AtomicUsize, format: Format) {
    for item in items {
        if let count @ 1.. = dropped.swap(0, Ordering::Relaxed) {
            let text = format!("{count} log lines were dropped, because they were not read in time");
            _ = io::stderr().write_all(&format.line(&text));
        }
        match item {
            Item::Line(line) => _ = io::stderr().write_all(&line),
            Item::Flush(done) => _ = done.send(()),
        }
    }
}

impl Format {
    fn line(self, text: &str) -> Vec<u8> {
        match self {
            Self::Text => format!("{text}\n").into(),
            Self::Json => format!("{}\n", serde_json::json!({"level": "INFO", "message": text})).into(),
        }
    }
}

impl Log {
    /// Writes a line whatever the level.
    pub(crate) fn announce(&self, text: &str) {
        _ = self.queue.send(Item::Line(self.format.line(text)));
    }

    /// Waits a moment for the last lines to be written.
    pub(crate) fn finish(self) {
        let (done, flushed) = sync_channel(1);
        std::thread::spawn(move || self.queue.send(Item::Flush(done)));
        _ = flushed.recv_timeout(FLUSH_TIMEOUT);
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
