//! Claude Code does not load a plugin's server that has the command or URL of one of the user's. Wrapping changes
//! those, and would bring the plugin's copy back, unguarded. A rule in Claude Code's settings keeps it off.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::dialect::Dialect;
use super::entry::{is_proxy, string};
use super::sections::Entry;
use super::settings::{self, Settings};
use super::text::{self, ObjectText};
use super::variables::Scope;
use super::{ClientConfig, ClientError, Outcome, Plan, file, locations, server};
use crate::Launch;

const RULES: &str = "deniedMcpServers";
/// A key that marks a rule as Callgate's. It holds the name of the wrapped server.
const MARK: &str = "callgateWraps";

/// A plugin's copy of a wrapped server.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Duplicate {
    /// Claude Code's name for the copy: `plugin:PLUGIN:SERVER`.
    pub name: String,
    /// The name of the wrapped server.
    pub of: String,
    /// The settings file that applies wherever the wrapped server does.
    pub settings: PathBuf,
}

impl ClientConfig {
    /// Returns the copies that Claude Code would load once this plan of [`wrap`](Self::wrap) is applied.
    pub fn duplicates(&self, plan: &Plan) -> Result<Vec<Duplicate>, ClientError> {
        if self.dialect != Dialect::ClaudeCode || self.entries.is_empty() {
            return Ok(Vec::new());
        }
        let (copies, settings) = (plugin_servers()?, Settings::of(self));
        let mut duplicates = BTreeSet::new();
        for (entry, (_, outcome)) in self.entries.iter().zip(&plan.servers) {
            if copies.is_empty()
                || !(matches!(outcome, Outcome::Changed { .. }) || is_proxy(&entry.text.value()))
            {
                continue;
            }
            let (Some(Ok(own)), Some(path)) = (self.server(entry, &settings, &[]), self.settings_of(entry))
            else {
                continue;
            };
            let rules = rules(&path)?;
            for (name, _) in copies.iter().filter(|(_, copy)| is_same_endpoint(copy, &own.launch)) {
                if rules.iter().all(|rule| string(rule, "serverName") != Some(name)) {
                    duplicates.insert(Duplicate {
                        name: name.clone(),
                        of: own.name.clone(),
                        settings: path.clone(),
                    });
                }
            }
        }
        Ok(Vec::from_iter(duplicates))
    }

    /// Returns the copies that were turned off for the servers in this plan of [`unwrap`](Self::unwrap).
    pub fn blocked_duplicates(&self, plan: &Plan) -> Result<Vec<Duplicate>, ClientError> {
        let mut duplicates = BTreeSet::new();
        for (entry, (_, outcome)) in self.entries.iter().zip(&plan.servers) {
            let is_concerned =
                self.dialect == Dialect::ClaudeCode && matches!(outcome, Outcome::Changed { .. });
            let Some(path) = self.settings_of(entry).filter(|_| is_concerned) else { continue };
            for rule in rules(&path)?.iter().filter(|rule| string(rule, MARK) == Some(&entry.name)) {
                let name = string(rule, "serverName").unwrap_or_default().into();
                duplicates.insert(Duplicate { name, of: entry.name.clone(), settings: path.clone() });
            }
        }
        Ok(Vec::from_iter(duplicates))
    }

    fn settings_of(&self, entry: &Entry) -> Option<PathBuf> {
        match self.project_of(entry) {
            Some(project) => project.is_dir().then(|| project.join(".claude").join("settings.local.json")),
            None => Some(locations::claude_code_folder()?.join("settings.json")),
        }
    }
}

impl Duplicate {
    /// Adds the rule that turns the copy off.
    pub fn block(&self) -> Result<(), ClientError> {
        self.edit_rules(|rules| text::prepend(rules, &[self.rule().to_string()]))
    }

    /// Removes that rule.
    pub fn unblock(&self) -> Result<(), ClientError> {
        self.edit_rules(|rules| text::without(rules, &self.rule()))
    }

    fn rule(&self) -> Value {
        json!({"serverName": self.name, MARK: self.of})
    }

    fn edit_rules(&self, edit: impl Fn(&str) -> Option<String>) -> Result<(), ClientError> {
        file::edit_json(&self.settings, |settings: &mut ObjectText| {
            let rules = edit(settings.raw(RULES).as_deref().unwrap_or("[]"))?;
            if text::value(&rules) == json!([]) {
                settings.remove(RULES)
            } else {
                settings.set(RULES, &rules)
            }
        })
    }
}

fn rules(settings: &Path) -> Result<Vec<Value>, ClientError> {
    Ok(settings::read(settings)?.get(RULES).and_then(Value::as_array).cloned().unwrap_or_default())
}

/// Returns the servers of all installed plugins, since one that is off today may be turned on.
fn plugin_servers() -> Result<Vec<(String, Launch)>, ClientError> {
    let Some(folder) = locations::claude_code_folder() else { return Ok(Vec::new()) };
    let installed = settings::read(&folder.join("plugins").join("installed_plugins.json"))?;
    let mut servers = Vec::new();
    for (id, installs) in installed.get("plugins").and_then(Value::as_object).into_iter().flatten() {
        let plugin = id.split('@').next().unwrap_or_default();
        for root in one_or_many(installs).iter().filter_map(|install| string(install, "installPath")) {
            let scope =
                Scope { dialect: Dialect::ClaudeCode, workspace: None, folder: Path::new(root), hidden: &[] };
            for (name, entry) in declared_servers(Path::new(root)) {
                let root = Value::from(root).to_string();
                let entry =
                    text::value(&entry.to_string().replace("${CLAUDE_PLUGIN_ROOT}", root.trim_matches('"')));
                servers.extend(
                    server::read(&name, &entry, scope)
                        .map(|it| (format!("plugin:{plugin}:{name}"), it.launch)),
                );
            }
        }
    }
    Ok(servers)
}

/// A plugin has its servers in `.mcp.json`, in its manifest, or in files that the manifest names. Claude Code loads
/// none from a file that cannot be read.
fn declared_servers(root: &Path) -> BTreeMap<String, Value> {
    let read = |path: &str| settings::read(&root.join(path)).unwrap_or_default();
    let declared = read(".claude-plugin/plugin.json").get("mcpServers").cloned().unwrap_or_default();
    let named = one_or_many(&declared).iter().map(|it| it.as_str().map_or_else(|| it.clone(), read));
    let sections = [read(".mcp.json")].into_iter().chain(named);
    sections.filter_map(|it| it.get("mcpServers").unwrap_or(&it).as_object().cloned()).flatten().collect()
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn is_same_endpoint(one: &Launch, other: &Launch) -> bool {
    let normal =
        |url: &str| url::Url::parse(url.trim_end_matches('/')).map_or_else(|_| url.into(), String::from);
    match (one, other) {
        (Launch::Command { program, args, .. }, Launch::Command { program: other, args: others, .. }) => {
            program == other && args == others
        }
        (Launch::Url { url, .. }, Launch::Url { url: other, .. }) => normal(url) == normal(other),
        _ => false,
    }
}
