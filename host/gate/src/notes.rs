//! What an audit record holds besides its decision or outcome.

use callgate_audit::{Monitored, Source};
use callgate_mcp::Json;

use crate::denial::Denial;

#[derive(Clone, Default)]
pub(crate) struct AuditNotes {
    /// The objections that monitor mode recorded instead of applying.
    pub(crate) monitored: Vec<Denial>,
    /// Each plugin's name, with the `meta` of its verdict.
    pub(crate) meta: Vec<(String, Json)>,
    /// The states that `inspect` stored, by plugin, if they are kept for a replay.
    pub(crate) states: Option<Json>,
    /// What `inspect` looked up, if arguments are kept in full.
    pub(crate) found: Option<Json>,
}

impl AuditNotes {
    pub(crate) fn is_empty(&self) -> bool {
        self.monitored.is_empty() && self.meta.is_empty() && self.states.is_none() && self.found.is_none()
    }

    pub(crate) fn monitored_for_log(&self) -> Vec<Monitored<'_>> {
        let entries = self.monitored.iter().map(|denial| Monitored {
            source: match &denial.plugin {
                Some(plugin) => Source::Plugin(plugin),
                None => Source::Rule(denial.rule.as_deref().unwrap_or_default()),
            },
            decision: denial.decision(),
            reason: Some(&denial.reason),
        });
        entries.collect()
    }

    pub(crate) fn meta_for_log(&self) -> Vec<(&str, &Json)> {
        self.meta.iter().map(|(plugin, meta)| (plugin.as_str(), meta)).collect()
    }
}
