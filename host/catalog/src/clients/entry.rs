//! Puts the proxy into one server's entry, and takes it out. Values are moved as they were written, so the
//! client still fills in its variables.

use std::path::Path;

use serde_json::Value;

use super::line::{self, Command};
use super::oauth;
use super::remote::{self, url_key};
use super::sections::Entry;
use super::shape::Shape;
use super::text::{self, ObjectText, quote};
use super::variables::Scope;

pub(super) const UNKNOWN_FORM: &str = "its entry is not in a form that Callgate knows";
const DSN: &str = "CALLGATE_STATE_DSN";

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

pub(super) fn wrap(entry: &Entry, wrapper: &Wrapper, scope: Scope) -> Edit {
    let value = entry.text.value();
    if !is_proxy(&value) {
        let add = || add_proxy(&entry.text, entry.shape, wrapper, scope);
        return obstacle(entry, &value).map_or_else(add, Edit::Left);
    }
    // Such an entry loses nothing by being wrapped anew, which moves any secret to where it belongs.
    let has_same_flags = string(&value, "command") == Some(wrapper.program.as_str())
        && value.get("env").and_then(|env| env.get(DSN)).is_some() == wrapper.state_dsn.is_some()
        && args(&value).is_some_and(|args| {
            own_flags(&args).0.iter().copied().eq(wrapper.flags.iter().map(String::as_str))
        });
    let original = unwrap(&entry.text).filter(|_| wrapper.replaces || has_same_flags);
    match original.map(|original| add_proxy(&original, entry.shape, wrapper, scope)) {
        Some(Edit::To(new)) if new.value() != value => Edit::To(new),
        _ => Edit::Same,
    }
}

fn add_proxy(entry: &ObjectText, shape: Shape, wrapper: &Wrapper, scope: Scope) -> Edit {
    let value = entry.value();
    let flags = wrapper.flags.iter().map(|flag| quote(flag)).collect();
    let mut entry = entry.clone();
    let done = match (url_key(&value), line::read(&value, scope)) {
        (Some(key), _) => remote::wrap(&mut entry, key, flags, shape, scope.dialect),
        (None, Command::Program) => wrap_command(&mut entry, flags),
        (None, Command::Words(words)) => match line::split(&mut entry, &words) {
            Some(()) if is_proxy(&entry.value()) => return Edit::Same,
            split => split.and_then(|()| wrap_command(&mut entry, flags)),
        },
        (None, Command::Script) => {
            return Edit::Left(
                "its `command` needs a shell; give `sh` as the command, and `-c` and the line as `args`",
            );
        }
    };
    let set_dsn = |dsn: &String| set_variable(&mut entry, DSN, &quote(dsn));
    let done = done.and_then(|()| wrapper.state_dsn.as_ref().map_or(Some(()), set_dsn));
    match done.and_then(|()| entry.set("command", &quote(&wrapper.program))) {
        Some(()) => Edit::To(entry),
        None => Edit::Left(UNKNOWN_FORM),
    }
}

pub(super) fn set_variable(entry: &mut ObjectText, name: &str, raw: &str) -> Option<()> {
    let mut env = ObjectText::new(&entry.raw_or("env", "{}"));
    env.set(name, raw)?;
    entry.set("env", env.as_str())
}

pub(super) fn remove_variable(entry: &mut ObjectText, name: &str) -> Option<()> {
    let mut env = ObjectText::new(&entry.raw("env")?);
    env.remove(name)?;
    if env.keys().is_empty() { entry.remove("env") } else { entry.set("env", env.as_str()) }
}

