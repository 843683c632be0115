//! What a tool's arguments say.

use callgate_mcp::Json;

use super::description::Description;
use super::vocabulary::{PROGRAMS, QUERY_LANGUAGES, Vocabulary, verb, words};
use super::{Sign, rank, text};
use crate::category::Category;

const MAX_ARGUMENTS: usize = 128;
const MAX_CHOICES: usize = 32;
const MAX_KEY_BYTES: usize = 64;
const MAX_HELP_BYTES: usize = 300;

/// The worst that the arguments allow.
pub(super) fn sign(
    tool: &Json,
    name: &[String],
    known: Option<Category>,
    description: &Description,
) -> Option<Sign> {
    let searches_docs = Vocabulary("docs documentation").find(name).is_some();
    let selects = known == Some(Category::Read) && (description.only_selects() || searches_docs);
    let signs = arguments(tool).filter_map(|(key, schema)| {
        if is_program(&key, &schema) || !selects && is_statement(&key, &schema) {
            return Some(Sign::new(Category::Execute, format!("It takes code or a command as \"{key}\".")));
        }
        worst_choice(&key, &schema)
    });
    let money = amount(tool).filter(|_| known != Some(Category::Read));
    let money = money.map(|key| Sign::new(Category::Financial, format!("It takes money as \"{key}\".")));
    let overlong = tool.at(&["inputSchema", "properties"]).and_then(|all| all.members().nth(MAX_ARGUMENTS));
    let overlong = overlong.map(|_| Sign::new(Category::Other, "It has too many arguments to judge."));
    signs.chain(money).chain(overlong).max_by_key(|sign| rank(sign.category))
}

/// Whether the caller supplies a command, code or a statement.
pub(super) fn takes_program(tool: &Json) -> bool {
    arguments(tool).any(|(key, schema)| is_program(&key, &schema) || is_statement(&key, &schema))
}

/// The argument that holds a sum of money. An amount alone may be pixels or grams.
pub(super) fn amount(tool: &Json) -> Option<String> {
    const SUMS: Vocabulary = Vocabulary("amount amount_cents amount_usd");
    const CONTEXT: Vocabulary = Vocabulary("currency cents usd dollars recipient payee wallet iban");
    let (key, schema) = arguments(tool).find(|(key, _)| SUMS.has(key))?;
    let has_context = arguments(tool).any(|(key, _)| key.split('_').any(|word| CONTEXT.has(word)));
    (has_context || CONTEXT.find(&help(&schema)).is_some()).then_some(key)
}

fn is_program(key: &str, schema: &Json) -> bool {
    const ALWAYS: Vocabulary = Vocabulary("command commands cmd script shell_command command_line argv");
    const MAYBE: Vocabulary = Vocabulary("code expression function source");
    const RUNS: Vocabulary = Vocabulary("run execute executed eval");
    let runs = || RUNS.find(&help(schema)).is_some() || PROGRAMS.find(&help(schema)).is_some();
    is_free_text(schema) && (ALWAYS.has(key) || MAYBE.has(key) && runs())
}

fn is_statement(key: &str, schema: &Json) -> bool {
    let in_a_language = || QUERY_LANGUAGES.find(&help(schema)).is_some();
    is_free_text(schema)
        && (QUERY_LANGUAGES.has(key.trim_end_matches("_query"))
            || matches!(key, "query" | "statement") && in_a_language())
}

fn is_free_text(schema: &Json) -> bool {
    schema.get("enum").is_none() && !matches!(text(schema, "type").as_str(), "boolean" | "number" | "integer")
}

/// A tool that offers several actions is as bad as the worst of them.
fn worst_choice(key: &str, schema: &Json) -> Option<Sign> {
    if !Vocabulary("action operation op method command").has(key) {
        return None;
    }
    let choices = schema.get("enum")?.elements().take(MAX_CHOICES).filter_map(|choice| {
        let word = words(&choice.as_str()?, MAX_KEY_BYTES).into_iter().next()?;
        let category = verb(&word).filter(|category| *category != Category::Read)?;
        Some(Sign::new(category, format!("Its \"{key}\" can be \"{word}\".")))
    });
    choices.max_by_key(|sign| rank(sign.category))
}

/// Each top-level argument's name in snake case, and its schema.
fn arguments(tool: &Json) -> impl Iterator<Item = (String, Json)> {
    let members = tool.at(&["inputSchema", "properties"]).into_iter().flat_map(|all| all.members());
    members
        .take(MAX_ARGUMENTS)
        .map(|(key, schema)| (words(&key.as_str().unwrap_or_default(), MAX_KEY_BYTES).join("_"), schema))
}

fn help(schema: &Json) -> Vec<String> {
    words(&text(schema, "description").to_lowercase(), MAX_HELP_BYTES)
}
