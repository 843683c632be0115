//! Puts the proxy into one server's entry, and takes it out. Values are moved as they were written, so the
//! client still fills in its variables.

use std::path::Path;

use serde_json::Value;

use super::locations::Dialect;
use super::text::{self, ObjectText, quote};
use super::variables;

/// A variable in a wrapped remote entry that holds what nothing else does: its URL's key, and its `type`.
pub(super) const WAS: &str = "CALLGATE_WRAPPED";
const DSN: &str = "CALLGATE_STATE_DSN";
const HEADER: &str = "CALLGATE_HEADER_";
const URL: &str = "CALLGATE_UPSTREAM";
/// Goes before the names in a remote entry's own `env`. The client ignored them, and one such as `LD_PRELOAD` or
/// `HTTPS_PROXY` must not reach the proxy.
const UNUSED: &str = "CALLGATE_UNUSED_";

/// How the proxy is started.
pub struct Wrapper {
    /// The absolute path of `callgate`.
    pub program: String,
    /// `-c POLICY`, then any `--state-*` flags with their values.
    pub flags: Vec<String>,
    /// The value of `CALLGATE_STATE_DSN`. It is written into the config, so it must hold no password.
    pub state_dsn: Option<String>,
    /// Whether an entry that is wrapped in another way is changed to this one.
    pub replaces: bool,
}

pub(super) enum Edit {
    Same,
    To(ObjectText),
    Left(&'static str),
}

pub(super) fn wrap(entry: &ObjectText, wrapper: &Wrapper, dialect: Dialect) -> Edit {
    let value = entry.value();
    if !is_proxy(&value) {
        return obstacle(entry, &value).map_or_else(|| add_proxy(entry, wrapper, dialect), Edit::Left);
    }
    // Such an entry loses nothing by being wrapped anew, which moves any secret to where it belongs.
    let has_same_flags = string(&value, "command") == Some(wrapper.program.as_str())
        && value.get("env").and_then(|env| env.get(DSN)).is_some() == wrapper.state_dsn.is_some()
        && args(&value).is_some_and(|args| {
            own_flags(&args).0.iter().copied().eq(wrapper.flags.iter().map(String::as_str))
        });
    let original = unwrap(entry).filter(|_| wrapper.replaces || has_same_flags);
    match original.map(|original| add_proxy(&original, wrapper, dialect)) {
        Some(Edit::To(new)) if new.value() != value => Edit::To(new),
        _ => Edit::Same,
    }
}

fn add_proxy(entry: &ObjectText, wrapper: &Wrapper, dialect: Dialect) -> Edit {
    let value = entry.value();
    let flags = wrapper.flags.iter().map(|flag| quote(flag)).collect();
    let mut entry = entry.clone();
    let done = match url_key(&value) {
        Some(key) => wrap_remote(&mut entry, &value, key, flags, dialect),
        None => wrap_command(&mut entry, flags),
    };
    let done =
        done.and_then(|()| wrapper.state_dsn.as_ref().map_or(Some(()), |dsn| set_dsn(&mut entry, dsn)));
    match done.and_then(|()| entry.set("command", &quote(&wrapper.program))) {
        Some(()) => Edit::To(entry),
        None => Edit::Left("its entry is not in a form that Callgate knows"),
    }
}

fn set_dsn(entry: &mut ObjectText, dsn: &str) -> Option<()> {
    let mut env = ObjectText::new(entry.raw("env").as_deref().unwrap_or("{}"));
    env.set(DSN, &quote(dsn))?;
    entry.set("env", env.as_str())
}

fn remove_dsn(entry: &mut ObjectText) -> Option<()> {
    let mut env = ObjectText::new(&entry.raw("env")?);
    env.remove(DSN)?;
    if env.keys().is_empty() { entry.remove("env") } else { entry.set("env", env.as_str()) }
}

fn obstacle(entry: &ObjectText, value: &Value) -> Option<&'static str> {
    let has = |key: &str| value.get(key).is_some_and(|it| !it.is_null());
    let url = url_key(value).and_then(|key| string(value, key));
    // A path with a space in it may be relative to the client's folder, so it need not exist from here.
    let is_line = |command: &str| {
        command.split_once(' ').is_some_and(|(first, rest)| {
            let is_one_path =
                first.contains(['/', '\\']) && rest.contains(['/', '\\']) && !Path::new(first).is_file();
            !(command.contains("${") || Path::new(command).exists() || is_one_path)
        })
    };
    Some(match (string(value, "command"), url) {
        _ if value.as_object().is_none_or(|members| members.len() != entry.keys().len()) => {
            "its entry has a key twice"
        }
        (None, None) => "it has neither a `command` nor a `url`",
        (Some(_), Some(_)) => "it has both a `command` and a `url`",
        (None, _) if has("oauth") || has("auth") => {
            "it signs in by OAuth, which would stop working behind the proxy"
        }
        _ if value.get("sandboxEnabled") == Some(&Value::Bool(true)) => {
            "the proxy would run in its sandbox, where it cannot keep its state from the server"
        }
        (None, _) if has("envFile") => "it is remote, and its `envFile` would apply to the proxy",
        (None, _) if has("headersHelper") => "the proxy cannot run its `headersHelper`",
        (None, Some(url)) if !url.starts_with("http") && !url.starts_with("${") => "its URL is not HTTP",
        (Some(command), _) if is_line(command) && args(value).is_none_or(|args| args.is_empty()) => {
            "its `command` is not a file; if it is a whole line, move the arguments to `args`"
        }
        _ => return None,
    })
}

