//! Finds what the files have lost since the last good version, and supplies it again if it may not go yet.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use callgate_mcp::printable;
use callgate_policy::{PluginSource, PluginSpec};

use super::plugin_file::PluginFile;

/// Something that the last good version has and the files lack, as they would halfway through an update.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Removal {
    /// The policy file is a prefix of the last one, and lacks the lines from this one on.
    PolicyEnd(usize),
    /// This data file is a prefix of the last one, and lacks the lines from this one on.
    DataEnd(String, usize),
    Plugin(String),
    /// This plugin's file is a prefix of the last one.
    PluginEnd(String),
    Pins,
}

/// What the files held when they last loaded.
#[derive(Default)]
pub(super) struct LastGood {
    pub(super) policy: Arc<[u8]>,
    /// By their paths as the policy writes them.
    pub(super) data: HashMap<String, Arc<[u8]>>,
    pub(super) lock: Option<Arc<[u8]>>,
    pub(super) plugins: Vec<PluginFile>,
}

/// The removals that one reading of the files found.
#[derive(Default)]
pub(crate) struct Removals {
    /// Those that the reading includes.
    pub(crate) applied: Vec<Removal>,
    /// Those that it filled in from the last good version.
    pub(crate) deferred: Vec<Removal>,
}

/// Compares one reading of the files with the last good version.
pub(super) struct Comparison<'a> {
    last: &'a LastGood,
    may_apply: &'a dyn Fn(&Removal) -> bool,
    pub(super) removals: Removals,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(last: &'a LastGood, may_apply: &'a dyn Fn(&Removal) -> bool) -> Self {
        Self { last, may_apply, removals: Removals::default() }
    }

    /// Returns the last policy file, if it is to be used instead of `text`.
    pub(super) fn instead_of_policy(&mut self, text: &[u8]) -> Option<Arc<[u8]>> {
        let line = first_lost_line(&self.last.policy, text)?;
        self.defers(Removal::PolicyEnd(line)).then(|| Arc::clone(&self.last.policy))
    }

    /// Returns the contents to use for a data file that was read.
    pub(super) fn data(&mut self, path: &str, bytes: Vec<u8>) -> Arc<[u8]> {
        let Some(last) = self.last.data.get(path) else { return bytes.into() };
        let keeps_last = **last == *bytes
            || first_lost_line(last, &bytes)
                .is_some_and(|line| self.defers(Removal::DataEnd(path.into(), line)));
        if keeps_last { Arc::clone(last) } else { bytes.into() }
    }

    /// Returns the last lock file, if it is to be used instead of a missing one.
    pub(super) fn instead_of_no_lock(&mut self) -> Option<Arc<[u8]>> {
        self.last.lock.clone().filter(|_| self.defers(Removal::Pins))
    }

    /// Returns the code to use for a plugin that was found.
    pub(super) fn plugin(&mut self, found: PluginFile) -> PluginFile {
        match self.last.plugins.iter().find(|earlier| found.is_cut_from(earlier)) {
            Some(earlier) if self.defers(Removal::PluginEnd(found.name.clone())) => {
                earlier.under(&found.name, &found.spec)
            }
            _ => found,
        }
    }

    /// Returns the plugins that have gone from the folder of `spec`, and are still to be used.
    pub(super) fn gone_from(
        &mut self,
        folder: &Path,
        spec: &PluginSpec,
        is_present: impl Fn(&PluginFile) -> bool,
    ) -> Vec<PluginFile> {
        let last = self.last;
        last.plugins
            .iter()
            .filter(|earlier| matches!(earlier.spec.source, PluginSource::Dir(_)))
            .filter(|earlier| earlier.path().and_then(Path::parent) == Some(folder) && !is_present(earlier))
            .filter(|earlier| self.defers(Removal::Plugin(earlier.name.clone())))
            .map(|earlier| earlier.under(&earlier.name, spec))
            .collect()
    }

    fn defers(&mut self, removal: Removal) -> bool {
        let defers = !(self.may_apply)(&removal);
        let Removals { applied, deferred } = &mut self.removals;
        if defers { deferred } else { applied }.push(removal);
        defers
    }
}

/// Returns the line from which `text` lacks the end of `last`, if it is a prefix that lacks more than white space.
fn first_lost_line(last: &[u8], text: &[u8]) -> Option<usize> {
    let lost = last.strip_prefix(text).filter(|lost| !lost.trim_ascii().is_empty())?;
    let first_lost = last.len() - lost.trim_ascii_start().len();
    Some(1 + last.iter().take(first_lost).filter(|byte| **byte == b'\n').count())
}

impl fmt::Display for Removal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PolicyEnd(line) => write!(formatter, "the end of the policy from line {line}"),
            Self::DataEnd(path, line) => write!(formatter, "the end of {} from line {line}", printable(path)),
            Self::Plugin(name) => write!(formatter, "the plugin {}", printable(name)),
            Self::PluginEnd(name) => write!(formatter, "the end of the plugin {}", printable(name)),
            Self::Pins => formatter.write_str("the pins"),
        }
    }
}
