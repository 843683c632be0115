//! Finds where a quotation ends, and refuses one that databases would end in different places.

use crate::dialect::Dialect::{self, MsSql, MySql, Sqlite};

pub(crate) const UNCLOSED: &str = "has an unclosed quote or comment";

/// Returns the length of the quotation that `rest` starts with, and its text for the parser.
///
/// A doubled quote needs no care: it ends one quotation and starts the next.
pub(crate) fn quotation(
    before: &str,
    quote: char,
    rest: &str,
    dialect: Dialect,
) -> Result<(usize, String), &'static str> {
    if before.ends_with(['q', 'Q']) || before.ends_with("u&") || before.ends_with("U&") {
        return Err("has `q` or `U&` quoting; use plain quotes");
    }
    let length = closed_by(quote, rest)?;
    let (quoted, after) = rest.split_at(length);
    // Elsewhere, a server setting or a prefix decides whether a backslash escapes the quote.
    let never_escapes = matches!(dialect, Sqlite | MsSql) && !before.ends_with(['x', 'X', quote]);
    if !ends_in_backslash(&quoted[..length - 1]) || never_escapes {
        return Ok((length, quoted.into()));
    }
    // If only one reading ever closes its quotes, then the database either shares it or runs nothing.
    let without_backslash = &quoted[..length - 2];
    if dialect != MySql && !after.contains(quote) {
        return Ok((length, format!("{without_backslash} {quote}")));
    }
    if quote == '\'' && stays_open_without_escapes(after) {
        let end = after.find(quote).ok_or(UNCLOSED)? + 1;
        return Ok((length + end, format!("{without_backslash}''{}", &after[..end])));
    }
    Err("has a backslash before a quote; write a quote inside a string by doubling it")
}

/// Whether code that starts with `text` must end inside a string, with no statement complete before that.
fn stays_open_without_escapes(text: &str) -> bool {
    let text = text.trim_end().trim_end_matches(';');
    let may_hide_a_quote =
        [";", "#", "\"", "`", "[", "$", "\\'", "--", "/*"].iter().any(|start| text.contains(start));
    !may_hide_a_quote && text.matches('\'').count() % 2 == 1
}

fn ends_in_backslash(text: &str) -> bool {
    text.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1
}

/// Returns the length of PostgreSQL's `$tag$...$tag$` at the start of `rest`, and the same string in plain quotes.
pub(crate) fn dollar_quotation(rest: &str) -> Option<(usize, String)> {
    let name = rest[1..].find(|c: char| !c.is_ascii_alphabetic() && c != '_')?;
    let tag = rest.get(..name + 2).filter(|tag| tag.ends_with('$'))?;
    let (body, _) = rest[tag.len()..].split_once(tag)?;
    Some((body.len() + 2 * tag.len(), format!(" '{}' ", body.replace(['\'', '\\'], " "))))
}

/// The length up to and including `close`. `rest` starts with a one-byte opener.
pub(crate) fn closed_by(close: char, rest: &str) -> Result<usize, &'static str> {
    rest[1..].find(close).map(|inner| inner + 2).ok_or(UNCLOSED)
}
