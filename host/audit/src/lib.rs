//! The audit log: a series of hash-chained JSON Lines files for each writer. Internal to Callgate.
//!
//! [`AuditLog`] appends borrowed [`Event`]s, and [`Reader`] gives them back as owned [`Record`]s.

mod encode;
mod event;
mod reader;
mod record;
#[cfg(test)]
mod tests;
mod writer;

pub use event::{Arguments, Call, Decision, Event, Fate, Monitored, Outcome, Reload, Request, Source};
pub use reader::{Entry, ReadError, Reader};
pub use record::{CallRecord, MonitoredRecord, OutcomeRecord, Record, Recorded, ReloadRecord, RequestRecord};
pub use writer::{AuditLog, WriteError};

const FORMAT_VERSION: u64 = 1;
const FOLDER: &str = "audit";
const EXTENSION: &str = "jsonl";

/// More than the caps on an event's fields add up to.
const MAX_LINE_BYTES: u64 = 4 << 20;
