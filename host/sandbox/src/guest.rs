//! The host's state for one instance: its resource use, output and logs, and the ways in which a call can fail.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use wasmtime::{ResourceLimiter, Trap};

use crate::budget::Budget;
use crate::capacity::Reservation;
use crate::layout::AddressLimit;

pub(crate) const MAX_MEMORIES: u32 = 2;
pub(crate) const MAX_TABLE_ELEMENTS: usize = 100_000;
pub(crate) const NO_NETWORK: &str = "plugins have no network. Name the service in the entry's `services`, and ask it with a lookup (docs/lookups.md)";
/// How the output of a hook starts if it ends there, to be run again with the answers.
pub(crate) const LOOKUP_START: &[u8] = br#"{"lookup":"#;
const MAX_LOG_LINES: usize = 32;
const MAX_LOG_LINE_BYTES: usize = 2048;
/// Nothing interrupts a host call, so each does a bounded amount of work.
const MAX_PRINT_BYTES: usize = 8 << 10;
const MAX_RANDOM_BYTES: u64 = 64 << 10;

/// Why a call gave no output.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum Failure {
    #[error("it ran past its time budget of {} ms", .0.as_millis())]
    Time(Duration),
    #[error("it needed more than its memory budget of {} MB", .0 >> 20)]
    Memory(usize),
    #[error("it does not fit in {0}")]
    AddressSpace(AddressLimit),
    #[error("it gave no verdict")]
    NoOutput,
    #[error("it called write_output more than once")]
    SecondOutput,
    #[error("its output is larger than the limit of {0} bytes")]
    OutputTooLarge(usize),
    #[error("it passed {0} a range that is out of bounds")]
    OutOfBounds(&'static str),
    #[error("it exited with status {0}")]
    Exit(i32),
    #[error("it used {0}, which plugins do not get")]
    Closed(String),
    #[error("it used {0}, but {NO_NETWORK}")]
    Network(String),
    #[error("it trapped: {0}")]
    Trap(String),
}

/// Stops a guest that has written its lookups, and so has nothing left to do.
#[derive(Debug, thiserror::Error)]
#[error("it asked for lookups")]
pub(crate) struct EndedEarly;

