//! A `command` that is a whole line, such as `npx -y server`, which some clients split into words.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::entry::{remove_variable, set_variable, string};
use super::server::arguments;
use super::text::{self, ObjectText, quote};
use super::variables::{self, Scope};

/// A variable in a wrapped entry that holds the line as it was written.
const LINE: &str = "CALLGATE_WRAPPED_LINE";

/// What an entry's `command` is.
pub(super) enum Command {
    Program,
    Words(Vec<String>),
    /// A line whose meaning depends on a shell, or whose quotes are not closed.
    Script,
}

pub(super) fn read(entry: &Value, scope: Scope) -> Command {
    let Some(command) = string(entry, "command") else { return Command::Program };
    let cwd = variables::expand(string(entry, "cwd").unwrap_or_default(), scope);
    let folder = scope.workspace.map(PathBuf::from).unwrap_or_default().join(cwd);
    if !is_line(variables::expand(command, scope).trim(), &folder) || !command.trim().contains([' ', '\t']) {
        return Command::Program;
    }
    words(command).filter(|words| !needs_shell(words)).map_or(Command::Script, Command::Words)
}

/// Moves all but the first word to `args`, and records the line for [`join`].
pub(super) fn split(entry: &mut ObjectText, words: &[String]) -> Option<()> {
    let words: Vec<_> = words.iter().map(|word| quote(word)).collect();
    let (program, rest) = words.split_first()?;
    let line = entry.raw("command")?;
    entry.set("command", program)?;
    entry.set("args", &text::prepend(&entry.raw_or("args", "[]"), rest)?)?;
    set_variable(entry, LINE, &line)
}

/// Undoes [`split`]. If the user has changed the words since, they stay as they are.
pub(super) fn join(entry: &mut ObjectText) -> Option<()> {
    let Some(line) = entry.raw("env").and_then(|env| ObjectText::new(&env).raw(LINE)) else {
        return Some(());
    };
    remove_variable(entry, LINE)?;
    let (value, written) = (entry.value(), text::value(&line).as_str().and_then(words).unwrap_or_default());
    let now = [vec![string(&value, "command")?.to_owned()], arguments(&value)].concat();
    if written.is_empty() || !now.starts_with(&written) {
        return Some(());
    }
    if now.len() == written.len() {
        _ = entry.remove("args");
    } else if let Some(last) = written.len().checked_sub(2) {
        entry.set("args", &text::split(&entry.raw("args")?, last)?.1)?;
    }
    entry.set("command", &line)
}

/// A path with a space in it may be relative to a folder of the client's, so it need not exist from here.
fn is_line(command: &str, folder: &Path) -> bool {
    command.split_once([' ', '\t']).is_some_and(|(first, rest)| {
        let is_program =
            folder.join(first).is_file() || first.ends_with(".exe") || rest.starts_with(['-', '/']);
        let is_one_path = first.contains(['/', '\\']) && rest.contains(['/', '\\']) && !is_program;
        let is_one_reference = first.contains("${") && !first.contains('}');
        command.starts_with(['"', '\''])
            || !(folder.join(command).exists() || is_one_path || is_one_reference)
    })
}

fn words(line: &str) -> Option<Vec<String>> {
    // In a Windows path, a backslash escapes nothing.
    let has_path = line.split('\\').skip(1).any(|after| after.starts_with(char::is_alphanumeric));
    shlex::split(&if has_path && !line.contains('\'') { line.replace('\\', r"\\") } else { line.into() })
}

fn needs_shell(words: &[String]) -> bool {
    let is_special = |word: &String| {
        let is_variable = word.starts_with('$') && !word.starts_with("${");
        let is_operator = word.starts_with(['&', '|', '<', '>', '`', '~']) || word.starts_with("2>");
        // A word with a space in it was quoted, as the script of `sh -c` is.
        !word.contains(' ') && (is_variable || is_operator || word.ends_with(';') || word.contains("&&"))
    };
    words.first().is_none_or(|program| program.contains('=')) || words.iter().any(is_special)
}
