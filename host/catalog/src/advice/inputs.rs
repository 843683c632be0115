//! What a tool's arguments hold, by their names and descriptions.

use callgate_mcp::Json;
use callgate_policy::{Vocabulary, split_words};

use crate::assess::text;

const MAX_ARGUMENTS: usize = 512;
const MAX_DEPTH: usize = 12;
pub(super) const MAX_KEY: usize = 64;
const MAX_TEXT: usize = 600;
const MAX_PATHS: usize = 16;

const COMMANDS: Vocabulary = Vocabulary("command commands cmd command_line shell_command argv");
/// Arguments that shell-guard judges with the command, or that cannot change what it does.
const BESIDE_COMMANDS: Vocabulary = Vocabulary(
    "args env shell cwd workdir working_directory working_dir directory description rationale reason explanation timeout",
);
const PATHS: Vocabulary = Vocabulary("path paths filepath filepaths dirpath directory dir");
/// Paths only in a tool whose name speaks of files.
const LOOSE_PATHS: Vocabulary = Vocabulary("source destination src dest dst file files filename");
const FILES: Vocabulary = Vocabulary("file directory directories folder git");
const QUERIES: Vocabulary = Vocabulary("query queries statement statements stmt");
/// sql-guard takes the `query` of such a tool for words to look for.
const SEARCHES: Vocabulary =
    Vocabulary("search find lookup grep docs documentation ask recall retrieve resolve research");
const DATABASES: Vocabulary =
    Vocabulary("sql database db select postgres postgresql mysql mariadb sqlite mssql clickhouse duckdb");

/// A tool's words and arguments.
pub(crate) struct Inputs {
    pub(super) name: Vec<String>,
    pub(super) description: Vec<String>,
    arguments: Vec<Argument>,
}

/// One property of an input schema.
pub(super) struct Argument {
    pub(super) key: String,
    pub(super) is_required: bool,
    is_top_level: bool,
    words: Vec<String>,
    schema: Json,
}

impl Inputs {
    pub(crate) fn new(tool: &Json) -> Self {
        let mut arguments = Vec::new();
        collect(&tool.get("inputSchema").unwrap_or_else(Json::null), 0, &mut arguments);
        Self { name: split_words(&text(tool, "name"), MAX_TEXT), description: described(tool), arguments }
    }

    /// The argument that holds a command, unless the tool requires another that shell-guard cannot judge.
    pub(crate) fn command(&self) -> Option<&str> {
        let command = self.top_level().find(|argument| argument.is_command())?;
        self.beside_command().all(|argument| !argument.is_required).then_some(command.key.as_str())
    }

    /// The arguments that may change where or how a command runs, out of shell-guard's sight.
    pub(super) fn beside_command(&self) -> impl Iterator<Item = &Argument> {
        self.top_level().filter(|argument| {
            !argument.is_command() && !BESIDE_COMMANDS.has(&argument.plain_key()) && !argument.is_scalar()
        })
    }

    pub(super) fn takes_command(&self) -> bool {
        self.arguments.iter().any(Argument::is_command)
    }

    /// The top-level arguments that hold paths of files.
    pub(crate) fn paths(&self) -> Vec<String> {
        let by_name = FILES.find(&self.name).is_some();
        let is_about_files = by_name || FILES.find(&self.description).is_some();
        let is_path = |argument: &&Argument| {
            let is_named = is_about_files && argument.words.last().is_some_and(|word| PATHS.has(word));
            argument.is_free() && (is_named || by_name && LOOSE_PATHS.has(&argument.plain_key()))
        };
        self.top_level().filter(is_path).map(|argument| argument.key.clone()).take(MAX_PATHS).collect()
    }

    /// Whether every call has an argument that sql-guard is sure to read as SQL.
    pub(super) fn requires_sql(&self) -> bool {
        let says_sql = self.name.iter().chain(&self.description).any(|word| word == "sql");
        let is_sql = |argument: &Argument| argument.is_sql() || says_sql && argument.is_query();
        SEARCHES.find(&self.name).is_none()
            && self.top_level().any(|argument| argument.is_required && is_sql(argument))
    }

    pub(super) fn may_take_sql(&self) -> bool {
        let is_about_data = DATABASES.find(&self.name).or(DATABASES.find(&self.description)).is_some();

        self.arguments.iter().any(|argument| argument.is_sql() || is_about_data && argument.is_query())
    }

    pub(super) fn top_level(&self) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(|argument| argument.is_top_level)
    }
}

impl Argument {
    /// Its key in snake case.
    pub(super) fn plain_key(&self) -> String {
        self.words.join("_")
    }

    pub(super) fn has_type(&self, name: &str) -> bool {
        self.types().all(|kind| kind == name)
    }

    fn is_command(&self) -> bool {
        self.is_free() && COMMANDS.has(&self.plain_key())
    }

    fn is_sql(&self) -> bool {
        let is_named = Vocabulary("sql sql_query sql_statement sql_statements").has(&self.plain_key());
        is_named && self.is_free()
            || self.is_query() && described(&self.schema).iter().any(|word| word == "sql")
    }

    fn is_query(&self) -> bool {
        self.is_free() && QUERIES.has(&self.plain_key())
    }

    /// Whether the caller may write any text in it.
    fn is_free(&self) -> bool {
        !self.is_scalar() && !self.has_type("object") && self.schema.get("enum").is_none()
    }

    fn is_scalar(&self) -> bool {
        self.types().all(|kind| Vocabulary("number integer boolean").has(&kind))
    }

    /// The types that it may have, apart from null. An empty text stands for any type.
    fn types(&self) -> impl Iterator<Item = String> {
        let choices = self
            .schema
            .get("anyOf")
            .map_or_else(|| vec![self.schema.clone()], |all| all.elements().collect());
        choices.into_iter().map(|choice| text(&choice, "type")).filter(|kind| kind != "null")
    }
}

/// Adds the properties of `schema` and of every schema inside it, which covers `items`, `anyOf` and `$defs`.
fn collect(schema: &Json, depth: usize, found: &mut Vec<Argument>) {
    if depth > MAX_DEPTH || found.len() >= MAX_ARGUMENTS {
        return;
    }
    let required = schema.get("required").unwrap_or_else(Json::null);
    let properties = schema.get("properties").unwrap_or_else(Json::empty_object);
    for (key, schema) in properties.members().take(MAX_ARGUMENTS - found.len()) {
        let key = key.as_str().unwrap_or_default().into_owned();
        let is_required = required.elements().any(|name| name.is_str(&key));
        found.push(Argument {
            words: split_words(&key, MAX_KEY),
            key,
            is_required,
            is_top_level: depth == 0,
            schema,
        });
    }
    for inner in schema.members().map(|(_, value)| value).chain(schema.elements()) {
        collect(&inner, depth + 1, found);
    }
}

fn described(object: &Json) -> Vec<String> {
    split_words(&text(object, "description").to_lowercase(), MAX_TEXT)
}
