//! Reads the statements that show a schema, most of which the parser does not know or reads only in part.
//!
//! Each becomes a query that reads the same table and evaluates the same condition, and is then judged as one.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::Settings;
use crate::dialect::Dialect::{self, MsSql, MySql, Sqlite};
use crate::names::is_listed;
use crate::tokens::{STATEMENT_WORDS, bare_word};

/// These describe the table in their argument.
pub(crate) const TABLE_PRAGMAS: &str = "table_info table_xinfo table_list index_list foreign_key_list \
    foreign_key_check integrity_check quick_check storage_info";
pub(crate) const INDEX_PRAGMAS: &str = "index_info index_xinfo";
/// These only report, as long as they are given no value.
pub(crate) const VALUE_PRAGMAS: &str = "application_id auto_vacuum automatic_index busy_timeout cache_size \
    cache_spill collation_list compile_options data_version database_list database_size defer_foreign_keys \
    encoding foreign_keys freelist_count function_list journal_mode journal_size_limit locking_mode \
    max_page_count mmap_size module_list page_count page_size pragma_list query_only read_uncommitted \
    recursive_triggers schema_version secure_delete show_tables synchronous temp_store threads trusted_schema \
    user_version version wal_autocheckpoint";

const TABLE_PROCEDURES: &str = "sp_help sp_columns sp_helpindex sp_helpconstraint sp_helptext sp_helptrigger \
    sp_pkeys sp_fkeys sp_statistics sp_spaceused sp_depends";
const LIST_PROCEDURES: &str = "sp_tables sp_databases sp_helpdb sp_stored_procedures";

const SHOW_MODIFIERS: &str = "full extended global session local terse storage open materialized";
const SHOWN_OF_A_TABLE: &str = "columns fields index indexes keys constraints";
const SHOWN_AS_A_LIST: &str = "tables databases schemas catalogs views triggers events functions procedures \
    sequences variables status engines collation charset plugins processlist warnings errors";
const SHOWN_IN_SEVERAL_WORDS: [&str; 8] = [
    "table status",
    "procedure status",
    "function status",
    "character set",
    "time zone",
    "transaction isolation level",
    "engine innodb status",
    "all tables",
];

type Tokens<'a> = &'a [TokenWithSpan];

/// What a statement shows, and the tokens of its `WHERE` clause.
struct Shown<'a> {
    /// `None` if it is not about one table.
    table: Option<Vec<TokenWithSpan>>,
    condition: Tokens<'a>,
}

/// Returns `None` for any other kind of statement.
pub(crate) fn as_query(statement: Tokens, settings: &Settings) -> Result<Option<Vec<TokenWithSpan>>, String> {
    let Some((first, rest)) = statement.split_first() else { return Ok(None) };
    let (verb, dialect) = (bare_word(&first.token), settings.dialect);
    let shown = match verb.as_str() {
        "table" => return Ok(Some(query(Some(rest), &[]))),
        "show" if dialect != MsSql => {
            show(rest, dialect).ok_or("has a SHOW of more than a schema or a setting")?
        }
        "pragma" if dialect.may_be(Sqlite) => match pragma(rest) {
            Some((name, None)) if is_listed(VALUE_PRAGMAS, &name) => return Ok(Some(query(None, &[]))),
            Some((name, Some(_))) if is_listed(INDEX_PRAGMAS, &name) => return Ok(Some(query(None, &[]))),
            Some((name, table)) if is_listed(TABLE_PRAGMAS, &name) => Shown { table, condition: &[] },
            _ => return Err("has a PRAGMA that is not read-only".into()),
        },
        _ if !dialect.may_be(MsSql) => return Ok(None),
        _ => match procedure(if is_listed("exec execute", &verb) { rest } else { statement }) {
            Some(shown) => shown,
            None => return Ok(None),
        },
    };
    if shown.table.is_none() && settings.tables.is_some() {
        return Err(format!("uses {}, which is not kept to the allowed tables", verb.to_uppercase()));
    }
    Ok(Some(query(shown.table.as_deref(), shown.condition)))
}

