//! Sorts records into the order in which their calls took their limits. Concurrent calls are logged slightly out
//! of that order.

use std::collections::BTreeMap;

use callgate_audit::{Decision, Entry, Record, Recorded};
use callgate_gate::Code;

use super::recorded_call::{RecordedCall, is_refund, written_ms};

const MAX_RECORDS: usize = 20_000;
const MAX_BYTES: usize = 64 << 20;

/// The records that have been read ahead, each with the length of its line.
#[derive(Default)]
pub(super) struct Queue {
    records: BTreeMap<SortKey, (Record, usize)>,
    bytes: usize,
    read: u64,
    effects: u64,
}

/// A millisecond can hold many calls, so the later fields matter even to a client that makes one at a time.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SortKey {
    ms: u64,
    /// How many refunds and stored states the log has up to here. Within a millisecond, no record moves past one.
    effects: u64,
    /// A call that found a limit full comes after those that filled it.
    sorts_last: bool,
    arrival: u64,
    read: u64,
}

impl Queue {
    pub(super) fn push(&mut self, Entry { line, record }: Entry) {
        let (ms, sorts_last, arrival) = match &record.event {
            Recorded::Call(call) => {
                let recorded = RecordedCall { record: &record, call };
                // A call that waited for a person is logged long after it was judged.
                let is_logged_late = call.decision == Decision::Allow || recorded.lacked_approval();
                let ms = if is_logged_late { recorded.taken_ms() } else { written_ms(&record) };
                // A process numbers its calls as they come.
                let arrival = call.call_id.rsplit('-').next().and_then(|number| number.parse::<u64>().ok());
                (ms, recorded.has_code(Code::RateLimited), arrival.unwrap_or(0))
            }
            Recorded::Outcome(outcome) if is_refund(outcome) || outcome.states.is_some() => {
                self.effects += 1;
                (written_ms(&record), false, 0)
            }
            Recorded::Outcome(_) | Recorded::Folded(_) => (written_ms(&record), true, u64::MAX),
            _ => return,
        };
        self.read += 1;
        self.bytes += line.len();
        let key = SortKey { ms, effects: self.effects, sorts_last, arrival, read: self.read };
        self.records.insert(key, (record, line.len()));
    }

    pub(super) fn is_full(&self) -> bool {
        self.records.len() > MAX_RECORDS || self.bytes > MAX_BYTES
    }

    pub(super) fn pop(&mut self) -> Option<(Record, usize)> {
        let (_, (record, bytes)) = self.records.pop_first()?;
        self.bytes -= bytes;
        Some((record, bytes))
    }
}