fn wrap_command(entry: &mut ObjectText, mut first: Vec<String>) -> Option<()> {
    first.extend([quote("--"), entry.raw("command")?]);
    let list = text::prepend(entry.raw("args").as_deref().unwrap_or("[]"), &first)?;
    entry.set("args", &list)
}

/// The URL and the headers go into `env`, since every user of a machine can read a command line. Any part of a URL
/// can be a secret.
fn wrap_remote(
    entry: &mut ObjectText,
    value: &Value,
    key: &str,
    mut args: Vec<String>,
    dialect: Dialect,
) -> Option<()> {
    let empty_credentials = |text: &str| variables::empty_credentials(text, dialect);
    args.extend([quote("--upstream-env"), quote(URL)]);
    edit_string(entry, key, empty_credentials)?;
    let mut headers = ObjectText::new(entry.raw("headers").as_deref().unwrap_or("{}"));
    for (number, name) in (1..).zip(headers.keys()) {
        let variable = format!("{HEADER}{number}");
        headers.rename(&name, &variable)?;
        edit_string(&mut headers, &variable, empty_credentials)?;
        args.extend([quote("--header-env"), quote(&format!("{name}: {variable}"))]);
    }
    let mut env = match entry.raw("env") {
        Some(own) => {
            let mut env = ObjectText::new(&own);
            for name in env.keys() {
                env.rename(&name, &format!("{UNUSED}{name}"))?;
            }
            for variable in headers.keys() {
                env.set(&variable, &headers.raw(&variable)?)?;
            }
            _ = entry.remove("headers");
            env
        }
        None => {
            _ = entry.rename("headers", "env");
            headers
        }
    };
    env.set(URL, &entry.raw(key)?)?;
    let kind = string(value, "type");
    env.set(WAS, &quote(format!("{key} {}", kind.unwrap_or_default()).trim_end()))?;
    if kind.is_some() {
        entry.set("type", &quote("stdio"))?;
    }
    entry.rename(key, "command")?;
    entry.set("args", &format!("[{}]", args.join(", ")))?;
    entry.set("env", env.as_str())
}

/// Rewrites a member only if it is a string that `edit` changes, so that others keep their escapes.
fn edit_string(object: &mut ObjectText, key: &str, edit: impl Fn(&str) -> String) -> Option<()> {
    let old = text::value(&object.raw(key)?);
    match old.as_str().map(edit).filter(|new| old != *new) {
        Some(new) => object.set(key, &quote(&new)),
        None => Some(()),
    }
}