fn query(table: Option<Tokens>, condition: Tokens) -> Vec<TokenWithSpan> {
    let start = match table {
        Some(_) => vec![Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")],
        None => vec![Token::make_keyword("SELECT"), Token::Number("1".into(), false)],
    };
    let rest = table.unwrap_or_default().iter().chain(condition).cloned();
    start.into_iter().map(TokenWithSpan::wrap).chain(rest).collect()
}

/// Reads `[schema.]name`, with or without `(argument)` or `= argument`.
fn pragma(tokens: Tokens) -> Option<(String, Option<Vec<TokenWithSpan>>)> {
    let (name, rest) = name(tokens)?;
    let (last, schema) = name.split_last()?;
    let argument = match rest {
        [] => return Some((bare_word(&last.token), None)),
        [equals, argument @ ..] if equals.token == Token::Eq => argument,
        _ => between(Token::LParen, rest, Token::RParen)?,
    };
    let [argument] = between(Token::LBracket, argument, Token::RBracket).unwrap_or(argument) else {
        return None;
    };
    Some((bare_word(&last.token), Some([schema, &[quoted_name(text_of(&argument.token)?)]].concat())))
}

/// Reads a call of one of SQL Server's describing procedures, with one name at most.
fn procedure(tokens: Tokens) -> Option<Shown> {
    let (name, rest) = name(tokens)?;
    let procedure = match name {
        [procedure] => bare_word(&procedure.token),
        [schema, _, procedure] if bare_word(&schema.token) == "sys" => bare_word(&procedure.token),
        _ => return None,
    };
    let argument = match rest {
        [] => None,
        [argument] => Some(text_of(&argument.token)?),
        [parameter, equals, argument]
            if bare_word(&parameter.token).starts_with('@') && equals.token == Token::Eq =>
        {
            Some(text_of(&argument.token)?)
        }
        _ => return None,
    };
    // SQL Server needs no semicolon, so such a word would be the next statement.
    if rest.iter().any(|token| is_listed(STATEMENT_WORDS, &bare_word(&token.token))) {
        return None;
    }
    let dotted = |text: &str| {
        let parts: Vec<_> =
            text.split('.').map(|part| vec![quoted_name(part.trim_matches(['[', ']']))]).collect();
        parts.join(&TokenWithSpan::wrap(Token::Period))
    };
    if is_listed(TABLE_PROCEDURES, &procedure) {
        return Some(Shown { table: argument.map(dotted), condition: &[] });
    }
    is_listed(LIST_PROCEDURES, &procedure).then_some(Shown { table: None, condition: &[] })
}

fn show(tokens: Tokens, dialect: Dialect) -> Option<Shown> {
    let modifiers =
        tokens.iter().take_while(|token| is_listed(SHOW_MODIFIERS, &bare_word(&token.token))).count();
    let tokens = &tokens[modifiers..];
    if let Some(rest) = after(tokens, "create") {
        let of_table = after(rest, "table view");
        // To SQL Server, `CREATE DATABASE a` would be a whole statement of its own.
        let others = if dialect == MySql {
            "function procedure trigger event database schema"
        } else {
            "function procedure trigger event"
        };
        let (name, rest) = name(of_table.or(after(rest, others))?)?;
        return rest.is_empty().then(|| Shown { table: of_table.map(|_| name.to_vec()), condition: &[] });
    }
    if let Some(rest) = after(tokens, SHOWN_OF_A_TABLE) {
        let (table, rest) = name(after(rest, "from in")?)?;
        let (schema, condition) = filters(rest)?;
        let parts: Vec<_> = schema.into_iter().chain([table]).collect();
        return Some(Shown { table: Some(parts.join(&TokenWithSpan::wrap(Token::Period))), condition });
    }
    let phrase = |phrase: &&str| phrase.split(' ').try_fold(tokens, after);
    if let Some(rest) = SHOWN_IN_SEVERAL_WORDS.iter().find_map(phrase).or(after(tokens, SHOWN_AS_A_LIST)) {
        return Some(Shown { table: None, condition: filters(rest)?.1 });
    }
    let (setting, rest) = name(tokens)?;
    (rest.is_empty() && after(setting, STATEMENT_WORDS).is_none())
        .then_some(Shown { table: None, condition: &[] })
}

/// Reads `[FROM schema] [LIKE 'pattern' | WHERE ...]`, and returns the schema and the `WHERE` clause.
fn filters(tokens: Tokens) -> Option<(Option<Tokens>, Tokens)> {
    let (schema, rest) = match after(tokens, "from in") {
        Some(rest) => name(rest).map(|(schema, rest)| (Some(schema), rest))?,
        None => (None, tokens),
    };
    match after(rest, "like ilike") {
        Some([pattern]) => text_of(&pattern.token).map(|_| (schema, &rest[..0])),
        _ => (rest.is_empty() || after(rest, "where").is_some()).then_some((schema, rest)),
    }
}

/// The tokens after the first, if that is one of `keywords`.
fn after<'a>(tokens: Tokens<'a>, keywords: &str) -> Option<Tokens<'a>> {
    let (first, rest) = tokens.split_first()?;
    is_listed(keywords, &bare_word(&first.token)).then_some(rest)
}

fn between(open: Token, tokens: Tokens, close: Token) -> Option<Tokens> {
    let [first, inner @ .., last] = tokens else { return None };
    (first.token == open && last.token == close).then_some(inner)
}

/// Splits off a name, with its dots.
fn name(tokens: Tokens) -> Option<(Tokens, Tokens)> {
    let is =
        |index: usize, test: fn(&Token) -> bool| tokens.get(index).is_some_and(|token| test(&token.token));
    let is_word = |token: &Token| matches!(token, Token::Word(_));
    let mut length = is(0, is_word).then_some(1)?;
    while is(length, |token| *token == Token::Period) && is(length + 1, is_word) {
        length += 2;
    }
    Some(tokens.split_at(length))
}

fn text_of(token: &Token) -> Option<&str> {
    match token {
        Token::Word(word) => Some(&word.value),
        Token::SingleQuotedString(text)
        | Token::DoubleQuotedString(text)
        | Token::NationalStringLiteral(text) => Some(text),
        _ => None,
    }
}

/// Both SQLite and SQL Server ignore the case of a name, even in quotes.
fn quoted_name(text: &str) -> TokenWithSpan {
    TokenWithSpan::wrap(Token::make_word(&text.to_ascii_lowercase(), Some('"')))
}
