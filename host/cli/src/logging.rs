//! The log on standard error.
//!
//! A thread of its own writes it, so that a client which never reads that pipe cannot stall the calls.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tracing::callsite::Identifier;
use tracing::level_filters::LevelFilter;
use tracing::{Level, Metadata};
use tracing_subscriber::fmt::writer::{MakeWriter, OptionalWriter};

/// Lines beyond this many are dropped, and counted.
const BACKLOG: usize = 2048;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// One statement may log this many warnings or errors at once, and earns one more in each `WARNING_INTERVAL`.
const WARNING_BURST: u32 = 2000;
const WARNING_INTERVAL: Duration = Duration::from_millis(100);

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

/// Limits the rate of each warning and error, because a fault such as a store that is down logs one for every call.
struct Throttled {
    log: Log,
    statements: Mutex<HashMap<Identifier, Allowance>>,
}

/// A token bucket.
struct Allowance {
    full_at: Instant,
    left_out: u64,
}

pub(crate) fn start(level: LevelFilter, format: Format) -> Log {
    let (queue, items) = sync_channel(BACKLOG);
    let log = Log { queue, dropped: Arc::default(), format };
    let dropped = Arc::clone(&log.dropped);
    std::thread::spawn(move || write_out(&items, &dropped, format));
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .with_writer(Throttled { log: log.clone(), statements: Mutex::default() });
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

impl MakeWriter<'_> for Throttled {
    type Writer = OptionalWriter<Log>;

    fn make_writer(&self) -> Self::Writer {
        OptionalWriter::some(self.log.clone())
    }

    fn make_writer_for(&self, statement: &Metadata<'_>) -> Self::Writer {
        if *statement.level() > Level::WARN {
            return self.make_writer();
        }
        let (mut statements, now) =
            (self.statements.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
        let allowance =
            statements.entry(statement.callsite()).or_insert(Allowance { full_at: now, left_out: 0 });
        let Some(left_out) = allowance.take(now) else { return OptionalWriter::none() };
        let mut writer = self.make_writer();
        if left_out > 0 {
            _ = writer.write_all(
                &self.log.format.line(&format!("{left_out} log lines like the next were left out")),
            );
        }
        writer
    }
}

impl Allowance {
    /// Returns how many lines were left out before this one, or `None` if this one is left out too.
    fn take(&mut self, now: Instant) -> Option<u64> {
        if self.full_at >= now + WARNING_INTERVAL * WARNING_BURST {
            self.left_out += 1;
            return None;
        }
        self.full_at = self.full_at.max(now) + WARNING_INTERVAL;
        Some(std::mem::take(&mut self.left_out))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_beyond_the_burst_are_counted_and_reported_with_the_next() {
        let now = Instant::now();
        let mut allowance = Allowance { full_at: now, left_out: 0 };
        assert_eq!(
            (0..WARNING_BURST + 7).filter_map(|_| allowance.take(now)).count(),
            WARNING_BURST as usize
        );
        assert_eq!(allowance.take(now + WARNING_INTERVAL), Some(7));
        assert_eq!(allowance.take(now + WARNING_INTERVAL), None);
    }
}