impl From<wasmtime::Error> for Failure {
    fn from(error: wasmtime::Error) -> Self {
        if let Some(failure) = error.downcast_ref::<Self>() {
            return failure.clone();
        }
        if let Some(limit) = AddressLimit::behind(&error) {
            return Self::AddressSpace(limit);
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
pub(crate) type Input = Arc<dyn AsRef<[u8]> + Send + Sync>;

pub(crate) struct Guest {
    pub(crate) input: Input,
    pub(crate) output: Option<Vec<u8>>,
    pub(crate) max_output: usize,
    /// What its wall clock reads.
    pub(crate) time_ms: u64,
    /// How many resources it has been given.
    pub(crate) handles: u32,
    clock_reads: u64,
    logs: Vec<LogLine>,
    /// The unfinished lines of standard output and error.
    printed: (Vec<u8>, Vec<u8>),
    pub(crate) memory: Option<wasmtime::Memory>,
    pub(crate) memory_used: usize,
    memory_budget: usize,
    /// How much of the memory that it starts with is still to be left out of `memory_used`.
    shared_bytes: usize,
    /// Whether it was refused a socket, which is then the likely cause if it fails.
    pub(crate) tried_socket: bool,
    pub(crate) reservation: Arc<Mutex<Reservation>>,
}

#[derive(Clone, Copy)]
pub(crate) enum Pipe {
    Output,
    Error,
}

impl Guest {
    pub(crate) fn new(budget: Budget, shared_bytes: usize, reservation: Arc<Mutex<Reservation>>) -> Self {
        let (output, handles, clock_reads, logs, printed, memory, memory_used) = Default::default();
        let time_ms =
            SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64);
        let (input, max_output, memory_budget) = (Arc::new([]), budget.output, budget.memory);
        Self {
            input,
            output,
            max_output,
            time_ms,
            handles,
            clock_reads,
            logs,
            printed,
            memory,
            memory_used,
            memory_budget,
            shared_bytes,
            tried_socket: false,
            reservation,
        }
    }

    pub(crate) fn set_output(&mut self, output: &[u8]) -> Result<(), Failure> {
        if self.output.is_some() {
            return Err(Failure::SecondOutput);
        }
        if output.len() > self.max_output {
            return Err(Failure::OutputTooLarge(self.max_output));
        }
        self.output = Some(output.into());
        Ok(())
    }

    /// Returns the wall clock's time. It is never zero, which Go's runtime would treat as a broken clock.
    pub(crate) fn wall_ns(&self) -> u64 {
        self.time_ms.max(1).saturating_mul(1_000_000)
    }

    /// Returns the monotonic clock. It advances with each reading and not with time, so a guest cannot time the
    /// host.
    pub(crate) fn monotonic_ns(&mut self) -> u64 {
        self.clock_reads += 1;
        self.wall_ns().saturating_add(self.clock_reads * 1000)
    }

    pub(crate) fn random(length: u64) -> Result<Vec<u8>, Failure> {
        if length > MAX_RANDOM_BYTES {
            return Err(Failure::Closed(format!("more than {MAX_RANDOM_BYTES} random bytes at once")));
        }
        let mut bytes = vec![0; length as usize];
        getrandom::fill(&mut bytes).map_err(|error| Failure::Trap(error.to_string()))?;
        Ok(bytes)
    }

    pub(crate) fn print(&mut self, pipe: Pipe, bytes: &[u8]) {
        for piece in bytes
            .get(..MAX_PRINT_BYTES)
            .unwrap_or(bytes)
            .split_inclusive(|byte| *byte == b'\n')
            .take(2 * MAX_LOG_LINES)
        {
            let line = self.line(pipe);
            line.extend(piece.iter().take(MAX_LOG_LINE_BYTES - line.len()));
            if piece.ends_with(b"\n") {
                self.end_line(pipe);
            }
        }
    }

    pub(crate) fn take_logs(&mut self) -> Vec<LogLine> {
        self.end_line(Pipe::Output);
        self.end_line(Pipe::Error);
        std::mem::take(&mut self.logs)
    }

    fn line(&mut self, pipe: Pipe) -> &mut Vec<u8> {
        if matches!(pipe, Pipe::Output) { &mut self.printed.0 } else { &mut self.printed.1 }
    }

    fn end_line(&mut self, pipe: Pipe) {
        let line = std::mem::take(self.line(pipe));
        if !line.trim_ascii().is_empty() {
            self.log(if matches!(pipe, Pipe::Output) { Level::Info } else { Level::Error }, &line);
        }
    }

    pub(crate) fn log(&mut self, level: Level, text: &[u8]) {
        // The last line is the one that explains a crash.
        self.logs.truncate(MAX_LOG_LINES - 1);
        let text = String::from_utf8_lossy(text.get(..MAX_LOG_LINE_BYTES).unwrap_or(text));
        self.logs.push(LogLine { level, text: text.trim_end().to_owned() });
    }

    /// Counts more memory against the budget. Exceeding it traps, because a guest's own out-of-memory handling
    /// would hide the cause.
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        let used = self.memory_used.saturating_add(bytes);
        if used > self.memory_budget {
            return Err(Failure::Memory(self.memory_budget).into());
        }
        self.reservation.lock().grow_to(used)?;
        self.memory_used = used;
        Ok(true)
    }
}

impl ResourceLimiter for Guest {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        let shared = if current == 0 { self.shared_bytes.min(desired) } else { 0 };
        self.shared_bytes -= shared;
        self.grow(desired.saturating_sub(current) - shared)
    }

    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        AddressLimit::behind(&error).map_or(Ok(()), |limit| Err(Failure::AddressSpace(limit).into()))
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES as usize
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        let fits = self.grow(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))?;
        Ok(fits && desired <= MAX_TABLE_ELEMENTS)
    }
}
