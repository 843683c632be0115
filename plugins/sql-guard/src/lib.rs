//! Keeps a call's SQL to read-only statements on allowed tables.
//!
//! The parser is not the database's own. So `text` and `tokens` first refuse what the two could read
//! differently, and only then does `tree` judge what the parser saw. Each refusal completes a sentence that
//! starts with the argument's name.

mod dialect;
mod functions;
mod names;
mod settings;
mod text;
mod tokens;
mod tree;

use callgate_sdk::{Call, Description, Verdict};
use sqlparser::ast::Statement;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use dialect::Dialect;
pub use settings::Settings;

/// Bounds the parser's stack, which build.rs sizes.
const MAX_RECURSION: usize = 50;
const TOO_DEEP: &str = "is nested too deeply";

callgate_sdk::plugin!(evaluate, describe = describe);

/// Judges every statement in the call's SQL argument.
pub fn evaluate(call: &Call, settings: &Settings) -> Verdict {
    match check_call(call, settings) {
        Ok(()) => Verdict::allow(),
        Err(reason) => settings.otherwise.verdict(reason),
    }
}

fn describe() -> Description {
    Description::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")).about(env!("CARGO_PKG_DESCRIPTION"))
}

fn check_call(call: &Call, settings: &Settings) -> Result<(), String> {
    for name in &settings.arguments {
        let scripts = call.strings(name)?;
        for (index, sql) in scripts.iter().enumerate() {
            check_sql(sql, settings).map_err(|refusal| match scripts.len() {
                1 => format!("`{name}` {refusal}"),
                _ => format!("`{name}[{index}]` {refusal}"),
            })?;
        }
    }
    Ok(())
}

fn check_sql(sql: &str, settings: &Settings) -> Result<(), String> {
    let dialect = settings.dialect;
    let sql = text::without_comments(sql, dialect)?;
    let mut all = Tokenizer::new(dialect.grammar(), &sql)
        .tokenize_with_location()
        .map_err(|error| unparsed(&error.to_string()))?;
    all.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    tokens::check_size(&all)?;
    // Splitting here keeps any rule of the parser from swallowing the statement after its own.
    for statement in all.split(|token| token.token == Token::SemiColon).filter(|part| !part.is_empty()) {
        tree::check(&parse(statement, dialect)?, settings)?;
        tokens::check_words(statement, dialect)?;
    }
    Ok(())
}

fn parse(tokens: &[TokenWithSpan], dialect: Dialect) -> Result<Statement, String> {
    let mut parser = Parser::new(dialect.grammar())
        .with_recursion_limit(MAX_RECURSION)
        .with_tokens_with_locations(tokens.to_vec());
    // `parse_statements` would stop at an `END` and ignore the rest.
    let whole = parser.parse_statement().and_then(|parsed| parser.expect_token(&Token::EOF).map(|_| parsed));
    whole.map_err(|error| match error {
        ParserError::RecursionLimitExceeded => TOO_DEEP.to_owned(),
        other => unparsed(&other.to_string()),
    })
}

/// Keeps only the place. The parser's message can quote a value, and reasons are logged.
fn unparsed(error: &str) -> String {
    let place = error.rsplit_once(" at Line: ").and_then(|(_, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some(format!(" at line {}, column {}", line.parse::<u32>().ok()?, column.parse::<u32>().ok()?))
    });
    format!("cannot be parsed{}", place.unwrap_or_default())
}

#[cfg(test)]
mod tests;
