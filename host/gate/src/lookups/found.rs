//! The answers that one hook has had so far.

use callgate_mcp::{Json, shorten};
use callgate_policy::Lookup;

/// How often one hook may ask before it decides.
const MAX_ROUNDS: usize = 32;
/// The size of all of one plugin's requests and answers for one call.
pub(super) const MAX_BYTES: usize = 4 << 20;
/// How much of a lookup's name a message quotes.
const MAX_QUOTED: usize = 500;

/// The input's `found`, which grows with each round. Errors complete "the plugin failed: ".
#[derive(Default)]
pub(crate) struct Found {
    answers: Vec<(String, Json)>,
    rounds: usize,
    bytes: usize,
}

impl Found {
    /// Counts a run that ended in lookups.
    pub(crate) fn start_round(&mut self) -> Result<(), String> {
        self.rounds += 1;
        if self.rounds > MAX_ROUNDS {
            return Err(format!("it still has no verdict after {MAX_ROUNDS} rounds of lookups"));
        }
        Ok(())
    }

    pub(crate) fn insert(&mut self, key: String, answer: Json) -> Result<(), String> {
        self.bytes += key.len() + answer.text().len();
        self.answers.retain(|(earlier, _)| *earlier != key);
        self.answers.push((key, answer));
        if self.answers.len() > Lookup::MAX_PER_CALL {
            return Err(Lookup::too_many());
        }
        if self.bytes > MAX_BYTES { Err(too_large()) } else { Ok(()) }
    }

    pub(crate) fn to_json(&self) -> Json {
        Json::object(self.answers.iter().map(|(key, answer)| (key, answer.clone())))
    }
}

pub(super) fn too_large() -> String {
    format!("its lookups for one call are larger than {} MiB together", MAX_BYTES >> 20)
}

pub(super) fn failed(lookup: &Lookup, cause: &str) -> String {
    format!("its lookup of {} failed: {cause}", short_name(lookup))
}

pub(super) fn short_name(lookup: &Lookup) -> String {
    shorten(&lookup.name(), MAX_QUOTED).into_owned()
}
