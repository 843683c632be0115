//! Counts calls over time. It remembers how far it has read, so asking again costs only the new records.
//!
//! A call here is any request that the policy judged: for a tool, a resource, a prompt or an unknown method.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;
use std::{io, panic, thread};

use jiff::Timestamp;
use serde::Serialize;

use crate::files::{LogFile, unreadable};
use crate::filter::quoted;
use crate::raw::{self, RawRecord, Stamp};
use crate::{FoldedRecord, ReadError, Search};

const MAX_TALLIES: usize = 6;
const MAX_BUCKETS: usize = 1000;
const MAX_SPAN: Duration = Duration::from_hours(10 * 366 * 24);
const MAX_RULES_IN_BUCKET: usize = 256;
const TOP_DENIALS: usize = 10;
const THREADS: usize = 4;

/// The calls of a span of time that ends now.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Summary {
    /// All of them.
    pub calls: u64,
    /// Those that went on.
    pub allowed: u64,
    /// Those that were denied.
    pub denied: u64,
    /// Those that were held for a person, counted when they asked. One that is then answered is also allowed or denied.
    pub held: u64,
    /// The length of a bucket.
    pub bucket_ms: u64,
    /// Oldest first. The last is still filling.
    pub buckets: Vec<Bucket>,
    /// What denied most, first.
    pub top_denials: Vec<Denials>,
}

/// The calls of one stretch of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Bucket {
    /// When it starts, since 1970.
    pub start_ms: u64,
    /// Calls that went on.
    pub allowed: u64,
    /// Calls that did not.
    pub denied: u64,
    /// Calls that were held for a person.
    pub held: u64,
}

/// How often one thing denied a call.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Denials {
    /// The rule, else the plugin, else the denial's code.
    pub rule: String,
    /// How often.
    pub count: u64,
}

/// The counts for one length and number of buckets.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    shape: (u64, u64),
    /// How far each file has been counted.
    offsets: HashMap<String, u64>,
    /// By the bucket's number since 1970.
    counts: BTreeMap<u64, Counts>,
}

#[derive(Debug, Default)]
struct Counts {
    calls: u64,
    bucket: Bucket,
    rules: HashMap<Vec<u8>, u64>,
}

impl Search {
    /// The last `span`, in `buckets` equal parts that start at whole multiples of their length.
    pub fn summary(&self, span: Duration, buckets: usize) -> Result<Summary, ReadError> {
        let buckets = buckets.clamp(1, MAX_BUCKETS) as u64;
        let bucket_ms = (span.min(MAX_SPAN).as_millis() as u64).div_ceil(buckets).max(1);
        let mut tallies = self.tallies.lock();
        let files = self.files()?;
        let last = milliseconds(Timestamp::now()) / bucket_ms;
        let first = last.saturating_sub(buckets - 1);

        let names: HashSet<&str> = files.iter().map(|file| file.name.as_str()).collect();
        let shape = (bucket_ms, buckets);
        let known = tallies.iter().position(|tally| tally.shape == shape).and_then(|at| tallies.remove(at));
        // What a deleted file added cannot be taken out again, so counting starts over.
        let known = known.filter(|tally| tally.offsets.keys().all(|name| names.contains(name.as_str())));
        let mut tally = known.unwrap_or(Tally { shape, ..Tally::default() });
        tally.counts = tally.counts.split_off(&first);
        tally.count_new_records(&files, first, self.prefix.as_deref().map(quoted).as_deref())?;

        let summary = tally.summary(first, last);
        tallies.truncate(MAX_TALLIES - 1);
        tallies.push_front(tally);
        Ok(summary)
    }
}

