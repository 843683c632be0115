//! Turns a remote server's entry into one that starts the proxy, and back.

use serde_json::Value;

use super::dialect::Dialect;
use super::entry::{is_set, string};
use super::oauth;
use super::server::{pairs, passed_variables};
use super::shape::Shape;
use super::text::{self, ObjectText, quote};
use super::variables;

/// A variable in a wrapped remote entry that holds what nothing else does: its URL's key, and its `type`.
pub(super) const WAS: &str = "CALLGATE_WRAPPED";
const HEADER: &str = "CALLGATE_HEADER_";
const URL: &str = "CALLGATE_UPSTREAM";
/// Goes before the names in a remote entry's own `env`. The client ignored them, and one such as `LD_PRELOAD` or
/// `HTTPS_PROXY` must not reach the proxy.
const UNUSED: &str = "CALLGATE_UNUSED_";
const NO_OAUTH: &str = "oauth=false";
/// Where the clients name an entry's transport.
const TRANSPORT_KEYS: [&str; 3] = ["type", "transport", "transportType"];

/// Returns why the proxy cannot reach the server as the client does.
pub(super) fn obstacle(entry: &Value, url: &str) -> Option<&'static str> {
    let has = |key: &str| is_set(entry, key);
    Some(match () {
        () if has("envFile") => "it is remote, and its `envFile` would apply to the proxy",
        () if has("headersHelper") => "the proxy cannot run its `headersHelper`",
        () if has("http_headers_helper") => "the proxy cannot run its `http_headers_helper`",
        () if has("socket") => "the proxy cannot connect through its `socket`",
        () if has("httpUrl") && has("url") => "it has both an `httpUrl` and a `url`",
        () if !url.starts_with("http") && !url.starts_with(['$', '{']) => "its URL is not HTTP",
        () => return None,
    })
}

/// The URL and the headers go into `env`, since every user of a machine can read a command line. Any part of a URL
/// can be a secret.
pub(super) fn wrap(
    entry: &mut ObjectText,
    key: &str,
    mut args: Vec<String>,
    shape: Shape,
    dialect: Dialect,
) -> Option<()> {
    let value = entry.value();
    let filled = filled_variables(&value, dialect);
    let empty_credentials = |text: &str| variables::empty_credentials(text, dialect);
    args.extend([quote("--upstream-env"), quote(URL)]);
    if is_sse(&value) {
        args.extend([quote("--upstream-transport"), quote("sse")]);
    }
    args.extend(filled.iter().flat_map(|name| [quote("--fill-env"), quote(name)]));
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
            for name in env.keys().into_iter().filter(|name| !filled.contains(name)) {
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
    oauth::wrap(entry, &mut args, &mut env, dialect)?;
    env.set(URL, &entry.raw(key)?)?;
    env.set(WAS, &quote(&make_local(entry, &value, key, shape)?))?;
    entry.rename(key, "command")?;
    entry.set("args", &format!("[{}]", args.join(", ")))?;
    entry.set("env", env.as_str())
}

/// Changes the members that say that the server is remote. Returns what they were, as words for [`WAS`].
fn make_local(entry: &mut ObjectText, value: &Value, url_key: &str, shape: Shape) -> Option<String> {
    let mut was = vec![url_key.to_owned()];
    for key in TRANSPORT_KEYS {
        if let Some(kind) = string(value, key) {
            was.push(if key == "type" { kind.into() } else { format!("{key}={kind}") });
            entry.set(key, &quote(shape.local_type()))?;
        }
    }
    if value.get("oauth") == Some(&Value::Bool(false)) {
        was.push(NO_OAUTH.into());
        entry.remove("oauth")?;
    }
    Some(was.join(" "))
}

/// Undoes [`wrap`]. The URL is in `url_variable`, or else it has been put in `command`.
pub(super) fn unwrap(entry: &mut ObjectText, url_variable: Option<&str>, flags: &[&str]) -> Option<()> {
    let mut env = ObjectText::new(&entry.raw("env")?);
    if let Some(variable) = url_variable {
        edit_string(&mut env, variable, variables::restore_credentials)?;
        entry.set("command", &env.raw(variable)?)?;
        env.remove(variable)?;
    }
    make_remote(entry, string(&env.value(), WAS)?)?;
    entry.remove("args")?;
    env.remove(WAS)?;
    oauth::unwrap(entry, &mut env)?;
    let mut headers = env.clone();
    let mut names = Vec::new();
    for flag in flags.chunks(2) {
        let header = match flag {
            ["--header-env", header] => header,
            ["--upstream-transport" | "--fill-env", _] => continue,
            [flag, _] if flag.starts_with("--oauth-") => continue,
            _ => return None,
        };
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

fn make_remote(entry: &mut ObjectText, was: &str) -> Option<()> {
    let mut words = was.split(' ');
    entry.rename("command", words.next()?)?;
    words.try_for_each(|word| match word.split_once('=') {
        _ if word == NO_OAUTH => entry.set("oauth", "false"),
        Some((key, kind)) => entry.set(key, &quote(kind)),
        None => entry.set("type", &quote(word)),
    })
}

/// Rewrites a member only if it is a string that `edit` changes, so that others keep their escapes.
fn edit_string(object: &mut ObjectText, key: &str, edit: impl Fn(&str) -> String) -> Option<()> {
    let old = text::value(&object.raw(key)?);
    match old.as_str().map(edit).filter(|new| old != *new) {
        Some(new) => object.set(key, &quote(&new)),
        None => Some(()),
    }
}

pub(super) fn url_key(entry: &Value) -> Option<&'static str> {
    ["serverUrl", "httpUrl", "url"].into_iter().find(|key| string(entry, key).is_some())
}

pub(super) fn is_sse(entry: &Value) -> bool {
    url_key(entry) != Some("httpUrl")
        && TRANSPORT_KEYS.iter().find_map(|key| string(entry, key)) == Some("sse")
}

/// Returns the variables that Codex or Goose fills into the URL and the headers. Neither fills in a command's `env`,
/// so the proxy has to.
pub(super) fn filled_variables(entry: &Value, dialect: Dialect) -> Vec<String> {
    let mut known = passed_variables(entry, dialect);
    if dialect == Dialect::Goose {
        known.extend(pairs(entry, "env").into_iter().map(|(name, _)| name));
    }
    let url = string(entry, "url").map(String::from);
    let texts = pairs(entry, "headers").into_iter().map(|(_, value)| value).chain(url);
    let mut filled = Vec::new();
    for text in texts {
        variables::fill(&text, |name| {
            filled.extend(known.iter().position(|it| it == name).map(|place| known.remove(place)));
            None
        });
    }
    filled
}
