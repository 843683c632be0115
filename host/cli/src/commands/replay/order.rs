//! Puts records back in the order in which they met the counters. Concurrent calls are logged a little out of it.

use std::collections::BTreeMap;

use callgate_audit::{Decision, Entry, Record, Recorded};
use callgate_gate::Code;

use super::is_refund;
use super::past::{Past, written_ms};

const MAX_RECORDS: usize = 20_000;
const MAX_BYTES: usize = 64 << 20;

/// The records that have been read ahead, each with the length of its line.
#[derive(Default)]
pub(super) struct Queue {
    records: BTreeMap<Turn, (Record, usize)>,
    bytes: usize,
    read: u64,
    effects: u64,
}

/// A millisecond can hold many calls, so the later fields matter even to a client that makes one at a time.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    ms: u64,
    /// How many refunds and stored states the log has up to here. On a tie, nothing crosses one.
    effects: u64,
    /// A call that found a limit full comes after those that filled it.
    yields: bool,
    arrival: u64,
    read: u64,
}

impl Queue {
    pub(super) fn push(&mut self, Entry { line, record }: Entry) {
        let (ms, yields, arrival) = match &record.event {
            Recorded::Call(call) => {
                let past = Past { record: &record, call };
                // A call that waited for a person is logged long after it was judged.
                let is_logged_late = call.decision == Decision::Allow || past.waited_in_vain();
                let ms = if is_logged_late { past.taken_ms() } else { written_ms(&record) };
                // A process numbers its calls as they come.
                let arrival = call.call_id.rsplit('-').next().and_then(|number| number.parse::<u64>().ok());
                (ms, past.has_code(Code::RateLimited), arrival.unwrap_or(0))
            }
            Recorded::Outcome(outcome) if is_refund(outcome) || outcome.states.is_some() => {
                self.effects += 1;
                (written_ms(&record), false, 0)
            }
            Recorded::Outcome(_) => (written_ms(&record), true, u64::MAX),
            _ => return,
        };
        self.read += 1;
        self.bytes += line.len();
        let turn = Turn { ms, effects: self.effects, yields, arrival, read: self.read };
        self.records.insert(turn, (record, line.len()));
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
