//! The `${...}` references in an entry, and which of them its client fills in.

use std::env;
use std::ffi::OsStr;
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};

use callgate_os::child::is_same_variable;

use super::dialect::Dialect;
use crate::files::read_bounded;
use crate::mask::names_secret;

/// Starts the name of a variable that is never set. The rest of the name records the reference that it replaces.
const EMPTY: &str = "CALLGATE_EMPTY_";

/// Claude Code documents the kinds of credential that it keeps from remote servers, but not every name. These are
/// the prefixes of its own, of its cloud providers' and of package registries' variables.
const CREDENTIAL_PREFIXES: [&str; 21] = [
    "ANTHROPIC_",
    "CLAUDE_",
    "MCP_CLIENT_",
    "OTEL_",
    "CALLGATE_CONSOLE_",
    "CALLGATE_STATE_",
    "AWS_",
    "AZURE_CLIENT_",
    "AZURE_FEDERATED_",
    "AZURE_PASSWORD",
    "GOOGLE_APPLICATION_",
    "GOOGLE_OAUTH_",
    "CLOUDSDK_",
    "ACTIONS_",
    "NPM_",
    "NODE_AUTH_",
    "YARN_",
    "CARGO_REGISTR",
    "PYPI_",
    "TWINE_",
    "UV_PUBLISH_",
];

/// Variables that hold a URL, often with a password in it.
const CREDENTIAL_URLS: [&str; 7] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "UV_INDEX_URL",
    "UV_EXTRA_INDEX_URL",
];

/// What an entry's references are filled in from.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub(super) dialect: Dialect,
    pub(super) workspace: Option<&'a Path>,
    /// The folder of the config's file.
    pub(super) folder: &'a Path,
    /// The variables that count as unset, because they hold Callgate's own secrets.
    pub(super) hidden: &'a [String],
}

impl Scope<'_> {
    pub(super) fn variable(self, name: &str) -> Option<String> {
        env::var(name).ok().filter(|_| !self.hidden.iter().any(|it| is_same_variable(OsStr::new(name), it)))
    }
}

/// Fills in what the client would. Any other reference, such as `${input:x}`, stays as it is.
pub(super) fn expand(text: &str, scope: Scope) -> String {
    let value_of = |reference: &str| value_of(reference, scope);
    match scope.dialect {
        Dialect::Opencode => replace_after("{", text, |reference| opencode_value(reference, scope)),
        Dialect::Gemini => {
            replace(&fill(text, |name| scope.variable(name).map(|_| format!("${{{name}}}"))), value_of)
        }
        _ => replace(text, value_of),
    }
}

/// Returns the references that [`expand`] leaves, without their defaults.
pub(super) fn unfilled(text: &str, scope: Scope) -> Vec<String> {
    match scope.dialect {
        Dialect::Codex | Dialect::Goose | Dialect::Opencode => Vec::new(),
        _ => names(text, |reference| value_of(reference, scope).is_none()),
    }
}

/// Replaces each `$NAME` and `${NAME}` for which `value_of` gives a text. That text is not searched again.
pub fn fill(text: &str, mut value_of: impl FnMut(&str) -> Option<String>) -> String {
    let mut parts = text.split('$');
    let mut done = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = match part.strip_prefix('{').and_then(|inside| inside.split_once('}')) {
            Some((name, rest)) => (name.trim(), rest),
            None => part.split_at(
                part.find(|it: char| !it.is_ascii_alphanumeric() && it != '_').unwrap_or(part.len()),
            ),
        };
        match Some(name).filter(|name| !name.is_empty()).and_then(&mut value_of) {
            Some(value) => done.extend([&value, rest]),
            None => done.extend(["$", part]),
        }
    }
    done
}

/// Returns the variables in a remote server's URL or header that its client reads as empty.
pub(super) fn credentials(text: &str, dialect: Dialect) -> Vec<String> {
    let names = names(text, |reference| is_credential(reference, dialect));
    names.iter().map(|name| name.strip_prefix("env:").unwrap_or(name).to_owned()).collect()
}

