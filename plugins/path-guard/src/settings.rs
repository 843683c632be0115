//! The settings, checked once so that a mistake refuses the policy instead of weakening it.

use callgate_sdk::Otherwise;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::location::{Location, Origins};
use crate::pattern::Pattern;
use crate::protect::Protected;
use crate::readings::check_literal;

/// The guard's settings, as docs/guards/path-guard.md describes them.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct Settings {
    /// Empty when paths may be anywhere.
    pub(crate) roots: Vec<Location>,
    pub(crate) deny: Vec<Pattern>,
    pub(crate) not_secret: Vec<Pattern>,
    pub(crate) protect: Vec<Protected>,
    pub(crate) origins: Origins,
    pub(crate) arguments: Vec<String>,
    pub(crate) otherwise: Otherwise,
}

impl Settings {
    pub(crate) fn roots_text(&self) -> String {
        self.roots.iter().map(Location::to_string).collect::<Vec<_>>().join(", ")
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map of settings")]
struct Written {
    #[serde(default, deserialize_with = "not_empty")]
    roots: Vec<String>,
    #[serde(default)]
    deny: Vec<String>,
    #[serde(default)]
    not_secret: Vec<String>,
    #[serde(default)]
    protect: Vec<String>,
    base: Option<String>,
    home: Option<String>,
    #[serde(default = "default_arguments", deserialize_with = "not_empty")]
    arguments: Vec<String>,
    #[serde(default)]
    otherwise: Otherwise,
}

impl TryFrom<Written> for Settings {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let home = written.home.map(|text| folder("home", &text, &Origins::default())).transpose()?;
        let mut origins = Origins { home, base: None };
        origins.base = written.base.map(|text| folder("base", &text, &origins)).transpose()?;
        Ok(Self {
            roots: written
                .roots
                .iter()
                .map(|text| folder("roots", text, &origins))
                .collect::<Result<_, _>>()?,
            deny: patterns("deny", &written.deny, &origins)?,
            not_secret: patterns("not_secret", &written.not_secret, &origins)?,
            protect: written
                .protect
                .iter()
                .map(|text| Protected::parse(text, &origins))
                .collect::<Result<_, _>>()?,
            origins,
            arguments: written.arguments,
            otherwise: written.otherwise,
        })
    }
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

fn default_arguments() -> Vec<String> {
    ["path", "paths", "source", "destination", "filePath"].map(String::from).into()
}

/// An empty list would switch a check off while looking as if it were set.
fn not_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let list = Vec::<String>::deserialize(deserializer)?;
    if list.is_empty() {
        return Err(D::Error::custom("the list is empty; add an entry or leave the setting out"));
    }
    Ok(list)
}
