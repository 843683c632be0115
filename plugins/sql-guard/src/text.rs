//! Refuses text in which the parser and the database could disagree on what is code, quoted or a comment.

use crate::dialect::Dialect::{self, Generic, MsSql, MySql, Postgres, Sqlite};
use crate::quoting::{UNCLOSED, closed_by, dollar_quotation, quotation};

pub(crate) const MAX_BYTES: usize = 64 * 1024;

/// SQL as the parser gets it. Comments are spaces, so the parser's own idea of a comment plays no part.
#[derive(Default)]
pub(crate) struct Code {
    pub(crate) text: String,
    pub(crate) has_brackets: bool,
    /// Whether reading square brackets as a name could hide code that does something.
    pub(crate) brackets_may_hold_calls: bool,
    /// Whether SQL Server would be inside a bracketed name here.
    in_brackets: bool,
    in_statement: bool,
}

pub(crate) fn read(sql: &str, dialect: Dialect) -> Result<Code, &'static str> {
    if sql.len() > MAX_BYTES {
        return Err("is longer than 64 KiB");
    }
    if sql.contains(|c: char| c.is_control() && !matches!(c, '\t' | '\n' | '\r')) {
        return Err("has a control character");
    }
    let mut code = Code::default();
    let mut rest = sql.trim_end();
    while let Some(first) = rest.chars().next() {
        let length = if let Some(length) = comment(rest, code.in_statement, dialect)? {
            code.text.extend(rest[..length].chars().map(|c| if c == '\n' { c } else { ' ' }));
            length
        } else {
            code.in_statement = first != ';' && (code.in_statement || !first.is_whitespace());
            code.push(first, rest, dialect)?
        };
        if dialect == Generic {
            code.follow_brackets(&rest[..length])?;
        }
        rest = &rest[length..];
    }
    Ok(code)
}

impl Code {
    /// Adds the piece that `rest` starts with, and returns its length in `rest`.
    fn push(&mut self, first: char, rest: &str, dialect: Dialect) -> Result<usize, &'static str> {
        let starts_token = !self.text.ends_with(|c: char| c == '$' || is_word(c));
        let rewritten = match first {
            '\'' | '"' => Some(quotation(&self.text, first, rest, dialect)?),
            '$' if dialect == Postgres && starts_token => dollar_quotation(rest),
            '%' => placeholder(rest).map(|length| (length, " 0 ".into())),
            '#' | '@' if dialect == Generic => {
                postgres_operator(rest).map(|name| (name.len(), format!(" {name}")))
            }
            _ => None,
        };
        if let Some((length, text)) = rewritten {
            self.text.push_str(&text);
            return Ok(length);
        }
        let length = piece(&self.text, first, rest, dialect)?;
        self.text.push_str(&rest[..length]);
        Ok(length)
    }

    /// A bracketed name must end between two pieces of code, or the two readings would differ after it.
    fn follow_brackets(&mut self, piece: &str) -> Result<(), &'static str> {
        match piece {
            "[" => (self.has_brackets, self.in_brackets) = (true, true),
            "]" => self.in_brackets = false,
            // SQL Server reads this as one bracket inside the name.
            "]]" => self.brackets_may_hold_calls = true,
            _ if !self.in_brackets => {}
            _ if piece.contains(']') || piece == ";" => return Err(foreign(Generic)),
            _ => self.brackets_may_hold_calls |= !is_plain_name(piece),
        }
        Ok(())
    }
}

/// The length of `%s` or `%(name)s`, which Python's drivers replace with a quoted value.
fn placeholder(rest: &str) -> Option<usize> {
    let after = match rest.strip_prefix("%(") {
        Some(named) => named.trim_start_matches(is_word).strip_prefix(")s")?,
        None => rest.strip_prefix("%s")?,
    };
    (!after.starts_with(|c: char| c == '.' || is_word(c))).then_some(rest.len() - after.len())
}

/// One of PostgreSQL's operators that no other database reads as anything harmful.
fn postgres_operator(rest: &str) -> Option<&'static str> {
    let operator = ["@>", "@?", "#>>", "#>"].into_iter().find(|operator| rest.starts_with(operator))?;
    // To MySQL, `#` starts a comment. On the last line, that can only cut the statement short.
    (operator.starts_with('@') || !rest.contains('\n')).then_some(operator)
}

/// The length of the comment that `rest` starts with, if it starts with one.
fn comment(rest: &str, in_statement: bool, dialect: Dialect) -> Result<Option<usize>, &'static str> {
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
        // MySQL reads `--x` as two minus signs, with which no statement can start.
        if in_statement && dialect.may_be(MySql) && body.starts_with(|c: char| !c.is_ascii_whitespace()) {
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

/// The length of the quoted name, number, word or symbol that `rest` starts with.
fn piece(before: &str, first: char, rest: &str, dialect: Dialect) -> Result<usize, &'static str> {
    match (first, dialect) {
        ('`', MySql | Sqlite) => closed_by('`', rest),
        ('[', Sqlite | MsSql) => match closed_by(']', rest)? {
            length if rest[length..].starts_with(']') => Err("has `]]` in a name"),
            length => Ok(length),
        },
        // This quotes in some databases only, so what it holds must be harmless as code too.
        ('`', Generic) => {
            let length = closed_by('`', rest)?;
            if is_plain_name(&rest[1..length - 1]) { Ok(length) } else { Err(foreign(dialect)) }
        }
        (']', Generic) if rest.starts_with("]]") => Ok(2),
        ('#' | '@', Postgres) => Ok(1),
        ('@', Generic) if before.ends_with(['<', '@']) => Ok(1),
        ('$' | '@' | ':', _) => variable(before, rest, dialect).map(|()| 1),
        ('`' | '#' | '\\' | '{' | '}', _) => Err(foreign(dialect)),
        ('0'..='9', _) => number(rest),
        _ if is_word(first) => Ok(span(rest, is_word)),
        _ if first.is_ascii() => Ok(1),
        _ => Err("has a non-ASCII space or symbol outside quotes"),
    }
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

fn is_plain_name(text: &str) -> bool {
    text.chars().all(|c| is_word(c) || matches!(c, ' ' | ',' | '-' | '%')) && !text.contains("--")
}

fn span(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|c: char| !belongs(c)).unwrap_or(text.len())
}

fn is_word(c: char) -> bool {
    c.is_ascii_digit() || c.is_alphabetic() || c == '_'
}
