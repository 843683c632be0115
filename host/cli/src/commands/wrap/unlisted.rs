//! Tells which tools of newly wrapped servers the policy still does not let through.

use std::collections::BTreeSet;

use anstyle::Style;
use callgate_catalog::{Record, is_unlisted, recommend_additions};
use callgate_mcp::{ItemKind, shorten};
use callgate_policy::{Caller, Item, Policy};

use crate::terminal::{paint, say, warn};

const MAX_NAMES_BYTES: usize = 1000;

pub(super) struct Unlisted(Vec<Missing>);

/// The tools that one file has to list.
struct Missing {
    /// `None` for the main file.
    included_file: Option<String>,
    /// Only the servers that have such tools, with only those tools.
    records: Vec<Record>,
    entries: String,
}

impl Unlisted {
    pub(super) fn among(mut records: Vec<Record>, policy: &Policy) -> Self {
        for record in &mut records {
            record.tools.retain(|tool| is_unlisted(policy, &tool.name));
        }
        let file_of = |name: &str| {
            policy.include_that_omits(Item { kind: ItemKind::Tool, name, server: None }, &Caller::anonymous())
        };
        let files: BTreeSet<_> =
            records.iter().flat_map(|record| &record.tools).map(|tool| file_of(&tool.name)).collect();
        let missing_from = |file: Option<&str>| {
            let mut records = records.clone();
            records.iter_mut().for_each(|record| record.tools.retain(|tool| file_of(&tool.name) == file));
            records.retain(|record| !record.tools.is_empty());
            let entries = recommend_additions(&records, policy);
            Missing { included_file: file.map(str::to_owned), records, entries }
        };
        Self(files.into_iter().map(missing_from).collect())
    }

    pub(super) fn report(&self) -> std::io::Result<()> {
        self.0.iter().try_for_each(Missing::report)
    }
}

impl Missing {
    fn report(&self) -> std::io::Result<()> {
        let file = self.included_file.as_deref().unwrap_or("the policy");
        for record in &self.records {
            let names: Vec<_> = record.tools.iter().map(|tool| tool.name.as_str()).collect();
            warn(&format!(
                "{file} does not list these tools of {}, so they are DENIED: {}",
                record.server.name,
                shorten(&names.join(", "), MAX_NAMES_BYTES)
            ));
        }
        let why = if self.included_file.is_some() { ", whose `default` no other file can widen" } else { "" };
        say!("\nTo let them through, merge these entries into {}{why}:\n", paint(Style::new(), file))?;
        self.entries.lines().try_for_each(|line| say!("{}", paint(Style::new(), line)))
    }
}
