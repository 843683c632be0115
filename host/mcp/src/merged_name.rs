//! The one spelling of `ALIAS__NAME`, which names a server's tool, prompt or task among several servers'.

/// Stands between a server's alias and the server's own name for something.
pub const SEPARATOR: &str = "__";

/// Puts the alias in front of a name. A server with no alias keeps its own names.
pub fn join<'a>(alias: impl Into<Option<&'a str>>, name: &str) -> String {
    alias.into().map_or_else(|| name.into(), |alias| [alias, SEPARATOR, name].concat())
}

/// Splits a merged name into the alias and the server's own name. No alias contains the separator.
pub fn split(merged: &str) -> Option<(&str, &str)> {
    merged.split_once(SEPARATOR)
}
