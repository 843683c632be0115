//! Parses a policy with its data files, unless they are the same as last time.
//!
//! A reload reads the files at least twice to see that they have settled, and a data file may be large.

use std::sync::Arc;

use callgate_policy::{Environment, Policy, Problems};
use parking_lot::Mutex;

use super::data_files::DataFiles;
use super::plugin_file::Hash;

/// Remembers the last policy that it parsed.
#[derive(Default)]
pub(super) struct PolicyParser {
    /// Whether `${VAR}` is expanded.
    pub(super) expands: bool,
    last: Mutex<Option<Parsed>>,
}

struct Parsed {
    text: Arc<[u8]>,
    /// Each data file as the policy names it, with its hash or else why it was not read.
    data: Vec<(String, Result<Hash, String>)>,
    outcome: Result<Arc<Policy>, Problems>,
}

impl PolicyParser {
    pub(super) fn parse(
        &self,
        name: &str,
        text: &Arc<[u8]>,
        files: &DataFiles<'_, '_>,
    ) -> Result<Arc<Policy>, Problems> {
        let mut last = self.last.lock();
        if let Some(last) = &*last
            && last.text == *text
            && last.data.iter().all(|(path, hash)| files.read(path).map(|file| file.hash) == *hash)
        {
            return last.outcome.clone();
        }
        let data = Mutex::new(Vec::new());
        let read = |path: &str| {
            let file = files.read(path);
            data.lock().push((path.to_owned(), file.clone().map(|file| file.hash)));
            file.map(|file| file.bytes)
        };
        let variables = |name: &str| std::env::var(name).ok();
        let variables = self.expands.then_some(&variables as &dyn Fn(&str) -> Option<String>);
        let outcome =
            Policy::parse_with(name, text, Environment { variables, files: Some(&read) }).map(Arc::new);
        *last = Some(Parsed { text: Arc::clone(text), data: data.into_inner(), outcome: outcome.clone() });
        outcome
    }
}
