//! Refuses text in which the parser and the database could disagree on what is code, quoted or a comment.

use crate::dialect::Dialect::{self, Generic, MsSql, MySql, Postgres, Sqlite};

const MAX_BYTES: usize = 64 * 1024;
const UNCLOSED: &str = "has an unclosed quote or comment";

/// Comments become spaces, so the parser's own idea of a comment plays no part.
pub(crate) fn without_comments(sql: &str, dialect: Dialect) -> Result<String, &'static str> {
    if sql.len() > MAX_BYTES {
        return Err("is longer than 64 KiB");
    }
    if sql.contains(|c: char| c.is_control() && !matches!(c, '\t' | '\n' | '\r')) {
        return Err("has a control character");
    }
    let mut code = String::with_capacity(sql.len());
    let mut rest = sql;
    while let Some(first) = rest.chars().next() {
        let length = if let Some(length) = comment(rest, dialect)? {
            code.extend(rest[..length].chars().map(|c| if c == '\n' { c } else { ' ' }));
            length
        } else {
            let length = piece(&code, first, rest, dialect)?;
            code.push_str(&rest[..length]);
            length
        };
        rest = &rest[length..];
    }
    Ok(code)
}

/// The length of the comment that `rest` starts with, if it starts with one.
fn comment(rest: &str, dialect: Dialect) -> Result<Option<usize>, &'static str> {
    if let Some(body) = rest.strip_prefix("/*") {
        let end = body.find("*/").ok_or(UNCLOSED)?;
        if body.starts_with(['!', '+']) || body.starts_with("M!") || body.starts_with("T!") {
            return Err("has a comment that the database may execute");
        }
        if body[..=end].contains("/*") {
            return Err("has a nested comment");
        }
        return Ok(Some(end + "/**/".len()));
    }
    if let Some(body) = rest.strip_prefix("--") {
        if dialect.may_be(MySql) && body.starts_with(|c: char| !c.is_ascii_whitespace()) {
            return Err("needs a space after `--`");
        }
    } else if !(dialect == MySql && rest.starts_with('#')) {
        return Ok(None);
    }
    let line = rest.split_once('\n').map_or(rest, |(line, _)| line);
    if line.trim_end_matches('\r').contains('\r') {
        return Err("has a carriage return inside a comment");
    }
    Ok(Some(line.len()))
}

/// The length of the quotation, number, word or symbol that `rest` starts with.
fn piece(before: &str, first: char, rest: &str, dialect: Dialect) -> Result<usize, &'static str> {
    match (first, dialect) {
        ('\'' | '"', _) => quotation(before, first, rest, dialect),
        ('`', MySql | Sqlite) => closed_by('`', rest),
        ('[', Sqlite | MsSql) => match closed_by(']', rest)? {
            length if rest[length..].starts_with(']') => Err("has `]]` in a name"),
            length => Ok(length),
        },
        // These quote in some databases only, so what they hold must be harmless as code too.
        ('`' | '[', Generic) => {
            let length = closed_by(if first == '[' { ']' } else { first }, rest)?;
            let is_plain = |c: char| is_word(c) || (first == '[' && matches!(c, ',' | ' '));
            if rest[1..length - 1].chars().all(is_plain) { Ok(length) } else { Err(foreign(dialect)) }
        }
        ('#' | '@', Postgres) => Ok(1),
        ('$' | '@' | ':', _) => variable(before, rest, dialect).map(|()| 1),
        ('`' | '#' | '\\' | '{' | '}', _) => Err(foreign(dialect)),
        ('0'..='9', _) => number(rest),
        _ if is_word(first) => Ok(span(rest, is_word)),
        _ if first.is_ascii() => Ok(1),
        _ => Err("has a non-ASCII space or symbol outside quotes"),
    }
}

/// A doubled quote needs no care: it ends one quotation and starts the next.
fn quotation(before: &str, quote: char, rest: &str, dialect: Dialect) -> Result<usize, &'static str> {
    if before.ends_with(['q', 'Q']) || before.ends_with("u&") || before.ends_with("U&") {
        return Err("has `q` or `U&` quoting; use plain quotes");
    }
    let length = closed_by(quote, rest)?;
    let backslashes = rest[..length - 1].bytes().rev().take_while(|&byte| byte == b'\\').count();
    // Elsewhere, a server setting or a prefix decides whether a backslash escapes the quote.
    let never_escapes = matches!(dialect, Sqlite | MsSql) && !before.ends_with(['x', 'X', quote]);
    if backslashes % 2 == 1 && !never_escapes {
        return Err("has a backslash before a quote; write a quote inside a string by doubling it");
    }
    Ok(length)
}

fn variable(before: &str, rest: &str, dialect: Dialect) -> Result<(), &'static str> {
    let (sigil, name) = rest.split_at(1);
    let digits = span(name, |c| c.is_ascii_digit());
    if sigil == "$" && (digits == 0 || name[digits..].starts_with(|c: char| c == '$' || is_word(c))) {
        return Err("has `$` outside a parameter such as `$1`; use plain quotes");
    }
    if sigil == "@" && !name.starts_with(|c: char| c == '@' || is_word(c)) {
        return Err(foreign(dialect));
    }
    // SQLite reads `:name(...)` as one parameter, whatever quotes it holds.
    let is_cast = sigil == ":" && before.ends_with(':');
    if dialect.may_be(Sqlite) && !is_cast && name.starts_with(is_word) {
        let after = name.trim_start_matches(|c: char| c == ':' || is_word(c));
        if after.starts_with('(') {
            return Err("has a parenthesis right after a parameter");
        }
    }
    Ok(())
}

/// `1.0FROM` is two tokens to MySQL and one to the parser.
fn number(rest: &str) -> Result<usize, &'static str> {
    let is_part = |c: char| c == '.' || is_word(c);
    let mut length = span(rest, is_part);
    let is_hex =
        |text: &str| text.strip_prefix("0x").is_some_and(|n| n.bytes().all(|b| b.is_ascii_hexdigit()));
    if is_hex(&rest[..length]) {
        return Ok(length);
    }
    if rest[..length].ends_with(['e', 'E']) && rest[length..].starts_with(['+', '-']) {
        length += 1 + span(&rest[length + 1..], is_part);
    }
    rest[..length].parse::<f64>().map(|_| length).map_err(|_| "needs a space after a number")
}

fn foreign(dialect: Dialect) -> &'static str {
    match dialect {
        Generic => "has a symbol that databases read differently, and the policy sets no `dialect`",
        _ => "has a symbol that is not allowed outside quotes",
    }
}

/// The length up to and including `close`. `rest` starts with a one-byte opener.
fn closed_by(close: char, rest: &str) -> Result<usize, &'static str> {
    rest[1..].find(close).map(|inner| inner + 2).ok_or(UNCLOSED)
}

fn span(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|c: char| !belongs(c)).unwrap_or(text.len())
}

fn is_word(c: char) -> bool {
    c.is_ascii_digit() || c.is_alphabetic() || c == '_'
}
