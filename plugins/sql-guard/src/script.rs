//! Parses one SQL text, and judges each of its statements.

use sqlparser::ast::Statement;
use sqlparser::dialect::Dialect as Grammar;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::dialect::Dialect::{self, Generic, MsSql, MySql, Postgres, Sqlite};
use crate::{Settings, TOO_DEEP, credentials, introspection, text, tokens, tree};

/// Bounds the parser's stack, which build.rs sizes.
const MAX_RECURSION: usize = 50;

enum Failure {
    /// This grammar cannot read the text. Another may.
    Unparsed(String),
    Refused(String),
}

impl<T: Into<String>> From<T> for Failure {
    fn from(refusal: T) -> Self {
        Self::Refused(refusal.into())
    }
}

pub(crate) fn check(sql: &str, settings: &Settings) -> Result<(), String> {
    let code = text::read(sql, settings.dialect)?;
    let checked = match settings.dialect {
        Generic => check_in_any_dialect(&code, settings),
        dialect => check_in(dialect, &code.text, settings),
    };
    checked.map_err(|(Failure::Unparsed(refusal) | Failure::Refused(refusal))| refusal)
}

/// Square brackets hold code in some databases and a name in others, so both readings must pass if both parse.
fn check_in_any_dialect(code: &text::Code, settings: &Settings) -> Result<(), Failure> {
    let as_code = check_in_first(Generic, &[Postgres, MySql], &code.text, settings);
    let as_names = || check_in_first(MsSql, &[Sqlite], &code.text, settings);
    match as_code {
        Ok(()) if code.has_brackets => match as_names() {
            Err(Failure::Unparsed(_)) => Ok(()),
            judged => judged,
        },
        Err(Failure::Unparsed(_)) if !code.brackets_may_hold_calls => match as_names() {
            Err(Failure::Unparsed(_)) => as_code,
            judged => judged,
        },
        judged => judged,
    }
}

/// Judges the text in the first grammar that can read it.
fn check_in_first(first: Dialect, others: &[Dialect], sql: &str, settings: &Settings) -> Result<(), Failure> {
    let is_read = |checked: &Result<(), Failure>| !matches!(checked, Err(Failure::Unparsed(_)));
    let checked = check_in(first, sql, settings);
    if is_read(&checked) {
        return checked;
    }
    others.iter().map(|&dialect| check_in(dialect, sql, settings)).find(is_read).unwrap_or(checked)
}

fn check_in(dialect: Dialect, sql: &str, settings: &Settings) -> Result<(), Failure> {
    let grammar = dialect.grammar();
    let mut all = Tokenizer::new(grammar, sql)
        .tokenize_with_location()
        .map_err(|error| unparsed(&error.to_string()))?;
    all.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    tokens::check_size(&all)?;
    // Splitting here keeps any rule of the parser from swallowing the statement after its own.
    for statement in all.split(|token| token.token == Token::SemiColon).filter(|part| !part.is_empty()) {
        let query = introspection::as_query(statement, settings)?;
        let query = tokens::without_options(query.as_deref().unwrap_or(statement), settings.dialect);
        tree::check(&parse(query, grammar)?, settings)?;
        tokens::check_words(query, settings.dialect)?;
        credentials::check(statement, settings)?;
    }
    Ok(())
}

fn parse(tokens: &[TokenWithSpan], grammar: &dyn Grammar) -> Result<Statement, Failure> {
    let mut parser =
        Parser::new(grammar).with_recursion_limit(MAX_RECURSION).with_tokens_with_locations(tokens.to_vec());
    // `parse_statements` would stop at an `END` and ignore the rest.
    let whole = parser.parse_statement().and_then(|parsed| parser.expect_token(&Token::EOF).map(|_| parsed));
    whole.map_err(|error| match error {
        ParserError::RecursionLimitExceeded => TOO_DEEP.into(),
        other => unparsed(&other.to_string()),
    })
}

/// Keeps only the place. The parser's message can quote a value, and reasons are logged.
fn unparsed(error: &str) -> Failure {
    let place = error.rsplit_once(" at Line: ").and_then(|(_, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some(format!(" at line {}, column {}", line.parse::<u32>().ok()?, column.parse::<u32>().ok()?))
    });
    Failure::Unparsed(format!("cannot be parsed{}", place.unwrap_or_default()))
}
