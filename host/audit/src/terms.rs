//! A search's words, matched in any case against what people are shown of a record.

use std::collections::{BTreeMap, BTreeSet};

use memchr::memmem::Finder;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::join::Joined;
use crate::labels::{self, Labels};

/// Members that nobody is shown.
const UNSHOWN: [&str; 11] = [
    "v",
    "writer",
    "seq",
    "prefix",
    "prev",
    "event",
    "duration_us",
    "truncated",
    "context",
    "found",
    "states",
];
/// Members with random or incidental digits, in which short words such as `42` and `add` turn up by chance.
const IDS: [&str; 7] =
    ["call_id", "approval_id", "standing_id", "session", "policy", "arguments_sha256", "time"];
const MIN_ID_CHARACTERS: usize = 6;

#[derive(Debug)]
pub(crate) struct Terms {
    words: BTreeSet<String>,
    /// Parts of the words that a matching record has as it is written, so that most records need no parsing.
    needles: Vec<Finder<'static>>,
    escape: Finder<'static>,
}

impl Terms {
    pub(crate) fn new(text: &str) -> Self {
        let words: BTreeSet<_> = text.split_whitespace().map(fold_case).collect();
        let needles = words.iter().filter_map(|word| {
            let parts = word.split(|character: char| !character.is_ascii_alphanumeric());
            let written =
                parts.filter(|part| !labels::phrases().any(|phrase| fold_case(phrase).contains(part)));
            Some(Finder::new(written.max_by_key(|part| part.len())?).into_owned())
        });
        Self { needles: needles.collect(), words, escape: Finder::new("\\u") }
    }

    /// Whether each word is somewhere in the record.
    pub(crate) fn match_all(&self, record: &Joined<'_>) -> bool {
        if self.words.is_empty() {
            return true;
        }
        if !self.may_match(record) {
            return false;
        }
        let (mut text, mut ids) = (String::new(), String::new());
        let members =
            record.lines().filter_map(|line| serde_json::from_slice::<BTreeMap<&str, &RawValue>>(line).ok());
        for (key, value) in members.flatten().filter(|(key, _)| !UNSHOWN.contains(key)) {
            add_member(if IDS.contains(&key) { &mut ids } else { &mut text }, key, value);
        }
        Labels::of(record).iter().flat_map(Labels::texts).for_each(|label| add(&mut text, label));
        let is_id = |word: &str| word.len() >= MIN_ID_CHARACTERS && ids.contains(word);
        self.words.iter().all(|word| text.contains(word) || is_id(word))
    }

    fn may_match(&self, record: &Joined<'_>) -> bool {
        let mut written = Vec::with_capacity(record.lines().map(<[u8]>::len).sum());
        record.lines().for_each(|line| written.extend(line.iter().map(u8::to_ascii_lowercase)));
        self.needles.iter().all(|needle| needle.find(&written).is_some())
            || self.escape.find(&written).is_some()
    }
}

/// Arguments and `meta` are shown as JSON, so a word may be copied from that text or be part of a string in it.
fn add_member(text: &mut String, key: &str, value: &RawValue) {
    if matches!(key, "arguments" | "meta") {
        add(text, value.get());
    }
    if key != "monitored"
        && let Ok(value) = serde_json::from_str(value.get())
    {
        add_strings(text, &value);
    }
}

fn add_strings(text: &mut String, value: &Value) {
    match value {
        Value::String(string) => add(text, string),
        Value::Array(items) => items.iter().for_each(|item| add_strings(text, item)),
        Value::Object(members) => members.iter().for_each(|(key, item)| {
            add(text, key);
            add_strings(text, item);
        }),
        _ => {}
    }
}

fn add(text: &mut String, more: &str) {
    text.push_str(&fold_case(more));
    text.push('\n');
}

/// Greek has two small forms of one capital, and a part of a word may end in either.
fn fold_case(text: &str) -> String {
    text.to_lowercase().replace('ς', "σ")
}
