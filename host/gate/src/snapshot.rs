//! One version of the policy, with its pins and its plugins.

use std::collections::HashSet;
use std::sync::Arc;

use callgate_mcp::{ItemKind, merged_name};
use callgate_policy::{AuditArguments, Caller, Grant, Pins, Policy};
use parking_lot::Mutex;
use secret_finder::Pattern;

use crate::plugins::LoadedPlugin;
use crate::secrets::{RecordMask, ServerSecrets, is_redact_secrets, masks_server_secrets, patterns_of};

/// A policy with its plugins. It never changes; a reload makes another.
pub struct PolicySnapshot {
    policy: Arc<Policy>,
    pins: Option<Arc<Pins>>,
    /// `None` while the plugins are still being compiled. Such a snapshot judges no request.
    plugins: Option<Vec<LoadedPlugin>>,
    digest: String,
    /// What the policy's entries for redact-secrets add to the built-in kinds of secret.
    secret_patterns: Arc<[Pattern]>,
    /// The servers whose tools have already been compared with the names in the policy.
    checked_servers: Mutex<HashSet<String>>,
}

impl PolicySnapshot {
    pub(crate) fn new(
        policy: Arc<Policy>,
        pins: Option<Arc<Pins>>,
        plugins: Option<Vec<LoadedPlugin>>,
        digest: String,
    ) -> Self {
        let secret_patterns = patterns_of(&policy);
        Self { policy, pins, plugins, digest, secret_patterns, checked_servers: Mutex::default() }
    }

    /// The rules.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The SHA-256 of the policy file, its data files and its plugins' code together, in hex.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// The names of its plugins, in the order that they judge.
    pub fn plugin_names(&self) -> impl Iterator<Item = &str> {
        self.plugins().iter().map(|plugin| plugin.name.as_str())
    }

    /// Whether only pinned tools may be used.
    pub fn has_pins(&self) -> bool {
        self.pins.is_some()
    }

    /// Whether its plugins are compiled and configured, so that it can judge requests.
    pub fn is_ready(&self) -> bool {
        self.plugins.is_some()
    }

    pub(crate) fn plugins(&self) -> &[LoadedPlugin] {
        self.plugins.as_deref().unwrap_or_default()
    }

    pub(crate) fn pins(&self) -> Option<&Pins> {
        self.pins.as_deref()
    }

    /// Whether judging a call to this tool takes its definition.
    pub fn needs_definition(&self, server: Option<&str>, tool: &str) -> bool {
        let mut plugins = self.policy.plugins().iter();
        self.pins.is_some()
            || self.policy.has_categories()
            || plugins.any(|spec| spec.covers(ItemKind::Tool, &merged_name::join(server, tool)))
    }

    /// Whether a server's own secrets are masked in the messages to this caller that no plugin inspects.
    pub(crate) fn masks_server_secrets(&self, caller: &Caller) -> bool {
        self.policy.plugins().iter().any(|spec| masks_server_secrets(spec) && spec.is_for(caller))
    }

    /// What masks the records of a request to the server with these secrets, if the policy asks for masking.
    pub(crate) fn record_mask(&self, server: &ServerSecrets) -> Option<RecordMask> {
        let masks = match self.policy.audit().arguments {
            AuditArguments::Masked => true,
            AuditArguments::Full => false,
            _ => self.policy.plugins().iter().any(is_redact_secrets),
        };
        masks.then(|| RecordMask { patterns: Arc::clone(&self.secret_patterns), server: server.clone() })
    }

    /// Whether a plugin is told where a server works.
    pub fn reads_folders(&self) -> bool {
        self.plugins().iter().any(|plugin| plugin.may(Grant::RealPaths))
    }

    /// Whether judging this tool with no server depends on a category that no pin gives.
    pub fn lacks_category(&self, server: Option<&str>, tool: &str) -> bool {
        // Under a lock file, a tool is either pinned or denied.
        self.pins.is_none() && self.needs_definition(server, tool)
    }

    /// Whether some client's list of this kind may differ between the two snapshots.
    pub fn lists_differ(&self, other: &Self, kind: ItemKind) -> bool {
        let pins = |snapshot: &Self| snapshot.pins().map(Pins::to_text);
        !self.policy.lists_same_as(&other.policy, kind)
            || (kind == ItemKind::Tool && pins(self) != pins(other))
    }

    /// Logs what loads, but probably does not do what its author meant.
    pub fn warn(&self) {
        self.policy.warnings().lines().iter().for_each(|line| tracing::warn!("{line}"));
    }

    /// Logs the names in the policy that match none of a server's tools, once for each snapshot.
    pub fn warn_of_unmatched_names(&self, server: Option<&str>, offered: &[String]) {
        if self.checked_servers.lock().insert(server.unwrap_or_default().into()) {
            let unmatched = self.policy.unmatched_names(server, offered.iter().map(String::as_str));
            unmatched.lines().iter().for_each(|line| tracing::warn!("{line}"));
        }
    }
}
