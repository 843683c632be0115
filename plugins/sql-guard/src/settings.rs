//! The settings, checked once so that a mistake refuses the policy instead of weakening it.

use callgate_sdk::Otherwise;
use serde::{Deserialize, Deserializer};
use sqlparser::ast::Ident;

use crate::dialect::Dialect;
use crate::functions;
use crate::names::Pattern;

/// The guard's settings, as docs/guards/sql-guard.md describes them.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct Settings {
    /// `None` when the guard finds the SQL itself.
    pub(crate) argument: Option<String>,
    pub(crate) dialect: Dialect,
    /// `None` when every table may be read.
    pub(crate) tables: Option<Vec<Pattern>>,
    pub(crate) functions: Vec<Pattern>,
    pub(crate) otherwise: Otherwise,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a map of settings")]
struct Written {
    #[serde(deserialize_with = "not_null")]
    argument: Option<String>,
    dialect: Dialect,
    #[serde(deserialize_with = "not_null")]
    tables: Option<Vec<String>>,
    functions: Vec<String>,
    otherwise: Otherwise,
}

impl TryFrom<Written> for Settings {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let Written { argument, dialect, tables, functions: added, otherwise } = written;
        if tables.as_ref().is_some_and(Vec::is_empty) {
            return Err("`tables` must not be empty; leave it out to allow every table".into());
        }
        if argument.as_ref().is_some_and(String::is_empty) {
            return Err("`argument` must not be empty".into());
        }
        Ok(Self {
            argument,
            dialect,
            tables: tables.map(|texts| patterns("tables", texts, |name| dialect.fold(name))).transpose()?,
            functions: patterns("functions", added, functions::fold)?,
            otherwise,
        })
    }
}

fn patterns(
    setting: &str,
    texts: Vec<String>,
    fold: impl Fn(&Ident) -> String,
) -> Result<Vec<Pattern>, String> {
    let parse = |text| Pattern::parse(text, &fold).map_err(|cause| format!("`{setting}`: {cause}"));
    texts.into_iter().map(parse).collect()
}

/// A key left blank in YAML is null, which must not mean "no restriction".
fn not_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}
