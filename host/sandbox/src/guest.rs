//! The host's side of one instance: what it has used and said, and how it can fail.

use std::time::Duration;

use wasmtime::{ResourceLimiter, Trap};

pub(crate) const MAX_TABLE_ELEMENTS: usize = 100_000;
const MAX_LOG_LINES: usize = 32;
const MAX_LOG_LINE_BYTES: usize = 2048;

/// Why a call gave no output.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum Failure {
    #[error("it ran past its time budget of {} ms", .0.as_millis())]
    Time(Duration),
    #[error("it needed more than its memory budget of {} MB", .0 >> 20)]
    Memory(usize),
    #[error("it gave no verdict")]
    NoOutput,
    #[error("it called write_output more than once")]
    SecondOutput,
    #[error("its output is larger than the limit of {0} bytes")]
    OutputTooLarge(usize),
    #[error("it passed {0} a range that is out of bounds")]
    OutOfBounds(&'static str),
    #[error("it trapped: {0}")]
    Trap(String),
}

impl From<wasmtime::Error> for Failure {
    fn from(error: wasmtime::Error) -> Self {
        if let Some(failure) = error.downcast_ref::<Self>() {
            return failure.clone();
        }
        let cause = error.downcast_ref::<Trap>().map_or_else(|| format!("{error:#}"), Trap::to_string);
        Self::Trap(cause.trim_start_matches("wasm trap: ").to_owned())
    }
}

/// How much a log line matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the usual levels")]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

/// Something that a plugin logged. The text is the plugin's own: escape it before showing it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogLine {
    /// How much it matters.
    pub level: Level,
    /// At most 2 KiB. A call keeps its first 31 lines and its last.
    pub text: String,
}

/// Bytes that are shared with the guest's call, and not copied until it asks.
pub(crate) type Input = std::sync::Arc<dyn AsRef<[u8]> + Send + Sync>;

pub(crate) struct Guest {
    pub(crate) input: Input,
    pub(crate) output: Option<Vec<u8>>,
    pub(crate) max_output: usize,
    pub(crate) logs: Vec<LogLine>,
    pub(crate) memory: Option<wasmtime::Memory>,
    pub(crate) memory_used: usize,
    pub(crate) memory_budget: usize,
}

impl Guest {
    pub(crate) fn log(&mut self, level: Level, text: &[u8]) {
        // The last line is the one that explains a crash.
        self.logs.truncate(MAX_LOG_LINES - 1);
        let text = String::from_utf8_lossy(text.get(..MAX_LOG_LINE_BYTES).unwrap_or(text));
        self.logs.push(LogLine { level, text: text.trim_end().to_owned() });
    }

    /// Traps instead of refusing, for a guest's own out-of-memory path would hide the cause.
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        let used = self.memory_used.saturating_add(bytes);
        if used > self.memory_budget {
            return Err(Failure::Memory(self.memory_budget).into());
        }
        self.memory_used = used;
        Ok(true)
    }
}

impl ResourceLimiter for Guest {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        let fits = self.grow(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))?;
        Ok(fits && desired <= MAX_TABLE_ELEMENTS)
    }
}
