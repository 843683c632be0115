//! The settings, checked once so that a mistake refuses the policy instead of weakening it.

use callgate_sdk::{Value, json};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::location::{Location, Origins, Volume};
use crate::pattern::Pattern;
use crate::protect::Protected;
use crate::readings::check_literal;
use crate::{code, secrets};

/// The checked settings. [`Rules::judge`] applies them.
#[derive(Debug)]
pub struct Rules {
    pub(crate) written: Written,
    /// `None` if they start from a `~` that only a call can supply.
    pub(crate) resolved: Option<Resolved>,
}

/// The settings as a policy writes them. docs/guards/path-guard.md describes each one.
#[derive(Clone, Debug, Default)]
pub struct Written {
    /// The folders that every path must be in. Without it, paths may be anywhere.
    pub roots: Option<Roots>,
    /// The folder that relative paths start from.
    pub base: Option<String>,
    /// The folder that `~` stands for.
    pub home: Option<String>,
    /// Patterns to refuse.
    pub deny: Vec<String>,
    /// Patterns to exempt from the list of secrets.
    pub not_secret: Vec<String>,
    /// Patterns to exempt from the list of files that run code.
    pub writable: Vec<String>,
    /// Callgate's own files and folders.
    pub protect: Vec<String>,
}

/// The `roots` setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Roots {
    /// The server's own folders, as they are at each call.
    Auto,
    /// These folders and no others.
    Listed(Vec<String>),
}

/// The settings with each path made absolute.
#[derive(Clone, Debug)]
pub(crate) struct Resolved {
    pub(crate) origins: Origins,
    /// Empty unless they are listed.
    pub(crate) roots: Vec<Location>,
    pub(crate) deny: Vec<Pattern>,
    pub(crate) not_secret: Vec<Pattern>,
    pub(crate) writable: Vec<Pattern>,
    pub(crate) protect: Vec<Protected>,
}

impl TryFrom<Written> for Rules {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        // Callgate keeps a snapshot of what is made here, so no call pays to index the lists.
        secrets::prepare();
        code::prepare();
        let any_home = Location { volume: Volume::Posix, names: vec!["home".into(), "user".into()] };
        written.resolve(Some(any_home))?;
        Ok(Self { resolved: written.resolve(None).ok(), written })
    }
}

impl Written {
    /// A written `home` wins over the server's.
    pub(crate) fn resolve(&self, servers_home: Option<Location>) -> Result<Resolved, String> {
        let home = self.home.as_ref().map(|text| folder("home", text, &Origins::default())).transpose()?;
        let mut origins = Origins { home: home.or(servers_home), base: None };
        origins.base = self.base.as_ref().map(|text| folder("base", text, &origins)).transpose()?;
        let roots = match &self.roots {
            Some(Roots::Listed(roots)) => roots.as_slice(),
            _ => &[],
        };
        Ok(Resolved {
            roots: roots.iter().map(|text| folder("roots", text, &origins)).collect::<Result<_, _>>()?,
            deny: patterns("deny", &self.deny, &origins)?,
            not_secret: patterns("not_secret", &self.not_secret, &origins)?,
            writable: patterns("writable", &self.writable, &origins)?,
            protect: self
                .protect
                .iter()
                .map(|text| Protected::parse(text, &origins))
                .collect::<Result<_, _>>()?,
            origins,
        })
    }
}

impl<'de> Deserialize<'de> for Roots {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(word) if word == "auto" => Ok(Self::Auto),
            // An empty list would switch the check off while looking as if it were set.
            Value::Array(list) if list.is_empty() => {
                Err(D::Error::custom("the list is empty; add an entry or leave the setting out"))
            }
            list @ Value::Array(_) => Vec::deserialize(list).map(Self::Listed).map_err(D::Error::custom),
            _ => Err(D::Error::custom("invalid type for `roots`; write `auto` or a list of folders")),
        }
    }
}

/// Reads an optional setting but refuses null, so that a list whose entries are commented out switches nothing off.
pub fn some<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// The JSON Schema of each field of [`Written`], by its name.
pub fn settings_schema() -> Value {
    let strings = json!({"type": "array", "items": {"type": "string"}});
    json!({
        "roots": {"anyOf": [{"const": "auto"}, strings]},
        "base": {"type": "string"}, "home": {"type": "string"},
        "deny": strings, "not_secret": strings, "writable": strings, "protect": strings,
    })
}

fn folder(key: &str, text: &str, origins: &Origins) -> Result<Location, String> {
    if text.is_empty() || text.contains('*') {
        return Err(format!("`{key}`: `{text}` must name one folder, with no wildcard"));
    }
    check_literal(text)
        .and_then(|()| Location::resolve(text, origins))
        .map_err(|refusal| format!("`{key}`: `{text}` {refusal}"))
}

fn patterns(key: &str, texts: &[String], origins: &Origins) -> Result<Vec<Pattern>, String> {
    texts
        .iter()
        .map(|text| Pattern::parse(text, origins).map_err(|cause| format!("`{key}`: `{text}` {cause}")))
        .collect()
}
