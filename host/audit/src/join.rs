//! Joins a decision with what was recorded of its call later, however much later.

use std::collections::HashMap;

use serde_json::value::RawValue;

use crate::labels::Labels;
use crate::raw::RawRecord;

/// Only calls that were under way at one time wait here, so an honest log stays far below this.
const MAX_WAITING_BYTES: usize = 64 << 20;

/// A record's line. If it is a decision, the lines of its outcome and of a person's answer may come with it.
pub(crate) struct Joined<'a> {
    pub(crate) line: &'a [u8],
    pub(crate) outcome: Option<Vec<u8>>,
    pub(crate) answer: Option<Vec<u8>>,
}

/// The outcomes and answers whose decisions are still to come, in a log that is read backwards.
#[derive(Default)]
pub(crate) struct LaterRecords {
    outcomes: LinesById,
    answers: LinesById,
}

#[derive(Default)]
struct LinesById {
    lines: HashMap<Vec<u8>, Vec<u8>>,
    bytes: usize,
}

impl LaterRecords {
    /// Takes the next older record. Returns it joined if it is a decision.
    pub(crate) fn join<'a>(&mut self, record: &RawRecord<'_>, line: &'a [u8]) -> Option<Joined<'a>> {
        if record.is_call() {
            let outcome = record.field("call_id").and_then(|id| self.outcomes.remove(&id));
            let is_held = outcome.is_none() && record.has("decision", "require_approval");
            let request = is_held.then(|| record.field("approval_id")).flatten();
            // Each retry of a held call has a record, and all of them get the answer.
            let answer = request.and_then(|id| self.answers.lines.get(&*id).cloned());
            return Some(Joined { line, outcome, answer });
        }
        if record.is_outcome() {
            self.outcomes.insert(&record.field("call_id")?, line);
        } else if record.is_approval() {
            let id = record.field("approval_id")?;
            match &*record.field("stage")? {
                b"approved" | b"refused" | b"withdrawn" => self.answers.insert(&id, line),
                b"requested" => drop(self.answers.remove(&id)),
                _ => {}
            }
        }
        None
    }
}

impl LinesById {
    fn insert(&mut self, id: &[u8], line: &[u8]) {
        if self.bytes < MAX_WAITING_BYTES {
            self.lines.entry(id.to_vec()).or_insert_with(|| {
                self.bytes += line.len();
                line.to_vec()
            });
        }
    }

    fn remove(&mut self, id: &[u8]) -> Option<Vec<u8>> {
        self.lines.remove(id).inspect(|line| self.bytes -= line.len())
    }
}

impl<'a> Joined<'a> {
    pub(crate) fn alone(line: &'a [u8]) -> Self {
        Self { line, outcome: None, answer: None }
    }

    pub(crate) fn lines(&self) -> impl Iterator<Item = &[u8]> {
        [Some(self.line), self.outcome.as_deref(), self.answer.as_deref()].into_iter().flatten()
    }

    /// The decision with the members `outcome`, `answer` and `labels` added. `None` if it is damaged.
    pub(crate) fn to_json(&self) -> Option<Box<RawValue>> {
        let labels = serde_json::to_vec(&Labels::of(self)?).ok();
        let mut text = self.line.strip_suffix(b"}")?.to_vec();
        for (key, value) in [("outcome", &self.outcome), ("answer", &self.answer), ("labels", &labels)] {
            if let Some(value) = value.as_ref().filter(|it| serde_json::from_slice::<&RawValue>(it).is_ok()) {
                text.extend_from_slice(format!(r#","{key}":"#).as_bytes());
                text.extend_from_slice(value);
            }
        }
        text.push(b'}');
        serde_json::from_slice(&text).ok()
    }
}
