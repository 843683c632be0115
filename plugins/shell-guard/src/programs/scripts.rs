//! The scripts of `sed`, `awk` and `jq`, which can write files, run programs or read the environment.

use super::options::{OPTION, Parsed};
use super::{Role, Usage};
use crate::word::{Word, lists};

const SCRIPT: &str = "has a script that could write a file, run a program or read a secret";
/// The checks of a longer script would take more than linear time.
const MAX_AWK_BYTES: usize = 4096;

pub(super) fn sed(parsed: &mut Parsed, usage: &mut Usage) {
    let in_place = parsed.has("-i --in-place");
    // BSD sed takes the word after -i as a suffix, and agents pass an empty one.
    if in_place && parsed.operands.first().is_some_and(|word| word.is("")) {
        parsed.take_first();
    }
    let mut scripts = parsed.values("-e --expression");
    if scripts.is_empty() {
        scripts.extend(parsed.take_first());
    }
    usage.require(scripts.iter().all(|script| script.literal().and_then(plain_sed).is_some()), SCRIPT);
    if in_place {
        // GNU sed can put the backup in another folder.
        let suffixes = parsed.values("-i --in-place");
        usage.require(
            suffixes
                .iter()
                .all(|it| it.literal().is_some_and(|it| lists(".bak .orig ~", it) || it.is_empty())),
            OPTION,
        );
        parsed.operands.iter().for_each(|word| usage.add(word.clone(), Role::Write));
        let first = parsed.operands.first().and_then(Word::literal).unwrap_or_default();
        files_of_script(first).for_each(|path| usage.add(Word::new(path), Role::Write));
    }
}

/// After a bare -i, BSD sed takes the script for a suffix and the first file for the script. These are the files
/// that its `r` and `w` commands could then name.
fn files_of_script(text: &str) -> impl Iterator<Item = &str> {
    const MAX_FILES: usize = 8;
    let is_command =
        |at: usize| !text[..at].trim_end_matches(['g', 'p', 'i', 'I']).ends_with(char::is_alphabetic);
    let commands = text.match_indices(['r', 'w']).filter(move |(at, _)| is_command(*at));
    commands.map(|(at, _)| text[at + 1..].trim_start()).take(MAX_FILES)
}

/// Reads a script that has none of `e`, `r`, `R`, `w` and `W`, as commands or as flags of `s`.
fn plain_sed(mut rest: &str) -> Option<()> {
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_ascii_digit() || " \t\n;{}$,!~+".contains(c));
        let mut chars = rest.chars();
        let Some(command) = chars.next() else { return Some(()) };
        rest = match command {
            '/' => after_regex(chars.as_str(), '/')?.trim_start_matches('I'),
            's' => {
                let delimiter = chars.next().filter(|c| "/|#,:@!%~_".contains(*c))?;
                let flags = after_text(after_regex(chars.as_str(), delimiter)?, delimiter)?;
                flags.trim_start_matches(|c: char| c.is_ascii_digit() || "gpiImM".contains(c))
            }
            // The text of these runs to the end of the script. Only GNU sed accepts it on the command's own line.
            'a' | 'i' | 'c' => {
                let text = chars.as_str().strip_prefix("\\\n").unwrap_or(chars.as_str());
                return (!text.contains('\n') && !text.ends_with('\\') && !text.trim().is_empty())
                    .then_some(());
            }
            _ if "pPdDqQnNhHgGxlz=".contains(command) => chars.as_str(),
            _ => return None,
        };
    }
}

/// What follows a regular expression, in which a class such as `[^/]` can hold the delimiter.
fn after_regex(mut rest: &str, delimiter: char) -> Option<&str> {
    loop {
        let mut chars = rest.chars();
        match chars.next().filter(|c| *c != '\n')? {
            c if c == delimiter => return Some(chars.as_str()),
            '\\' => _ = chars.next(),
            '[' => chars = after_class(chars.as_str())?.chars(),
            _ => {}
        }
        rest = chars.as_str();
    }
}

fn after_class(text: &str) -> Option<&str> {
    let text = text.strip_prefix('^').unwrap_or(text);
    let mut rest = text.strip_prefix(']').unwrap_or(text);
    loop {
        let (before, from) = rest.split_at(rest.find(['[', ']', '\n'])?);
        rest = match from.as_bytes() {
            [b']', ..] if !before.ends_with('\\') => return from.get(1..),
            [b'[', b':', ..] => {
                from.get(2..)?.trim_start_matches(|c: char| c.is_ascii_lowercase()).strip_prefix(":]")?
            }
            _ => return None,
        };
    }
}

fn after_text(text: &str, delimiter: char) -> Option<&str> {
    let mut chars = text.chars();
    loop {
        match chars.next().filter(|c| *c != '\n')? {
            c if c == delimiter => return Some(chars.as_str()),
            '\\' => _ = chars.next(),
            _ => {}
        }
    }
}

pub(super) fn awk(parsed: &mut Parsed, usage: &mut Usage) {
    usage.require(parsed.take_first().as_ref().and_then(Word::literal).is_some_and(is_plain_awk), SCRIPT);
}

/// Only `print` and `getline` take a pipe or a redirection. Words are looked for inside strings too, since
/// telling a string from a regular expression takes a whole parser.
fn is_plain_awk(script: &str) -> bool {
    const WORDS: [&str; 9] =
        ["system", "getline", "ENVIRON", "ARGV", "ARGC", "SYMTAB", "extension", "@", "\\\n"];
    script.len() <= MAX_AWK_BYTES
        && !WORDS.iter().any(|word| script.contains(word))
        && script.match_indices("print").all(|(at, _)| !could_redirect(&script[at..]))
}

fn could_redirect(statement: &str) -> bool {
    let mut chars = statement.chars();
    while let Some(c) = chars.next() {
        match c {
            '>' | '|' => return true,
            ';' | '}' => return false,
            // A regular expression or a comment could hide a quote or the statement's end.
            '/' | '#' => return chars.as_str().contains(['>', '|']),
            '"' => chars = after_text(chars.as_str(), '"').unwrap_or(">").chars(),
            _ => {}
        }
    }
    false
}

pub(super) fn jq(parsed: &mut Parsed, usage: &mut Usage) {
    usage.require(parsed.take_first().is_none_or(|filter| filter.literal().is_some_and(is_plain_jq)), SCRIPT);
}

/// `env` and `$ENV` are the environment, but `.env` and `"env"` are a member's name.
pub(super) fn is_plain_jq(filter: &str) -> bool {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    ["env", "ENV", "import", "include", "modulemeta"].iter().all(|word| {
        filter.match_indices(word).all(|(at, _)| {
            let (before, after) = (&filter[..at], &filter[at + word.len()..]);
            before.ends_with(|c| is_name(c) || c == '.' || c == '"') || after.starts_with(is_name)
        })
    })
}
