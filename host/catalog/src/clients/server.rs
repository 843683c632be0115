//! Reads an entry as its client would.

use std::env;
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};

use serde_json::Value;

use super::entry::{is_proxy, string, url_key};
use super::secrets;
use crate::Launch;

/// A server that a client's config names.
#[derive(Clone)]
pub struct ConfiguredServer {
    /// Its key in the config.
    pub name: String,
    /// How it is reached.
    pub launch: Launch,
    /// The names of variables, headers and arguments whose secret is written out in the file.
    pub written_secrets: Vec<String>,
}

pub(super) fn read(name: &str, entry: &Value, workspace: Option<&Path>) -> Option<ConfiguredServer> {
    if entry.get("disabled") == Some(&Value::Bool(true)) || is_proxy(entry) {
        return None;
    }
    let fill = |text: &str| expand(text, workspace);
    let filled = |key: &str| -> Vec<(String, String)> {
        pairs(entry, key).into_iter().map(|(name, value)| (name, fill(&value))).collect()
    };
    let launch = match string(entry, "command") {
        Some(program) => Launch::Command {
            program: fill(program),
            args: arguments(entry).iter().map(|arg| fill(arg)).collect(),
            env: filled("env"),
            cwd: string(entry, "cwd")
                .map(|cwd| workspace.unwrap_or(Path::new("")).join(fill(cwd)))
                .or_else(|| workspace.map(PathBuf::from)),
        },
        None => Launch::Url {
            url: fill(string(entry, url_key(entry)?)?),
            headers: filled("headers"),
            sse: string(entry, "type") == Some("sse"),
        },
    };
    Some(ConfiguredServer { name: name.into(), launch, written_secrets: secrets::written(entry) })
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

/// A variable that only the client knows, such as `${input:x}`, stays as it is.
fn expand(text: &str, workspace: Option<&Path>) -> String {
    let (mut done, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${")
        && let Some((name, after)) = after.split_once('}')
    {
        done.push_str(before);
        done.push_str(&variable(name, workspace).unwrap_or_else(|| format!("${{{name}}}")));
        rest = after;
    }
    done.push_str(rest);
    done
}

fn variable(name: &str, workspace: Option<&Path>) -> Option<String> {
    let folder = || workspace.map(PathBuf::from).or_else(|| env::current_dir().ok());
    match name {
        "userHome" => Some(callgate_os::places::home()?.to_str()?.into()),
        "workspaceFolder" => Some(folder()?.to_str()?.into()),
        "workspaceFolderBasename" => Some(folder()?.file_name()?.to_str()?.into()),
        "pathSeparator" | "/" => Some(MAIN_SEPARATOR_STR.into()),
        _ => match name.split_once(":-") {
            Some((name, default)) => Some(env::var(name).unwrap_or_else(|_| default.into())),
            None => env::var(name.strip_prefix("env:").unwrap_or(name)).ok(),
        },
    }
}