fn obstacle(entry: &Entry, value: &Value) -> Option<&'static str> {
    let has = |key: &str| is_set(&entry.whole, key);
    let is_elsewhere = |key: &str| string(value, key).is_some_and(|place| place != "local");
    Some(match (string(value, "command"), url_key(value).and_then(|key| string(value, key))) {
        _ if value.as_object().is_none_or(|members| members.len() != entry.text.keys().len()) => {
            "its entry has a key twice"
        }
        (None, None) if entry.shape == Shape::Zed => "an extension of Zed starts it",
        (None, None) => "it has neither a `command` nor a `url`",
        (Some(_), Some(_)) => "it has both a `command` and a `url`",
        _ if has("sandboxEnabled") => {
            "the proxy would run in its sandbox, where it cannot keep its state from the server"
        }
        (None, Some(_)) if oauth::is_in(&entry.whole) && !oauth::is_in(value) => {
            "its client keeps its OAuth sign-in beside the entry"
        }
        (None, Some(url)) => {
            return remote::obstacle(&entry.whole, url).or(oauth::read(value, entry.dialect).err());
        }
        _ if has("remote") || is_elsewhere("experimental_environment") || is_elsewhere("environment_id") => {
            "it may run on another machine, which has neither Callgate nor the policy"
        }
        _ => return None,
    })
}

/// Whether the entry has this member, with a value that is neither false nor empty.
pub(super) fn is_set(entry: &Value, key: &str) -> bool {
    entry
        .get(key)
        .is_some_and(|it| !it.is_null() && *it != false && it.as_array().is_none_or(|it| !it.is_empty()))
}

fn wrap_command(entry: &mut ObjectText, mut first: Vec<String>) -> Option<()> {
    first.extend([quote("--"), entry.raw("command")?]);
    let list = text::prepend(&entry.raw_or("args", "[]"), &first)?;
    entry.set("args", &list)
}

/// `None` unless the entry is the proxy in front of one server.
pub(super) fn unwrap(entry: &ObjectText) -> Option<ObjectText> {
    let value = Some(entry.value()).filter(is_proxy)?;
    let args = args(&value)?;
    let (flags, rest) = own_flags(&args);
    let mut entry = entry.clone();
    if value.get("env").is_some_and(|env| env.get(DSN).is_some()) {
        remove_variable(&mut entry, DSN)?;
    }
    let (server, list) = text::split(&entry.raw("args")?, flags.len() + 1)?;
    entry.set("command", &server)?;
    match rest {
        // An empty list stays if it holds a comment.
        ["--", _] if !list.contains('/') => entry.remove("args"),
        ["--", ..] => entry.set("args", &list),
        ["--upstream", _, more @ ..] => remote::unwrap(&mut entry, None, more),
        ["--upstream-env", variable, more @ ..] => remote::unwrap(&mut entry, Some(variable), more),
        _ => None,
    }?;
    if rest.first() == Some(&"--") {
        line::join(&mut entry)?;
    }
    Some(entry)
}

pub(super) fn is_proxy(entry: &Value) -> bool {
    let command = string(entry, "command").unwrap_or_default();
    let name = command.rsplit(['/', '\\']).next().unwrap_or_default().to_ascii_lowercase();
    let is_callgate = name.trim_end_matches(".exe") == "callgate"
        || std::env::current_exe().is_ok_and(|own| own.as_path() == Path::new(command));
    let names_policy = |arg: &&str| *arg == "-c" || arg.starts_with("--config");
    is_callgate && args(entry).is_some_and(|args| args.iter().any(names_policy))
}

pub(super) fn has_policy(entry: &Value, policy: &Path) -> bool {
    let names_it = |pair: &[&str]| matches!(pair, ["-c" | "--config", path] if Path::new(path) == policy);
    is_proxy(entry) && args(entry).is_some_and(|args| own_flags(&args).0.windows(2).any(names_it))
}

/// The proxy's own flags, and then the arguments that name the server.
fn own_flags<'a>(args: &'a [&'a str]) -> (&'a [&'a str], &'a [&'a str]) {
    let names_server = |arg: &&str| matches!(*arg, "--" | "--upstream" | "--upstream-env");
    args.split_at(args.iter().position(names_server).unwrap_or(args.len()))
}

pub(super) fn string<'a>(entry: &'a Value, key: &str) -> Option<&'a str> {
    entry.get(key)?.as_str()
}

fn args(entry: &Value) -> Option<Vec<&str>> {
    Some(entry.get("args")?.as_array()?.iter().map(|arg| arg.as_str().unwrap_or_default()).collect())
}
