//! Tells which tools of newly wrapped servers the policy still does not let through.

use anstyle::Style;
use callgate_catalog::{Record, is_unlisted, recommend_additions};
use callgate_mcp::shorten;
use callgate_policy::Policy;

use crate::commands::warn;
use crate::terminal::{paint, say};

const MAX_NAMES_BYTES: usize = 1000;

pub(super) struct Unlisted {
    /// Only the servers that have such tools, with only those tools.
    records: Vec<Record>,
    entries: String,
}

impl Unlisted {
    pub(super) fn among(mut records: Vec<Record>, policy: &Policy) -> Self {
        for record in &mut records {
            record.tools.retain(|tool| is_unlisted(policy, &tool.name));
        }
        records.retain(|record| !record.tools.is_empty());
        Self { entries: recommend_additions(&records, policy), records }
    }

    pub(super) fn report(&self) -> std::io::Result<()> {
        if self.records.is_empty() {
            return Ok(());
        }
        for record in &self.records {
            let names: Vec<_> = record.tools.iter().map(|tool| tool.name.as_str()).collect();
            warn(&format!(
                "the policy does not list these tools of {}, so they are DENIED: {}",
                record.server.name,
                shorten(&names.join(", "), MAX_NAMES_BYTES)
            ));
        }
        say!("\nTo let them through, merge these entries into the policy:\n")?;
        self.entries.lines().try_for_each(|line| say!("{}", paint(Style::new(), line)))
    }
}
