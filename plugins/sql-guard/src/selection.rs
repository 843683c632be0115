//! Picks the arguments that hold SQL. A `query` may as well be a search, or in another query language.

use arguments::{Argument, Arguments, Evidence, SQL, words};
use callgate_sdk::Call;

use crate::Settings;
use crate::names::is_listed;

const DATABASES: &str =
    "sql postgres mariadb duckdb snowflake bigquery clickhouse redshift databricks trino athena";
const SEARCH_WORDS: &str = "search find lookup grep docs documentation ask recall retrieve resolve research";
const RUN_WORDS: &str = "query queries execute exec run statement transaction batch";
/// A tool whose whole name is made of these words and `RUN_WORDS` names no other language or service.
const PLAIN_WORDS: &str = "read write raw db database only readonly";
const QUERY_KEYS: &str = "query queries statement statements stmt stmts q text raw value";
/// These hold data that is bound to a statement, and never run.
const VALUE_KEYS: &str = "params parameters values bindings binds";

const OBJECTS: &str = "table database schema view index function procedure trigger role user login extension \
    sequence type policy rule server system materialized temp temporary unique virtual or owned event";
/// Words that start a statement, each with the words that may come next. An empty list stands for any.
const OPENINGS: [(&str, &str); 8] = [
    ("select truncate grant revoke pragma attach vacuum copy exec execute call explain declare dbcc", ""),
    ("create alter drop rename lock", OBJECTS),
    ("insert replace merge upsert", "into or ignore"),
    ("delete", "from"),
    ("load", "data xml"),
    ("set", "role global session password persist"),
    ("show", "grants create"),
    ("do", "begin declare language"),
];

/// Words that start a statement, but are too common in prose to count on any but a plainly named tool.
const COMMON_VERBS: &str = "alter analyze backup begin cluster comment commit create delete do drop flush insert \
    install kill load lock prepare refresh reindex reset restore set show shutdown table update use values with";

/// Returns each SQL text after its place in the arguments.
pub(crate) fn scripts(call: &Call, settings: &Settings) -> Result<Vec<(String, String)>, String> {
    if let Some(name) = &settings.argument {
        let texts = call.strings(name)?;
        let is_list = texts.len() > 1;
        let place = |index| if is_list { format!("{name}[{index}]") } else { name.clone() };
        return Ok(texts.into_iter().enumerate().map(|(index, sql)| (place(index), sql)).collect());
    }
    // A server may turn a value of another type into text that the guard has not seen.
    call.strings("sql")?;
    let arguments = Arguments::of(call)?;
    let tool = Tool::of(call, &arguments);
    let found = arguments.find(&SQL)?.into_iter().filter(|found| tool.takes_as_sql(found, &arguments));
    Ok(found.map(|found| (found.place, found.text.to_owned())).collect())
}

/// What a tool's name and description say about it.
struct Tool {
    searches: bool,
    name_says_sql: bool,
    runs_sql: bool,
    is_plainly_named: bool,
}

impl Tool {
    fn of(call: &Call, arguments: &Arguments) -> Self {
        let name = words(&call.server_tool);
        let is_named = |list| name.iter().any(|word| is_listed(list, word));
        let description = arguments.tool_description();
        let name_says_sql = mentions_sql(&call.server_tool);
        Self {
            searches: is_named(SEARCH_WORDS) && !is_named("database db table tables records rows"),
            name_says_sql,
            is_plainly_named: name
                .iter()
                .all(|word| is_listed(RUN_WORDS, word) || is_listed(PLAIN_WORDS, word)),
            runs_sql: name_says_sql
                || mentions_sql(description)
                || description.is_empty() && is_named(RUN_WORDS),
        }
    }

    fn takes_as_sql(&self, found: &Argument, arguments: &Arguments) -> bool {
        let key = words(found.key);
        let has_key = |list| key.iter().any(|word| is_listed(list, word));
        let is_query = found.evidence == Evidence::Hinted && has_key(QUERY_KEYS);
        let is_described_as_sql = mentions_sql(arguments.description_of(found.key));
        if found.evidence == Evidence::Declared || is_query && is_described_as_sql && !self.searches {
            return true;
        }
        if self.searches {
            return (self.name_says_sql || is_described_as_sql) && has_statement(found.text);
        }
        if is_query && self.runs_sql || found.evidence == Evidence::Hinted && self.name_says_sql {
            return true;
        }
        if is_query
            && self.is_plainly_named
            && words(found.text).first().is_some_and(|verb| is_listed(COMMON_VERBS, verb))
        {
            return true;
        }
        // "Delete from cart" is a button's label, unless something else points to a database.
        let is_meant = is_query || self.runs_sql || is_written_as_code(found.text);
        is_meant && !has_key(VALUE_KEYS) && has_statement(found.text)
    }
}

fn mentions_sql(text: &str) -> bool {
    let text = text.to_ascii_lowercase().replace("nosql", "");
    DATABASES.split_ascii_whitespace().any(|name| text.contains(name))
}

fn is_written_as_code(text: &str) -> bool {
    let start = text.split_whitespace().next().unwrap_or_default();
    !start.contains(char::is_lowercase) || text.trim_end().ends_with(';')
}

/// Whether the text, or what follows a semicolon or a comment in it, starts as a statement does.
fn has_statement(text: &str) -> bool {
    let mut pieces = text.split("/*");
    let start = pieces.next().into_iter();
    let after_comments = pieces.map(|piece| match piece.split_once("*/") {
        Some((_, after)) if !piece.starts_with('!') => after,
        _ => piece.trim_start_matches(|c: char| c == '!' || c.is_ascii_digit()),
    });
    let code = start.chain(after_comments).collect::<Vec<_>>().join(" ");
    let has_line_comment =
        code.trim_start().starts_with('#') || code.contains("-- ") || code.starts_with("--");
    code.split(';').any(|part| opens_statement(part) || has_line_comment && part.lines().any(opens_statement))
}

fn opens_statement(text: &str) -> bool {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let words: Vec<_> = words.take(16).map(str::to_ascii_lowercase).collect();
    let [first, second, rest @ ..] = words.as_slice() else { return false };
    let has = |keyword: &str| rest.iter().any(|word| word == keyword);
    match first.as_str() {
        "update" => has("set"),
        "with" => has("as") && text.contains('(') && !text.contains(":\n"),
        // The shell has commands of these names.
        "truncate" if text.contains(" -") => false,
        "exec" if !text.contains(['_', '\'', '(']) => false,
        _ if first.starts_with("xp_") || first.starts_with("sp_") => true,
        _ => OPENINGS
            .iter()
            .any(|(verbs, next)| is_listed(verbs, first) && (next.is_empty() || is_listed(next, second))),
    }
}
