//! Recognises the plainly catastrophic in SQL that is already refused, so that an approver is warned of it.
//!
//! It works on tokens, since the parser does not read every such statement.

use sqlparser::tokenizer::{Token, Tokenizer};

use crate::dialect::Dialect;
use crate::names::{is_listed, shown};
use crate::text;
use crate::tokens::bare_word;

const RUNS_PROGRAMS: &str =
    "xp_cmdshell sp_oacreate sp_execute_external_script sys_exec sys_eval load_extension";
const WRITES_FILES: &str = "outfile dumpfile lo_export writefile pg_file_write";

/// Says what the SQL would destroy or run, in words that follow "it would".
pub(crate) fn of(sql: &str, dialect: Dialect) -> Option<String> {
    if sql.len() > text::MAX_BYTES {
        return None;
    }
    // The code in a comment that the database executes, or in a `DO $$ ... $$` block, counts too.
    let code = text::read(sql, dialect).ok().filter(|_| !sql.contains("$$"));
    let code = code.map_or_else(|| sql.replace("$$", ";").replace("/*!", ";"), |code| code.text);
    let mut tokens = Tokenizer::new(dialect.grammar(), &code).tokenize().ok()?;
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    tokens.split(|token| *token == Token::SemiColon).find_map(of_statement)
}

fn of_statement(tokens: &[Token]) -> Option<String> {
    let words: Vec<String> = tokens.iter().map(bare_word).collect();
    let word = |index: usize| words.get(index).map_or("", String::as_str);
    // What is only explained does not run.
    if word(0) == "explain" && !words.iter().any(|word| is_listed("analyze analyse", word)) {
        return None;
    }
    let is_filtered = filtered(tokens, &words);
    (0..words.len()).find_map(|at| {
        let target = |skip: usize| name_at(tokens.get(at + skip..).unwrap_or_default());
        let has_every_row = !is_filtered[at];
        let starts_statement =
            at == 0 || tokens[at - 1] == Token::LParen || is_listed("begin analyze", word(at - 1));
        match (word(at), word(at + 1)) {
            ("drop", kind @ ("table" | "database" | "schema" | "column")) => {
                Some(format!("drop the {kind} `{}`", target(2)))
            }
            ("drop", "owned") => Some("drop all that a role owns".into()),
            ("truncate", next)
                if next == "table" || starts_statement && tokens.get(at + 1) != Some(&Token::LParen) =>
            {
                Some(format!("delete every row of `{}`", target(1)))
            }
            ("delete", next) if has_every_row && (next == "from" || at == 0) => {
                Some(format!("delete every row of `{}`", target(1)))
            }
            ("update", _) if has_every_row && starts_statement => {
                Some(format!("change every row of `{}`", target(1)))
            }
            ("to" | "from", "program") if word(0) == "copy" => {
                Some("run a program on the database's host".into())
            }
            (name, _) if is_listed(RUNS_PROGRAMS, name) => {
                Some(format!("run code on the database's host with `{name}`"))
            }
            (name, _) if is_listed(WRITES_FILES, name) => {
                Some(format!("write a file on the database's host with `{name}`"))
            }
            ("shutdown", _) if at == 0 => Some("stop the database".into()),
            _ => None,
        }
    })
}

/// For each token, whether a real `WHERE` follows it within the same parentheses.
fn filtered(tokens: &[Token], words: &[String]) -> Vec<bool> {
    let (mut outer, mut seen, mut filtered) = (Vec::new(), false, vec![false; tokens.len()]);
    for at in (0..tokens.len()).rev() {
        match tokens[at] {
            Token::RParen => outer.push(std::mem::take(&mut seen)),
            Token::LParen => seen = outer.pop().unwrap_or_default(),
            _ => seen |= words[at] == "where" && !is_always_true(&tokens[at + 1..]),
        }
        filtered[at] = seen;
    }
    filtered
}

fn is_always_true(condition: &[Token]) -> bool {
    match condition {
        [only] => bare_word(only) == "true" || matches!(only, Token::Number(number, _) if number != "0"),
        [left, Token::Eq, right] => left == right,
        _ => false,
    }
}

/// The dotted name that `tokens` start with, after any keywords that may come first.
fn name_at(tokens: &[Token]) -> String {
    let mut parts = Vec::new();
    let is_filler = |token: &&Token| {
        **token == Token::LBracket || is_listed("table from only if exists", &bare_word(token))
    };
    let mut rest = tokens.iter().skip_while(is_filler);
    while let Some(Token::Word(word)) = rest.next() {
        parts.push(word.value.clone());
        if rest.next() != Some(&Token::Period) {
            break;
        }
    }
    shown(&parts)
}
