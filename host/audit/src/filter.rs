//! Chooses records, cheapest test first.

use jiff::Timestamp;
use memchr::memmem::{self, Finder};

use crate::Decision;
use crate::files::LogFile;
use crate::head::{self, Head, Stamp};

/// Which records to read. A record must meet every condition, and fails one on a field that it lacks.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// The state prefix.
    pub prefix: Option<String>,
    /// From this time on.
    pub since: Option<Timestamp>,
    /// Before this time.
    pub until: Option<Timestamp>,
    /// The tool's name, in which `*` stands for any text.
    pub tool: Option<String>,
    /// The caller's id.
    pub caller: Option<String>,
    /// Some part of the line, as it is written.
    pub text: Option<String>,
    /// The record's `decision`.
    pub decision: Option<Decision>,
}

/// A filter, made ready for many lines.
#[derive(Debug)]
pub(crate) struct Sieve {
    pub(crate) filter: Filter,
    pub(crate) since: Option<Stamp>,
    until: Option<Stamp>,
    prefix: Option<String>,
    /// Every line that matches holds all of these. Holding them proves nothing.
    needles: Vec<Finder<'static>>,
}

pub(crate) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

impl Sieve {
    pub(crate) fn new(filter: Filter) -> Self {
        let piece = filter.tool.as_deref().and_then(|tool| tool.split('*').max_by_key(|piece| piece.len()));
        let needles = [
            filter.text.clone(),
            filter.caller.as_deref().map(|caller| format!(r#""caller":{}"#, quoted(caller))),
            piece.map(|piece| quoted(piece).trim_matches('"').to_owned()),
            filter.decision.map(|decision| quoted(decision.as_str())),
        ];
        Self {
            since: filter.since.map(head::stamp),
            until: filter.until.map(head::stamp),
            prefix: filter.prefix.as_deref().map(quoted),
            needles: needles.iter().flatten().map(|needle| Finder::new(needle).into_owned()).collect(),
            filter,
        }
    }

    /// Whether the file's times allow a match.
    pub(crate) fn spans(&self, file: &LogFile) -> bool {
        self.filter.since.is_none_or(|since| since <= file.latest)
            && self.filter.until.zip(file.named()).is_none_or(|(until, name)| name.start < until)
    }

    /// Whether the line surely does not match. One that is damaged may.
    pub(crate) fn rejects(&self, line: &[u8]) -> bool {
        self.needles.iter().any(|needle| needle.find(line).is_none())
            || Head::of(line).is_some_and(|head| !self.admits(&head))
    }

    fn admits(&self, head: &Head<'_>) -> bool {
        let has = |name, wanted: &str| head.field(name).is_some_and(|found| *found == *wanted.as_bytes());
        let Filter { tool, caller, decision, .. } = &self.filter;
        self.since.is_none_or(|since| since <= *head.stamp)
            && self.until.is_none_or(|until| *head.stamp < until)
            && self.prefix.as_ref().is_none_or(|prefix| prefix.as_bytes() == head.prefix)
            && tool.as_ref().is_none_or(|tool| head.field("tool").is_some_and(|found| fits(tool, &found)))
            && decision.is_none_or(|decision| has("decision", decision.as_str()))
            && caller.as_ref().is_none_or(|caller| has("caller", caller))
    }
}

fn fits(pattern: &str, name: &[u8]) -> bool {
    let mut pieces = pattern.split('*').map(str::as_bytes);
    let Some(rest) = pieces.next().and_then(|first| name.strip_prefix(first)) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    pieces
        .try_fold(rest, |rest, piece| rest.get(memmem::find(rest, piece)? + piece.len()..))
        .is_some_and(|rest| rest.ends_with(last))
}
