//! The settings of Claude Code and Gemini CLI that turn servers off. Most are kept in other files than the servers.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use serde_json::Value;

use super::dialect::Dialect;
use super::{ClientConfig, ClientError, ConfiguredServer, Reason, file, locations, text};
use crate::Launch;

/// Applies the settings to the servers of one config.
pub(super) struct Settings {
    /// The config itself, and for a `.mcp.json` the user's `.claude.json`.
    configs: Vec<Value>,
    dialect: Dialect,
    is_mcp_json: bool,
}

impl Settings {
    pub(super) fn of(config: &ClientConfig) -> Result<Self, ClientError> {
        let is_mcp_json = config.path.ends_with(".mcp.json");
        let mut configs = vec![text::value(&config.text)];
        if let Some(path) = locations::claude_code_config().filter(|_| is_mcp_json) {
            configs.push(read(&path)?);
        }
        Ok(Self { configs, dialect: config.dialect, is_mcp_json })
    }

    /// Returns why the client would not start the server in this project, or else in the current folder.
    pub(super) fn objection(
        &self,
        server: &ConfiguredServer,
        project: Option<&Path>,
    ) -> Result<Option<Reason>, ClientError> {
        let folders = folders(project);
        if self.dialect == Dialect::Gemini {
            return gemini_objection(&server.name, &self.configs, &folders);
        }
        let files = match self.dialect {
            Dialect::ClaudeCode => locations::claude_code_settings(&folders),
            _ => Vec::new(),
        };
        let files: Vec<_> = files.iter().map(|path| read(path)).collect::<Result<_, _>>()?;
        let sections = self.configs.iter().filter_map(|config| config.get("projects")?.as_object()).flatten();
        let sections = sections.filter(|(folder, _)| folders.contains(&real(Path::new(folder))));
        let all: Vec<_> = self.configs.iter().chain(&files).chain(sections.map(|(_, it)| it)).collect();

        let lists = |key: &str| -> Vec<&Vec<Value>> {
            all.iter().filter_map(|settings| settings.get(key)?.as_array()).collect()
        };
        let names_it = |key: &str| lists(key).into_iter().flatten().any(|name| *name == server.name);
        let allowed = lists("allowedMcpServers");
        Ok(if lists("deniedMcpServers").into_iter().flatten().any(|rule| matches(rule, server)) {
            Some(Reason::Blocked("deniedMcpServers"))
        } else if !allowed.is_empty() && !is_allowed(allowed.into_iter().flatten().collect(), server) {
            Some(Reason::Blocked("allowedMcpServers"))
        } else if names_it("disabledMcpServers") {
            Some(Reason::Disabled("disabledMcpServers"))
        } else if self.is_mcp_json && names_it("disabledMcpjsonServers") {
            Some(Reason::Disabled("disabledMcpjsonServers"))
        } else {
            None
        })
    }
}

/// Gemini CLI's lists go by name, so they still apply to a wrapped server.
fn gemini_objection(
    name: &str,
    configs: &[Value],
    folders: &[PathBuf],
) -> Result<Option<Reason>, ClientError> {
    let (name, own) = (name.trim().to_lowercase(), locations::gemini_folder());
    let folders = own.iter().cloned().chain(folders.iter().map(|folder| folder.join(".gemini")));
    let files: Vec<_> =
        folders.map(|folder| read(&folder.join("settings.json"))).collect::<Result<_, _>>()?;
    let lists = |key: &'static str| {
        configs.iter().chain(&files).filter_map(move |settings| settings.get("mcp")?.get(key)?.as_array())
    };
    let names_it =
        |list: &Vec<Value>| list.iter().filter_map(Value::as_str).any(|it| it.trim().to_lowercase() == name);
    let switches =
        own.map(|own| read(&own.join("mcp-server-enablement.json"))).transpose()?.unwrap_or_default();
    Ok(if lists("excluded").any(names_it) {
        Some(Reason::Disabled("mcp.excluded"))
    } else if lists("allowed").any(|list| !list.is_empty() && !names_it(list)) {
        Some(Reason::Disabled("mcp.allowed"))
    } else {
        let is_off = switches.get(&name).and_then(|it| it.get("enabled")) == Some(&Value::Bool(false));
        is_off.then_some(Reason::Disabled("gemini mcp disable"))
    })
}

/// Returns the project's folder and the root of its Git repository. Settings may be kept under either.
fn folders(project: Option<&Path>) -> Vec<PathBuf> {
    let Some(folder) = project.map(PathBuf::from).or_else(|| env::current_dir().ok()) else {
        return Vec::new();
    };
    let folder = real(&folder);
    let root = folder.ancestors().find(|it| it.join(".git").exists()).map(PathBuf::from);
    root.filter(|root| *root != folder).into_iter().chain([folder.clone()]).collect()
}

fn real(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.into())
}

/// A file that does not exist has no settings.
pub(super) fn read(path: &Path) -> Result<Value, ClientError> {
    match file::read(path) {
        Ok(bytes) => {
            let (_, source) = file::decode(path, &bytes)?;
            let root = text::parse(&source).map_err(|cause| ClientError::Invalid(path.into(), cause))?;
            Ok(root.as_ref().map_or(Value::Null, text::plain))
        }
        Err(ClientError::Io(_, _, error))
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok(Value::Null)
        }
        Err(error) => Err(error),
    }
}

/// Once the list has a rule for commands or for URLs, a name is not enough for a server of that kind.
fn is_allowed(mut rules: Vec<&Value>, server: &ConfiguredServer) -> bool {
    let key = if matches!(server.launch, Launch::Url { .. }) { "serverUrl" } else { "serverCommand" };
    if rules.iter().any(|rule| rule.get(key).is_some()) {
        rules.retain(|rule| rule.get(key).is_some());
    }
    rules.iter().any(|rule| matches(rule, server))
}

fn matches(rule: &Value, server: &ConfiguredServer) -> bool {
    rule.get("serverName").is_some_and(|name| *name == server.name)
        || match &server.launch {
            Launch::Command { program, args, .. } => rule
                .get("serverCommand")
                .and_then(Value::as_array)
                .is_some_and(|words| words.iter().eq(std::iter::once(program).chain(args))),
            Launch::Url { url, .. } => {
                rule.get("serverUrl").and_then(Value::as_str).is_some_and(|pattern| matches_url(pattern, url))
            }
        }
}

/// A `*` matches any text, and a pattern with no path matches every path.
fn matches_url(pattern: &str, url: &str) -> bool {
    let normal = url::Url::parse(url).map_or_else(|_| url.into(), String::from);
    let has_path = pattern.split_once("://").is_none_or(|(_, rest)| rest.contains('/'));
    let pattern = if has_path { pattern.into() } else { format!("{pattern}/*") };
    [url, &normal].iter().any(|url| matches_stars(&pattern.to_lowercase(), &url.to_lowercase()))
}

fn matches_stars(pattern: &str, text: &str) -> bool {
    let Some((first, others)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
    let between = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    between
        .and_then(|rest| middle.split('*').try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}