/// Makes each reference to a credential read as empty wherever the text is put. In `env`, where `wrap` moves a URL
/// and headers, the client would fill it in.
pub(super) fn empty_credentials(text: &str, dialect: Dialect) -> String {
    replace(text, |reference| {
        is_credential(reference, dialect).then(|| {
            let is_name = reference.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
                && !reference.starts_with('0');
            let record = if is_name { reference.into() } else { format!("0{}", hex::encode(reference)) };
            format!("${{{EMPTY}{record}:-}}")
        })
    })
}

/// Undoes [`empty_credentials`].
pub(super) fn restore_credentials(text: &str) -> String {
    replace(text, |reference| {
        let record = reference.strip_prefix(EMPTY)?.strip_suffix(":-")?;
        let original = match record.strip_prefix('0') {
            Some(encoded) => String::from_utf8(hex::decode(encoded).ok()?).ok()?,
            None => record.into(),
        };
        Some(format!("${{{original}}}"))
    })
}

/// Replaces each reference for which `new` gives a text. Those inside another's default are found too.
fn replace(text: &str, new: impl FnMut(&str) -> Option<String>) -> String {
    replace_after("${", text, new)
}

fn replace_after(opening: &str, text: &str, mut new: impl FnMut(&str) -> Option<String>) -> String {
    let (mut done, mut rest) = (String::new(), text);
    while let Some((before, inside)) = rest.split_once(opening)
        && let Some((reference, after)) = inside.split_once('}')
    {
        done.push_str(before);
        let replacement = new(reference);
        done.push_str(replacement.as_deref().unwrap_or(opening));
        rest = if replacement.is_some() { after } else { inside };
    }
    done + rest
}

fn names(text: &str, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let mut names = Vec::new();
    replace(text, |reference| {
        names.extend(is_wanted(reference).then(|| name_of(reference).to_owned()));
        None
    });
    names
}

fn name_of(reference: &str) -> &str {
    reference.split_once(":-").map_or(reference, |(name, _)| name)
}

fn is_credential(reference: &str, dialect: Dialect) -> bool {
    let name = name_of(reference.strip_prefix("env:").unwrap_or(reference));
    let upper = name.to_ascii_uppercase();
    let holds_secret = names_secret(name)
        || upper.ends_with("_HEADERS")
        || (upper.ends_with("_URL") && env::var(name).is_ok_and(|url| url.contains('@')));
    matches!(dialect, Dialect::ClaudeCode | Dialect::Unknown)
        && (CREDENTIAL_URLS.contains(&upper.as_str())
            || (holds_secret && CREDENTIAL_PREFIXES.iter().any(|prefix| upper.starts_with(prefix))))
}

fn opencode_value(reference: &str, scope: Scope) -> Option<String> {
    if let Some(name) = reference.strip_prefix("env:") {
        return Some(scope.variable(name).unwrap_or_default());
    }
    let path = reference.strip_prefix("file:")?;
    let path = match path.strip_prefix("~/") {
        Some(path) => callgate_os::places::home()?.join(path),
        None => scope.folder.join(path),
    };
    let bytes = path.is_file().then(|| read_bounded(&path).ok())??;
    Some(String::from_utf8(bytes).ok()?.trim().into())
}

fn value_of(reference: &str, scope: Scope) -> Option<String> {
    let Scope { dialect, workspace, .. } = scope;
    let variable = |name: &str| scope.variable(name);
    let folder = || workspace.map(PathBuf::from).or_else(|| env::current_dir().ok());
    match reference {
        _ if matches!(dialect, Dialect::ClaudeDesktop | Dialect::Codex | Dialect::Goose | Dialect::Zed) => {
            None
        }
        "userHome" => Some(callgate_os::places::home()?.to_str()?.into()),
        "workspaceFolder" => Some(folder()?.to_str()?.into()),
        "workspaceFolderBasename" => Some(folder()?.file_name()?.to_str()?.into()),
        "pathSeparator" | "/" => Some(MAIN_SEPARATOR_STR.into()),
        _ => match (reference.strip_prefix("env:"), reference.split_once(":-")) {
            (Some(name), None) => variable(name),
            _ if dialect == Dialect::Editor => None,
            (_, Some((name, default))) => Some(variable(name).unwrap_or_else(|| default.into())),
            (None, None) => variable(reference),
        },
    }
}
