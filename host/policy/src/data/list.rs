//! The list of a `value_from`, hashed so that a call's cost does not depend on its length.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, OnceLock};

use callgate_mcp::{Json, Kind};
use icu_normalizer::ComposingNormalizerBorrowed;

use super::entry::{self, Fault};
use super::unpadded;
use crate::problem::{Finding, Span};
use crate::time::parse_date;
use crate::uri::normalize;

/// A float holds every whole number of up to this many digits.
const EXACT_DIGITS: usize = 15;
/// Normalizing can make text eleven times as long, so a huge argument is compared as it is.
const MAX_NORMALIZED_BYTES: usize = 4096;

/// What a list's entries stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Entries {
    Text,
    Uris,
    Dates,
}

/// A condition's handle on a list. Conditions that name the same column of a file share one set.
#[derive(Clone)]
pub(crate) struct FileList {
    /// The path as written.
    pub(crate) file: String,
    set: Arc<OnceLock<ValueSet>>,
}

impl FileList {
    pub(crate) fn new(file: &str) -> Self {
        Self { file: file.to_owned(), set: Arc::default() }
    }

    pub(crate) fn fill(&self, set: ValueSet) {
        self.set.get_or_init(|| set);
    }

    /// Whether `actual` is in the list. `None` is unknown.
    pub(crate) fn includes(&self, actual: &Json) -> Option<bool> {
        self.set.get()?.includes(actual).ok()
    }

    /// Says why the answer is unknown, in words that the file's name follows.
    pub(crate) fn doubt(&self, actual: &Json) -> &'static str {
        self.set.get().and_then(|set| set.includes(actual).err()).unwrap_or("and this command does not read")
    }
}

impl fmt::Debug for FileList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)
    }
}

pub(crate) struct ValueSet {
    entries: Entries,
    texts: HashSet<Box<str>>,
    /// The [`plain`] spelling of each entry that is written in another way, and what else an entry may stand for.
    respelled: HashSet<Box<str>>,
    /// The entries that spell a number, by the bits of the float that a server would make of them. The value says
    /// whether one of them [is exactly that number](is_exactly).
    numbers: HashMap<u64, bool>,
    /// The first row of a one-column table. It is the first entry if the file was saved with no header.
    pub(super) presumed_header: Option<String>,
}

impl ValueSet {
    pub(super) fn new(entries: Entries) -> Self {
        let (texts, respelled) = Default::default();
        Self { entries, texts, respelled, numbers: HashMap::new(), presumed_header: None }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }

    /// Adds a cell or a line, unless it shows that the entry was lost on its way into the file.
    pub(super) fn add_cell(&mut self, line: usize, cell: &str) -> Result<(), Finding> {
        entry::cell_fault(cell).map_or_else(|| self.add(cell), Err).map_err(|fault| refused(line, fault))?;
        if let Some(other) = entry::other_reading(cell) {
            if let Some(number) = float(&other) {
                self.numbers.entry(number.to_bits()).or_default();
            }
            self.respelled.insert(plain(&other).into());
        }
        Ok(())
    }

    /// Adds the lines of a `.txt` file, each of which comes with its number.
    pub(super) fn add_lines<'a>(
        &mut self,
        lines: impl Iterator<Item = (usize, &'a str)> + Clone,
    ) -> Result<(), Finding> {
        let are_rows = entry::are_rows(&lines.clone().map(|(_, text)| text));
        for (line, text) in lines {
            if let Some(fault) = entry::line_fault(text) {
                return Err(refused(line, fault));
            }
            self.add_cell(line, entry::unmarked(text))?;
            if are_rows {
                return Err(refused(line, entry::SEVERAL_CELLS));
            }
        }
        Ok(())
    }

    pub(super) fn add(&mut self, entry: &str) -> Result<(), Fault> {
        let text = match self.entries {
            Entries::Dates if parse_date(entry).is_none() => {
                return Err(("is not a date", "write it as `2026-12-25`"));
            }
            Entries::Uris => normalize(entry).into(),
            Entries::Text | Entries::Dates => entry.into(),
        };
        if let Some(number) = float(entry) {
            *self.numbers.entry(number.to_bits()).or_default() |= is_exactly(entry, number);
        }
        self.respelled.extend(Some(plain(entry)).filter(|plain| plain != entry).map(Box::from));
        self.texts.insert(text);
        Ok(())
    }

    /// A file cannot say whether `42` is text or a number, so it matches both. A value that a server may turn into
    /// an entry, as it may `"042"`, is neither in the list nor outside it. The error says why.
    fn includes(&self, actual: &Json) -> Result<bool, &'static str> {
        let is_number = actual.kind() == Kind::Number;
        let text = match actual.as_str() {
            Some(text) => text,
            None if is_number => actual.text().into(),
            None => return Err("the wrong type to look up in"),
        };
        if self.texts.contains(&*text) {
            return Ok(true);
        }
        let bare = &*plain(&text);
        if self.presumed_header.as_deref().is_some_and(|header| plain(header) == bare) {
            return Err("which is taken for the header of");
        }
        // Long ids that are sent as text stay apart, although floats would round neighbours to one value.
        let is_long_id = !is_number
            && bare.len() > EXACT_DIGITS
            && !bare.starts_with('0')
            && bare.bytes().all(|digit| digit.is_ascii_digit());
        let number = float(bare).filter(|_| !is_long_id);
        match number.and_then(|number| Some((number, *self.numbers.get(&number.to_bits())?))) {
            Some((number, true)) if is_number && is_exactly(bare, number) => Ok(true),
            None if !self.texts.contains(bare) && !self.respelled.contains(bare) => Ok(false),
            _ => Err("which may be another spelling of an entry in"),
        }
    }
}

/// Removes the differences that nobody sees: padding, no-break spaces, and the ways to encode an accent.
fn plain(text: &str) -> Cow<'_, str> {
    match unpadded(text) {
        long if long.len() > MAX_NORMALIZED_BYTES => long.into(),
        short => ComposingNormalizerBorrowed::new_nfkc().normalize(short),
    }
}

/// Whether `text` is a JSON number that loses nothing as this float. `42.0` is exactly 42, but `042` is no JSON.
fn is_exactly(text: &str, number: f64) -> bool {
    let shortest = number.to_string();
    text == shortest
        || matches!((Json::parse(text), Json::parse(shortest)), (Ok(one), Ok(other)) if one.same_value(&other))
}

/// Adding zero turns -0 into 0.
fn float(text: &str) -> Option<f64> {
    text.parse::<f64>().ok().filter(|number| number.is_finite()).map(|number| number + 0.0)
}

fn refused(line: usize, (fault, fix): Fault) -> Finding {
    Finding::new(Span::line(line), format!("this entry {fault}"), fix)
}
