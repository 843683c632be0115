//! JSON as validated, compact text.
//!
//! There is no tree: a value is a range of its document's text, so memory stays near the size of the message
//! whatever its shape, and key order and the digits of numbers are kept for free.

mod build;
mod indexed;
mod keys;
mod number;
mod parse;
mod strings;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub use build::ObjectWriter;
pub(crate) use indexed::Indexed;
pub use keys::{Lookup, fold_key};
pub use number::Number;
pub use parse::{JsonError, Strictness};

/// An immutable JSON value. Clones and children share the text of their document.
///
/// The text has no white space and every string is escaped in one way only, so `==` compares keys, strings
/// and ids correctly. [`Json::same_value`] also sees through key order and the spelling of numbers.
#[derive(Clone)]
pub struct Json {
    document: Arc<String>,
    range: Range<usize>,
}

/// The six types of JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are JSON's own")]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

impl Json {
    /// How deep [`Json::parse`] goes, and the most that any caller may ask for.
    pub const MAX_DEPTH: usize = 512;

    /// Parses exactly one value, strictly.
    pub fn parse(bytes: impl Into<Vec<u8>>) -> Result<Self, JsonError> {
        Self::parse_with(bytes.into(), Strictness::Strict, Self::MAX_DEPTH).map_err(|(error, _)| error)
    }

    /// Parses exactly one value. A failure hands the bytes back.
    pub fn parse_with(
        bytes: Vec<u8>,
        strictness: Strictness,
        max_depth: usize,
    ) -> Result<Self, (JsonError, Vec<u8>)> {
        parse::compact(bytes, strictness, max_depth.min(Self::MAX_DEPTH)).map(Self::from_compact)
    }

    fn from_compact(text: String) -> Self {
        Self { range: 0..text.len(), document: Arc::new(text) }
    }

    /// The compact text.
    pub fn text(&self) -> &str {
        self.document.get(self.range.clone()).unwrap_or("null")
    }

    /// A copy that does not keep the rest of its document in memory.
    pub fn detached(&self) -> Self {
        Self::from_compact(self.text().to_owned())
    }

    /// The value's type.
    pub fn kind(&self) -> Kind {
        match self.as_ref().first() {
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::Array,
            Some(b'"') => Kind::String,
            Some(b't' | b'f') => Kind::Bool,
            Some(b'n') => Kind::Null,
            _ => Kind::Number,
        }
    }

    /// Whether this is `null`.
    pub fn is_null(&self) -> bool {
        self.kind() == Kind::Null
    }

    /// Whether this is the string `text`.
    pub fn is_str(&self, text: &str) -> bool {
        strings::spells(self.text(), text)
    }

    /// The contents of a string.
    pub fn as_str(&self) -> Option<Cow<'_, str>> {
        self.text().strip_prefix('"')?.strip_suffix('"').map(strings::unescape)
    }

    /// The value of `true` or `false`.
    pub fn as_bool(&self) -> Option<bool> {
        self.text().parse().ok()
    }

    /// The value of a number that is written as a whole, unsigned one.
    pub fn as_u64(&self) -> Option<u64> {
        self.text().parse().ok()
    }

    /// The value of a number that is written as a whole one.
    pub fn as_i64(&self) -> Option<i64> {
        self.text().parse().ok()
    }

    /// The exact value of a number.
    pub fn as_number(&self) -> Option<Number> {
        (self.kind() == Kind::Number).then(|| Number::parse(self.text()))?
    }

    /// The member of an object. Where lenient parsing let a key repeat it is the last, as clients read it.
    pub fn get(&self, key: &str) -> Option<Self> {
        self.at(&[key])
    }

    /// The member at the end of a chain of keys.
    pub fn at(&self, path: &[&str]) -> Option<Self> {
        let range = path.iter().try_fold(self.range.clone(), |object, key| {
            let mut children = Children::of(&self.document, object, b'{');
            let members =
                std::iter::from_fn(|| Some((children.next(&self.document)?, children.next(&self.document)?)));
            let named = members.filter(|(name, _)| {
                self.document.get(name.clone()).is_some_and(|name| strings::spells(name, key))
            });
            named.last().map(|(_, value)| value)
        })?;
        Some(Self { document: Arc::clone(&self.document), range })
    }

    /// The keys and values of an object, in order. Any other type has none.
    pub fn members(&self) -> impl Iterator<Item = (Self, Self)> + use<> {
        let mut children = self.children(b'{');
        std::iter::from_fn(move || Some((children.next()?, children.next()?)))
    }

    /// The elements of an array, in order. Any other type has none.
    pub fn elements(&self) -> impl Iterator<Item = Self> + use<> {
        self.children(b'[')
    }

    fn children(&self, opening: u8) -> impl Iterator<Item = Self> + use<> {
        let (document, mut children) =
            (Arc::clone(&self.document), Children::of(&self.document, self.range.clone(), opening));
        std::iter::from_fn(move || {
            Some(Self { range: children.next(&document)?, document: Arc::clone(&document) })
        })
    }

    /// Equality of values: numbers compare exactly, and the order of keys does not count.
    pub fn same_value(&self, other: &Self) -> bool {
        fn pairwise(mut left: impl Iterator<Item = Json>, mut right: impl Iterator<Item = Json>) -> bool {
            left.all(|a| right.next().is_some_and(|b| a.same_value(&b))) && right.next().is_none()
        }
        let sorted = |object: &Self| object.sorted_members().into_iter().flat_map(<[Self; 2]>::from);
        match (self.kind(), other.kind()) {
            _ if self == other => true,
            (Kind::Number, Kind::Number) => self.as_number().is_some_and(|n| Some(n) == other.as_number()),
            (Kind::Array, Kind::Array) => pairwise(self.elements(), other.elements()),
            (Kind::Object, Kind::Object) => pairwise(sorted(self), sorted(other)),
            _ => false,
        }
    }

    fn sorted_members(&self) -> Vec<(Self, Self)> {
        let mut members: Vec<_> = self.members().collect();
        members.sort_by(|a, b| a.0.text().cmp(b.0.text()));
        members
    }
}

/// The part of a document that holds the children not yet visited.
struct Children(Range<usize>);

impl Children {
    fn of(document: &str, parent: Range<usize>, opening: u8) -> Self {
        let fits = document.as_bytes().get(parent.start) == Some(&opening);
        Self(if fits { parent.start + 1..parent.end - 1 } else { 0..0 })
    }

    fn next(&mut self, document: &str) -> Option<Range<usize>> {
        let rest = document.as_bytes().get(self.0.clone()).filter(|rest| !rest.is_empty())?;
        let child = self.0.start..self.0.start + value_length(rest);
        self.0.start = child.end + 1;
        Some(child)
    }
}

/// The length of the first value in a run of compact values.
fn value_length(text: &[u8]) -> usize {
    let (mut at, mut depth) = (0, 0_usize);
    while let Some(byte) = text.get(at) {
        match byte {
            b'"' => at += strings::quoted_length(text.get(at..).unwrap_or_default()) - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' | b':' if depth == 0 => break,
            _ => {}
        }
        at += 1;
    }
    at
}

impl AsRef<[u8]> for Json {
    fn as_ref(&self) -> &[u8] {
        self.text().as_bytes()
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl Eq for Json {}

impl std::hash::Hash for Json {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.text().hash(state);
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}