impl Tally {
    fn count_new_records(
        &mut self,
        files: &[LogFile],
        first: u64,
        prefix: Option<&str>,
    ) -> Result<(), ReadError> {
        let shape = self.shape;
        let unread: Vec<(&LogFile, u64)> = files
            .iter()
            .map(|file| (file, self.offsets.get(&file.name).copied().unwrap_or(0)))
            .filter(|(file, offset)| *offset < file.bytes && milliseconds(file.latest) / shape.0 >= first)
            .collect();
        let count = |share: &[(&LogFile, u64)]| {
            let mut part = Self { shape, ..Self::default() };
            for (file, offset) in share {
                part.count(file, *offset, first, prefix).map_err(unreadable(&file.path))?;
            }
            Ok(part)
        };
        let parts: Vec<Result<Self, ReadError>> = thread::scope(|scope| {
            let shares = unread.chunks(unread.len().div_ceil(THREADS).max(1));
            let workers: Vec<_> = shares
                .map(|share| (share, thread::Builder::new().spawn_scoped(scope, move || count(share))))
                .collect();
            let finished = workers.into_iter().map(|(share, worker)| match worker {
                Ok(worker) => worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause)),
                Err(_) => count(share),
            });
            finished.collect()
        });
        for part in parts {
            let part = part?;
            self.offsets.extend(part.offsets);
            for (number, more) in part.counts {
                let counts = self.counts.entry(number).or_default();
                counts.calls += more.calls;
                counts.bucket.allowed += more.bucket.allowed;
                counts.bucket.denied += more.bucket.denied;
                counts.bucket.held += more.bucket.held;
                more.rules.iter().for_each(|(rule, count)| counts.add_denials(rule, *count));
            }
        }
        Ok(())
    }

    fn count(&mut self, file: &LogFile, offset: u64, first: u64, prefix: Option<&str>) -> io::Result<()> {
        let (bucket_ms, buckets) = self.shape;
        // Records written while this runs are kept for the next summary, but not any amount of future.
        let counted = first..first + buckets + MAX_BUCKETS as u64;
        let (mut stamp, mut number) = (Stamp::default(), 0);
        let reached = file.forwards(offset, |_, line| {
            let Some(record) = RawRecord::of(line) else { return true };
            let Some(calls) = calls_in(&record, line) else { return true };
            if *record.stamp != stamp {
                (stamp, number) =
                    (*record.stamp, raw::time(record.stamp).map_or(0, milliseconds) / bucket_ms);
            }
            if counted.contains(&number) && prefix.is_none_or(|prefix| prefix.as_bytes() == record.prefix) {
                self.counts.entry(number).or_default().add(&record, calls);
            }
            true
        })?;
        self.offsets.insert(file.name.clone(), reached);
        Ok(())
    }

    fn summary(&self, first: u64, last: u64) -> Summary {
        let mut summary = Summary { bucket_ms: self.shape.0, ..Summary::default() };
        let mut rules = BTreeMap::<&[u8], u64>::new();
        for number in first..=last {
            let counts = self.counts.get(&number);
            let bucket = Bucket {
                start_ms: number * summary.bucket_ms,
                ..counts.map(|counts| counts.bucket).unwrap_or_default()
            };
            summary.calls += counts.map_or(0, |counts| counts.calls);
            summary.allowed += bucket.allowed;
            summary.denied += bucket.denied;
            summary.held += bucket.held;
            summary.buckets.push(bucket);
            for (rule, count) in counts.into_iter().flat_map(|counts| &counts.rules) {
                *rules.entry(rule).or_default() += count;
            }
        }
        let denials = rules
            .into_iter()
            .map(|(rule, count)| Denials { rule: String::from_utf8_lossy(rule).into_owned(), count });
        summary.top_denials = denials.collect();
        summary.top_denials.sort_by_key(|denials| Reverse(denials.count));
        summary.top_denials.truncate(TOP_DENIALS);
        summary
    }
}

impl Counts {
    fn add(&mut self, call: &RawRecord<'_>, calls: u64) {
        if call.is_approval() {
            self.bucket.held += calls;
            return;
        }
        self.calls += calls;
        match call.field("decision").as_deref() {
            Some(b"allow") => self.bucket.allowed += calls,
            // One that names its request was counted when it asked, and a retry is the same call.
            Some(b"require_approval") if call.field("approval_id").is_none() => self.bucket.held += calls,
            Some(b"deny") => {
                self.bucket.denied += calls;
                if let Some(rule) = ["rule", "plugin", "code"].into_iter().find_map(|name| call.field(name)) {
                    self.add_denials(&rule, calls);
                }
            }
            _ => {}
        }
    }

    fn add_denials(&mut self, rule: &[u8], denials: u64) {
        if let Some(count) = self.rules.get_mut(rule) {
            *count += denials;
        } else if self.rules.len() < MAX_RULES_IN_BUCKET {
            self.rules.insert(rule.to_vec(), denials);
        }
    }
}

/// How many calls a record stands for, if any.
fn calls_in(record: &RawRecord<'_>, line: &[u8]) -> Option<u64> {
    if !record.is_folded() {
        return (record.is_call() || record.is_approval() && record.has("stage", "requested")).then_some(1);
    }
    let folded = serde_json::from_slice(line).ok().filter(FoldedRecord::counts_calls)?;
    // No writer counts this far between two flushes, and a forged count must not overflow the sums.
    Some(folded.count.min(u32::MAX.into()))
}

fn milliseconds(time: Timestamp) -> u64 {
    u64::try_from(time.as_millisecond()).unwrap_or(0)
}
