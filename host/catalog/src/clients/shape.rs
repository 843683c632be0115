//! Converts between each client's way to write an entry and the common one, which has `command`, `args` and `env`,
//! or `url` and `headers`. Members keep their places and comments.

use serde_json::{Value, json};

use super::entry::string;
use super::server::pairs;
use super::text::{self, ObjectText, quote};

const BEARER: &str = "bearer_token_env_var";
const HEADER_VARIABLES: &str = "env_http_headers";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Common,
    Codex,
    Goose,
    /// `command` is a list that includes the arguments.
    Opencode,
    Zed,
    /// The inside of `"command": {"path": ...}`.
    ZedNested,
}

impl Shape {
    pub(super) fn to_common(self, written: &ObjectText) -> Option<ObjectText> {
        let mut entry = written.clone();
        if self == Self::Goose && entry.raw("cmd").is_some() && entry.raw("envs").is_none() {
            // Goose takes either name for a command's variables, but not both.
            _ = entry.rename("env", "envs");
        }
        self.swap_names(&mut entry);
        match self {
            Self::Opencode => {
                if let Some((program, args)) = entry.raw("command").and_then(|list| text::split(&list, 0)) {
                    entry.set("command", &program)?;
                    entry.set("args", &args)?;
                }
            }
            Self::Codex if entry.raw("url").is_some() => variables_to_headers(&mut entry)?,
            _ => {}
        }
        Some(entry)
    }

    pub(super) fn to_written(self, common: &ObjectText) -> Option<ObjectText> {
        let mut entry = common.clone();
        match (self, entry.raw("command"), entry.raw("args")) {
            (Self::Opencode, Some(program), args) => {
                entry.set("command", &text::prepend(args.as_deref().unwrap_or("[]"), &[program])?)?;
                _ = entry.remove("args");
            }
            // These clients do not read an entry without `args`.
            (Self::Goose | Self::Zed | Self::ZedNested, Some(_), None) => entry.set("args", "[]")?,
            (Self::Codex, None, _) => headers_to_variables(&mut entry)?,
            _ => {}
        }
        self.swap_names(&mut entry);
        Some(entry)
    }

    /// The `type` of a server that the client starts.
    pub(super) fn local_type(self) -> &'static str {
        if self == Self::Opencode { "local" } else { "stdio" }
    }

    /// Swapping, unlike renaming, gives no effect to a member that the client ignores, such as `headers` in Codex.
    fn swap_names(self, entry: &mut ObjectText) {
        let names: &[_] = match self {
            Self::Common | Self::Zed => &[],
            Self::Codex => &[("http_headers", "headers")],
            Self::Goose => &[("cmd", "command"), ("envs", "env"), ("uri", "url")],
            Self::Opencode => &[("environment", "env")],
            Self::ZedNested => &[("path", "command")],
        };
        for (own, common) in names {
            _ = entry.rename(own, "\0");
            _ = entry.rename(common, own);
            _ = entry.rename("\0", common);
        }
    }
}

/// Codex names the variables that hold headers. They become references, and `env_vars` passes them to the proxy.
fn variables_to_headers(entry: &mut ObjectText) -> Option<()> {
    let value = entry.value();
    let named = pairs(&value, HEADER_VARIABLES).into_iter().map(|(header, name)| (header, "", name));
    let bearer = string(&value, BEARER).map(|name| ("Authorization".to_owned(), "Bearer ", name.to_owned()));
    let mut headers = ObjectText::new(entry.raw("headers").as_deref().unwrap_or("{}"));
    let mut names = Vec::new();
    for (header, scheme, name) in named.chain(bearer) {
        headers.set(&header, &quote(&format!("{scheme}${{{name}}}")))?;
        names.push(name);
    }
    if !names.is_empty() {
        _ = (entry.remove(HEADER_VARIABLES), entry.remove(BEARER));
        entry.set("headers", headers.as_str())?;
        entry.set("env_vars", &json!(names).to_string())?;
    }
    Some(())
}

fn headers_to_variables(entry: &mut ObjectText) -> Option<()> {
    let value = entry.value();
    let Some(names) = value.get("env_vars").and_then(Value::as_array) else { return Some(()) };
    let mut headers = ObjectText::new(entry.raw("headers").as_deref().unwrap_or("{}"));
    let mut named = serde_json::Map::new();
    for (header, written) in pairs(&value, "headers") {
        let reference = written.strip_suffix('}').and_then(|it| it.split_once("${"));
        match reference.filter(|(_, name)| names.iter().any(|it| it == name)) {
            Some(("Bearer ", name)) if header == "Authorization" => entry.set(BEARER, &quote(name))?,
            Some(("", name)) => _ = named.insert(header.clone(), name.into()),
            _ => continue,
        }
        headers.remove(&header)?;
    }
    if !named.is_empty() {
        entry.set(HEADER_VARIABLES, &Value::Object(named).to_string())?;
    }
    if headers.keys().is_empty() {
        _ = entry.remove("headers");
    } else {
        entry.set("headers", headers.as_str())?;
    }
    entry.remove("env_vars")
}
