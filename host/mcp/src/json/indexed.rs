//! A value whose members are looked up many times.

use std::ops::Range;

use super::{Children, Json, strings};

/// An object with more members than this is searched in its text, so that its index cannot outgrow it.
const MAX_MEMBERS: usize = 32;

/// A value, and where each of its members is. Finding one in the text would read all of the others.
#[derive(Clone, Debug)]
pub(crate) struct Indexed {
    pub(crate) json: Json,
    /// The ranges of each key and its value, unless there are too many.
    members: Option<Vec<(Range<usize>, Range<usize>)>>,
}

impl Indexed {
    pub(crate) fn new(json: Json) -> Self {
        let mut children = Children::of(&json.document, json.range.clone(), b'{');
        let member = || Some((children.next(&json.document)?, children.next(&json.document)?));
        let members: Vec<_> = std::iter::from_fn(member).take(MAX_MEMBERS + 1).collect();
        Self { members: (members.len() <= MAX_MEMBERS).then_some(members), json }
    }

    /// Gives what [`Json::at`] gives.
    pub(crate) fn at(&self, path: &[&str]) -> Option<Json> {
        let (Some(members), [key, rest @ ..]) = (&self.members, path) else { return self.json.at(path) };
        let document = &self.json.document;
        let is_key =
            |name: &Range<usize>| document.get(name.clone()).is_some_and(|it| strings::spells(it, key));
        let (_, value) = members.iter().rfind(|(name, _)| is_key(name))?;
        Json { document: document.clone(), range: value.clone() }.at(rest)
    }
}
