//! A tool as its server lists it.

use std::sync::OnceLock;

use callgate_mcp::{Json, Strictness};
use sha2::{Digest, Sha256};

use crate::category::Category;

/// The model reads none of these, and servers vary them with the revision of MCP.
const UNPINNED: [&str; 3] = ["_meta", "execution", "icons"];
/// The exceptions in `_meta`: clients read these to decide whether the model gets the tool at all.
const VISIBILITY: [&[&str]; 3] =
    [&["_meta", "ui", "visibility"], &["_meta", "ui/visibility"], &["_meta", "openai/visibility"]];
/// The JSON parsers of some plugin SDKs fail on deeper values.
const MAX_DEPTH_FOR_PLUGINS: usize = 64;

/// One member of a list of tools. What is worked out from it is worked out once.
#[derive(Debug)]
pub struct Definition {
    json: Json,
    category: OnceLock<Category>,
    fingerprint: OnceLock<[u8; 32]>,
    suits_plugins: OnceLock<bool>,
}

impl Definition {
    /// Takes a tool as it is listed.
    pub fn new(json: Json) -> Self {
        Self { json, category: OnceLock::new(), fingerprint: OnceLock::new(), suits_plugins: OnceLock::new() }
    }

    /// The tool as it is listed.
    pub fn json(&self) -> &Json {
        &self.json
    }

    /// The tool as plugins get it. `None` unless it is strict JSON, and at most 64 levels deep.
    ///
    /// Servers' messages are read leniently, but a plugin's input must parse in every SDK.
    pub fn for_plugins(&self) -> Option<&Json> {
        let parses =
            || Json::parse_with(self.json.text().into(), Strictness::Strict, MAX_DEPTH_FOR_PLUGINS).is_ok();
        self.suits_plugins.get_or_init(parses).then_some(&self.json)
    }

    /// What it does.
    pub fn category(&self) -> Category {
        *self.category.get_or_init(|| crate::classify(&self.json).category)
    }

    /// What a pin covers, with its keys sorted.
    pub fn pinned_part(&self) -> Json {
        let add = |part: Json, path| match self.visibility(path) {
            Some(value) => part.with_at(path, value),
            None => part,
        };
        VISIBILITY.into_iter().fold(self.without_meta(), add).with_sorted_keys()
    }

    fn visibility(&self, path: &[&str]) -> Option<Json> {
        self.json.at(path).filter(|value| !value.is_null())
    }

    fn without_meta(&self) -> Json {
        let unpinned = |key: &Json| UNPINNED.iter().any(|name| key.is_str(name));
        let kept = self.json.members().filter(|(key, value)| !unpinned(key) && !value.is_null());
        Json::object(kept.map(|(key, value)| (key.as_str().unwrap_or_default().into_owned(), value)))
            .with_sorted_keys()
    }

    /// Whether all that a pin covers is the same in both.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.accepts(other) && other.accepts(self)
    }

    /// Whether a pin of this definition holds for `listed`. A tool that was pinned with no visibility was accepted
    /// for the model, so it may later say that fewer are to see it.
    pub(crate) fn accepts(&self, listed: &Self) -> bool {
        let is_kept =
            |path| self.visibility(path).is_none_or(|pinned| Some(pinned) == listed.visibility(path));
        self.fingerprint() == listed.fingerprint() && VISIBILITY.into_iter().all(is_kept)
    }

    fn fingerprint(&self) -> &[u8; 32] {
        self.fingerprint.get_or_init(|| Sha256::digest(self.without_meta()).into())
    }
}