/// `None` unless the entry is the proxy in front of one server.
pub(super) fn unwrap(entry: &ObjectText) -> Option<ObjectText> {
    let value = Some(entry.value()).filter(is_proxy)?;
    let args = args(&value)?;
    let (flags, rest) = own_flags(&args);
    let mut entry = entry.clone();
    if value.get("env").is_some_and(|env| env.get(DSN).is_some()) {
        remove_dsn(&mut entry)?;
    }
    let (server, list) = text::split(&entry.raw("args")?, flags.len() + 1)?;
    entry.set("command", &server)?;
    match rest {
        ["--", _] => entry.remove("args"),
        ["--", ..] => entry.set("args", &list),
        ["--upstream", _, more @ ..] => unwrap_remote(&mut entry, &value, more),
        ["--upstream-env", variable, more @ ..] => {
            let mut env = ObjectText::new(&entry.raw("env")?);
            edit_string(&mut env, variable, variables::restore_credentials)?;
            entry.set("command", &env.raw(variable)?)?;
            env.remove(variable)?;
            entry.set("env", env.as_str())?;
            unwrap_remote(&mut entry, &value, more)
        }
        _ => None,
    }?;
    Some(entry)
}

fn unwrap_remote(entry: &mut ObjectText, value: &Value, flags: &[&str]) -> Option<()> {
    let mut was = string(value.get("env")?, WAS)?.split(' ');
    entry.rename("command", was.next()?)?;
    if let Some(kind) = was.next() {
        entry.set("type", &quote(kind))?;
    }
    entry.remove("args")?;
    let mut env = ObjectText::new(&entry.raw("env")?);
    env.remove(WAS)?;
    let mut headers = env.clone();
    let mut names = Vec::new();
    for flag in flags.chunks(2) {
        let ["--header-env", header] = flag else { return None };
        let (name, variable) = header.split_once(": ")?;
        edit_string(&mut headers, variable, variables::restore_credentials)?;
        headers.rename(variable, name)?;
        env.remove(variable)?;
        names.push(name);
    }
    for variable in env.keys() {
        headers.remove(&variable)?;
        if let Some(name) = variable.strip_prefix(UNUSED) {
            env.rename(&variable, name)?;
        }
    }
    if !env.keys().is_empty() {
        entry.set("env", env.as_str())?;
    } else if names.is_empty() {
        entry.remove("env")?;
    } else {
        entry.rename("env", "headers")?;
    }
    if names.is_empty() { Some(()) } else { entry.set("headers", headers.as_str()) }
}

pub(super) fn is_proxy(entry: &Value) -> bool {
    let command = string(entry, "command").unwrap_or_default();
    let name = command.rsplit(['/', '\\']).next().unwrap_or_default().to_ascii_lowercase();
    let is_callgate = name.trim_end_matches(".exe") == "callgate"
        || std::env::current_exe().is_ok_and(|own| own.as_path() == Path::new(command));
    let names_policy = |arg: &&str| *arg == "-c" || arg.starts_with("--config");
    is_callgate && args(entry).is_some_and(|args| args.iter().any(names_policy))
}

/// The proxy's own flags, and then the arguments that name the server.
fn own_flags<'a>(args: &'a [&'a str]) -> (&'a [&'a str], &'a [&'a str]) {
    let names_server = |arg: &&str| matches!(*arg, "--" | "--upstream" | "--upstream-env");
    args.split_at(args.iter().position(names_server).unwrap_or(args.len()))
}

pub(super) fn url_key(entry: &Value) -> Option<&'static str> {
    ["serverUrl", "url"].into_iter().find(|key| string(entry, key).is_some())
}

pub(super) fn string<'a>(entry: &'a Value, key: &str) -> Option<&'a str> {
    entry.get(key)?.as_str()
}

fn args(entry: &Value) -> Option<Vec<&str>> {
    Some(entry.get("args")?.as_array()?.iter().map(|arg| arg.as_str().unwrap_or_default()).collect())
}
