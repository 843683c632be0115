//! What the audit log keeps, and for how long.

use std::time::Duration;

use callgate_mcp::Json;

use crate::path::Path;

/// The value of `audit`.
#[derive(Clone, Debug)]
pub struct Audit {
    /// What is kept of a call's arguments.
    pub arguments: AuditArguments,
    /// How long records are kept.
    pub keep: Duration,
    /// How many bytes the records may take. Past that the oldest go, however young they are.
    pub max_size: Option<u64>,
}

impl Default for Audit {
    fn default() -> Self {
        Self { arguments: AuditArguments::Hash, keep: Duration::from_hours(30 * 24), max_size: None }
    }
}

/// The value of `audit.arguments`.
#[derive(Clone, Debug)]
pub enum AuditArguments {
    /// Only their hash.
    Hash,
    /// All of them.
    Full,
    /// All of them, with a mask in place of each secret.
    Masked,
    /// Nothing.
    None,
    /// Some of them, in full.
    Paths(Selection),
}

impl AuditArguments {
    /// Whether records have all that a replay needs.
    pub fn keeps_all(&self) -> bool {
        matches!(self, Self::Full | Self::Masked)
    }
}

/// Distinct paths into the arguments.
#[derive(Clone, Debug)]
pub struct Selection(pub(crate) Vec<Path>);

impl Selection {
    /// An object from each path, as written, to its value. A path with `[*]` gives a list; one that
    /// reaches nothing is left out.
    pub fn select(&self, arguments: &Json) -> Json {
        Json::object(self.0.iter().filter_map(|path| {
            let mut values = path.values_in(arguments);
            let value =
                if path.fans_out() && !values.is_empty() { Json::array(values) } else { values.pop()? };
            Some((path.text.as_str(), value))
        }))
    }
}
