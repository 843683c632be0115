//! Turns a command that is given as a list, or with a list of arguments, into scripts.
//!
//! Some servers pass such words to a program as they are, and others join them with spaces for a shell. Both
//! readings must pass.

use serde_json::Value;

use crate::Checked;
use crate::word::{lists, quoted};

/// Their first operand is text, which may well have spaces.
const TAKE_TEXT: &str = "grep egrep rg echo printf sed awk jq";

/// What is known about the argument that holds the command.
pub(super) struct Hint<'a> {
    pub(super) key: &'a str,
    pub(super) description: &'a str,
    /// Whether the `argument` setting names it.
    pub(super) is_written: bool,
    pub(super) has_schema: bool,
}

/// `arguments` is the value of an argument such as `args` beside the command.
pub(super) fn scripts(command: &Value, arguments: Option<&Value>, hint: &Hint<'_>) -> Checked<Vec<String>> {
    let wrong_type =
        || format!("{} and its arguments must each be a string or a list of strings", quoted(hint.key));
    let (text, more) = match arguments {
        None => ("", Vec::new()),
        Some(Value::String(text)) => (text.as_str(), Vec::new()),
        Some(list) => ("", strings(list).ok_or_else(wrong_type)?),
    };
    let scripts = match command {
        Value::Null => Vec::new(),
        Value::String(script) if more.is_empty() => vec![script.clone()],
        Value::String(script) if lists("sh bash dash", script) => {
            readings("", &[&[script.as_str()], &more[..]].concat())
        }
        Value::String(script) => readings(script, &more),
        Value::Array(items) if items.iter().all(Value::is_array) && arguments.is_none() => {
            let lists: Vec<_> = items.iter().map(strings).collect::<Option<_>>().ok_or_else(wrong_type)?;
            lists.iter().flat_map(|words| readings("", words)).collect()
        }
        list => match strings(list).ok_or_else(wrong_type)? {
            words if is_one_command(&words, hint) => readings("", &[words, more].concat()),
            scripts if more.is_empty() => scripts.into_iter().map(String::from).collect(),
            _ => return Err(wrong_type()),
        },
    };
    if text.is_empty() {
        return Ok(scripts);
    }
    if scripts.len() > 2 {
        Err(wrong_type())
    } else {
        Ok(scripts.iter().map(|script| format!("{script} {text}")).collect())
    }
}

fn strings(list: &Value) -> Option<Vec<&str>> {
    list.as_array()?.iter().map(Value::as_str).collect()
}

/// Tells `["git", "status"]` from `["ls", "git status"]`.
fn is_one_command(words: &[&str], hint: &Hint<'_>) -> bool {
    let has_space = |word: &str| word.contains(char::is_whitespace);
    let (key, said) = (arguments::words(hint.key), arguments::words(hint.description));
    let says = |words: &[String], names: &str| words.iter().any(|word| lists(names, word));
    let Some(program) = words.first().filter(|program| !has_space(program)) else { return false };
    if says(&key, "commands cmds scripts lines steps")
        || (says(&said, "commands") && !says(&said, "arguments argv args"))
    {
        return false;
    }
    if says(&key, "argv args arguments") || says(&said, "arguments argv args") {
        return true;
    }
    let has_command = words.windows(2).any(|pair| has_space(pair[1]) && !pair[0].starts_with('-'));
    let could_be_commands = has_command && !lists(TAKE_TEXT, program) && !hint.has_schema;
    !could_be_commands && (!hint.is_written || words.iter().any(|word| word.starts_with('-')))
}

/// The words after `start` exactly as they are, and as a shell would read them if they were joined.
fn readings(start: &str, words: &[&str]) -> Vec<String> {
    let exact: Vec<_> = words.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect();
    let mut scripts = vec![format!("{start} {}", exact.join(" "))];
    let joined = match words {
        // The exact reading has already checked this script.
        ["sh" | "bash" | "dash", "-c" | "-lc" | "-ec", _] if start.is_empty() => return scripts,
        _ => words.join(" "),
    };
    if joined.contains([';', '&', '|', '<', '>', '$', '`', '\n']) {
        scripts.push(format!("{start} {joined}"));
    } else if words
        .iter()
        .any(|word| word.contains(|c: char| !c.is_alphanumeric() && !"-_./=:,+@%".contains(c)))
    {
        // With no operator, these can only be prose or quoting, and one left open would only stop the shell.
        scripts.push(format!("{start} {}", joined.replace(['\'', '"', '(', ')', '#'], "")));
    }
    scripts
}
