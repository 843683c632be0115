//! Checks on tokens: the bounds that protect the parser, and keywords that it can mistake for names.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::TOO_DEEP;
use crate::dialect::Dialect;
use crate::names::is_listed;

const MAX_PARENTHESES: usize = 20;
/// A chain such as `1+1+1` is parsed in a loop, but its tree is walked and dropped by recursion.
const MAX_OPERATORS: usize = 2000;

/// SQL Server needs no semicolon, so in `SELECT 1 DELETE FROM t` what looks like an alias is a statement.
pub(crate) const STATEMENT_WORDS: &str = "alter backup begin checkpoint commit create dbcc deallocate declare delete deny \
    drop exec execute goto grant insert kill merge raiserror readtext reconfigure restore revert revoke rollback \
    save set setuser shutdown truncate update updatetext use waitfor while writetext";

/// No statement is complete after one of these words, so no other can start there.
const UNFINISHED_WORDS: &str = "select distinct as by where and or not from join on when then character";

pub(crate) fn check_size(tokens: &[TokenWithSpan]) -> Result<(), &'static str> {
    let (mut depth, mut operators) = (0_usize, 0);
    for token in tokens {
        match &token.token {
            Token::Comma | Token::Period | Token::Number(..) | Token::SingleQuotedString(_) => {}
            Token::Word(word) if word.keyword == Keyword::NoKeyword => {}
            Token::RParen => depth = depth.saturating_sub(1),
            other => {
                depth += usize::from(*other == Token::LParen);
                operators += 1;
            }
        }
        if depth > MAX_PARENTHESES {
            return Err(TOO_DEEP);
        }
    }
    if operators > MAX_OPERATORS { Err("has too many keywords and operators") } else { Ok(()) }
}

/// Cuts off SQL Server's closing `OPTION (...)`, which the parser cannot read, if it only steers the planner.
pub(crate) fn without_options(statement: &[TokenWithSpan], dialect: Dialect) -> &[TokenWithSpan] {
    const HINTS: &str = "maxrecursion maxdop recompile fast force order optimize for unknown hash loop join";
    let is_hint = |token: &TokenWithSpan| {
        matches!(token.token, Token::Number(..) | Token::Comma) || is_listed(HINTS, &bare_word(&token.token))
    };
    let Some(start) = statement.iter().rposition(|token| bare_word(&token.token) == "option") else {
        return statement;
    };
    match &statement[start + 1..] {
        [open, hints @ .., close]
            if dialect.may_be(Dialect::MsSql)
                && (&open.token, &close.token) == (&Token::LParen, &Token::RParen)
                && hints.iter().all(is_hint) =>
        {
            &statement[..start]
        }
        _ => statement,
    }
}

pub(crate) fn check_words(statement: &[TokenWithSpan], dialect: Dialect) -> Result<(), String> {
    for (index, token) in statement.iter().enumerate() {
        let previous = statement[..index].last().map_or(&Token::EOF, |token| &token.token);
        if token.token == Token::Assignment {
            return Err("assigns with `:=`".into());
        }
        let next = statement.get(index + 1).map_or(&Token::EOF, |token| &token.token);
        if *previous == Token::Period {
            continue;
        }
        match bare_word(&token.token).as_str() {
            "into" => return Err("writes with INTO".into()),
            "table" => return Err("has the keyword TABLE; write `SELECT * FROM name`".into()),
            word if dialect.may_be(Dialect::MsSql) && may_start_statement(previous, word, next) => {
                return Err(format!(
                    "has `{word}`, which can start another statement; quote it if it is a name"
                ));
            }
            _ => {}
        }
    }
    Ok(())
}

fn may_start_statement(previous: &Token, word: &str, next: &Token) -> bool {
    if word.is_empty() || !is_listed(STATEMENT_WORDS, word) {
        return false;
    }
    // These can also stand in parentheses, inside another statement.
    let can_be_nested = is_listed("insert update delete merge exec execute", word);
    let is_unfinished = matches!(previous, Token::Comma | Token::Eq | Token::LParen | Token::LBracket)
        || is_listed(UNFINISHED_WORDS, &bare_word(previous));
    let is_index_hint = word == "use" && is_listed("index key", &bare_word(next));
    !is_index_hint
        && (!is_unfinished || can_be_nested && *previous == Token::LParen && *next != Token::RParen)
}

/// An unquoted word in lower case. Any other token gives the empty string.
pub(crate) fn bare_word(token: &Token) -> String {
    match token {
        Token::Word(word) if word.quote_style.is_none() => word.value.to_ascii_lowercase(),
        _ => String::new(),
    }
}
