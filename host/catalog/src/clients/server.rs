//! Reads an entry as its client would.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use callgate_policy::OAuthSpec;
use serde_json::Value;

use super::dialect::Dialect;
use super::entry::{is_proxy, string};
use super::line::{self, Command};
use super::remote::{self, url_key};
use super::variables::{self, Scope};
use super::{oauth, secrets};
use crate::Launch;

/// A server that a client's config names.
#[derive(Clone)]
pub struct ConfiguredServer {
    /// Its key in the config.
    pub name: String,
    /// How it is reached.
    pub launch: Launch,
    /// How to sign in to it, if it is remote and asks for that.
    pub oauth: OAuthSpec,
    /// The names of variables, headers and arguments whose secret is written out in the file.
    pub written_secrets: Vec<String>,
    /// The references that have no value here, such as `input:key`.
    pub unfilled: Vec<String>,
    /// The variables that are read as empty, because the client keeps them from remote servers.
    pub emptied: Vec<String>,
}

/// A server that must not be started.
#[derive(Debug)]
pub struct Withheld {
    /// Its key in the config.
    pub name: String,
    /// Why not.
    pub reason: Reason,
}

/// Why a server must not be started. A variant that holds a text holds the key of the client's setting.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Reason {
    /// The user turned it off.
    #[error("it is turned off in the client (`{0}`)")]
    Disabled(&'static str),
    /// A list of allowed or denied servers rules it out.
    #[error("the client's settings block it (`{0}`)")]
    Blocked(&'static str),
    /// Only the client can set up its sandbox.
    #[error("it would run outside the client's sandbox (`sandboxEnabled`)")]
    Sandboxed,
    /// The client's settings cannot be read, for this cause.
    #[error("the client's settings may turn it off, and {0}")]
    UnknownSettings(String),
}

pub(super) fn read(name: &str, entry: &Value, scope: Scope) -> Option<ConfiguredServer> {
    if is_proxy(entry) {
        return None;
    }
    let mut unfilled = BTreeSet::new();
    let launch = match string(entry, "command").filter(|_| !has_remote_type(entry)) {
        Some(command) => local_launch(command, entry, scope, &mut unfilled)?,
        None => remote_launch(entry, scope, &mut unfilled)?,
    };
    let (written_secrets, emptied) = (secrets::written(entry), emptied(entry, scope.dialect));
    let fill = |text: &str| variables::expand(&variables::empty_credentials(text, scope.dialect), scope);
    Some(ConfiguredServer {
        oauth: oauth::read(entry, scope.dialect).unwrap_or_default().into_spec(fill),
        name: name.into(),
        launch,
        written_secrets,
        unfilled: Vec::from_iter(unfilled),
        emptied,
    })
}

fn local_launch(
    command: &str,
    entry: &Value,
    scope: Scope,
    unfilled: &mut BTreeSet<String>,
) -> Option<Launch> {
    let mut env = Vec::new();
    for name in passed_variables(entry, scope.dialect) {
        match scope.variable(&name) {
            Some(value) => env.push((name, value)),
            None => _ = unfilled.insert(name),
        }
    }
    let mut fill = |text: &str| {
        unfilled.extend(variables::unfilled(text, scope));
        variables::expand(text, scope)
    };
    let words = match line::read(entry, scope) {
        Command::Words(words) => words,
        Command::Program | Command::Script => vec![command.into()],
    };
    let words = [words, arguments(entry)].concat();
    let (program, args) = words.split_first()?;
    env.extend(pairs(entry, "env").into_iter().map(|(name, value)| (name, fill(&value))));
    Some(Launch::Command {
        program: fill(program),
        args: args.iter().map(|arg| fill(arg)).collect(),
        env,
        cwd: string(entry, "cwd")
            .map(|cwd| scope.workspace.unwrap_or(Path::new("")).join(fill(cwd)))
            .or_else(|| scope.workspace.map(PathBuf::from)),
    })
}

fn remote_launch(entry: &Value, scope: Scope, unfilled: &mut BTreeSet<String>) -> Option<Launch> {
    let filled = remote::filled_variables(entry, scope.dialect);
    let value_of = |name: &str| {
        entry.get("env").and_then(|env| env.get(name)).map(word).or_else(|| scope.variable(name))
    };
    let unset: Vec<_> = filled.iter().filter(|name| value_of(name).is_none()).cloned().collect();
    let mut headers = pairs(entry, "headers");
    headers.retain(|(_, value)| unset.iter().all(|name| *value != format!("${{{name}}}")));
    unfilled.extend(unset);
    let mut fill = |text: &str| {
        let text = variables::empty_credentials(text, scope.dialect);
        unfilled.extend(variables::unfilled(&text, scope));
        let text = variables::expand(&text, scope);
        variables::fill(&text, |name| value_of(name).filter(|_| filled.iter().any(|it| it == name)))
    };
    Some(Launch::Url {
        url: fill(string(entry, url_key(entry)?)?),
        headers: headers.into_iter().map(|(name, value)| (name, fill(&value))).collect(),
        sse: remote::is_sse(entry),
    })
}

/// Returns the names of the variables that Codex or Goose passes on from its own environment or keyring.
pub(super) fn passed_variables(entry: &Value, dialect: Dialect) -> Vec<String> {
    let names = match dialect {
        Dialect::Codex => entry.get("env_vars"),
        Dialect::Goose => entry.get("env_keys"),
        _ => None,
    };
    let name = |item: &Value| item.as_str().or_else(|| string(item, "name")).map(String::from);
    names.and_then(Value::as_array).into_iter().flatten().filter_map(name).collect()
}

/// Returns what the entry itself says against starting its server.
pub(super) fn objection(entry: &Value) -> Option<Reason> {
    let flag = |key: &str| entry.get(key).and_then(Value::as_bool);
    match (flag("disabled"), flag("enabled"), flag("sandboxEnabled")) {
        (Some(true), ..) => Some(Reason::Disabled("disabled")),
        (_, Some(false), _) => Some(Reason::Disabled("enabled")),
        (.., Some(true)) if string(entry, "command").is_some() => Some(Reason::Sandboxed),
        _ => None,
    }
}

/// Returns the credential variables that a remote entry's URL and headers name.
pub(super) fn emptied(entry: &Value, dialect: Dialect) -> Vec<String> {
    let Some(url) = url_key(entry).and_then(|key| string(entry, key)) else { return Vec::new() };
    let texts = pairs(entry, "headers").into_iter().map(|(_, value)| value).chain([url.to_owned()]);
    let names: BTreeSet<_> = texts.flat_map(|text| variables::credentials(&text, dialect)).collect();
    Vec::from_iter(names)
}

/// A client runs no `command` for an entry of such a type.
fn has_remote_type(entry: &Value) -> bool {
    matches!(string(entry, "type"), Some("http" | "streamable-http" | "streamableHttp" | "sse" | "ws"))
}

pub(super) fn arguments(entry: &Value) -> Vec<String> {
    entry.get("args").and_then(Value::as_array).into_iter().flatten().map(word).collect()
}

pub(super) fn pairs(entry: &Value, key: &str) -> Vec<(String, String)> {
    let members = entry.get(key).and_then(Value::as_object).into_iter().flatten();
    members.filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.clone(), word(value))).collect()
}

fn word(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
