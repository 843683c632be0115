//! An entry of `allow` or `deny`. An unknown word never matches for `allow`, and may for `deny`.

use std::fmt;

use serde::Deserialize;

use crate::parse;
use crate::syntax::Assignment;
use crate::word::{Shape, Word, is_variable_name, lists, program_name, quoted};

/// One bit of a `u64` tracks each word.
const MAX_WORDS: usize = 32;
/// `-rf` is a cluster of options; anything longer, such as `-delete`, is taken for a name.
const MAX_CLUSTER: usize = 3;
/// Programs, with their subcommand where it matters, and words that mean the same to them.
const SYNONYMS: &[(&str, &[&str])] = &[
    ("rm", &["-r -R --recursive", "-f --force", "-d --dir"]),
    ("cp", &["-r -R -a --recursive --archive", "-f --force"]),
    ("mv", &["-f --force"]),
    ("ln", &["-s --symbolic", "-f --force"]),
    ("chmod", &["-R --recursive"]),
    ("chown", &["-R --recursive"]),
    ("chgrp", &["-R --recursive"]),
    ("sed", &["-i --in-place"]),
    ("kill", &["-9 -KILL -SIGKILL"]),
    ("git push", &["-f --force", "-d --delete"]),
    ("git clean", &["-f --force"]),
    ("git checkout", &["-f --force"]),
    ("git switch", &["-f --force --discard-changes"]),
    ("git branch", &["-d -D --delete", "-f -D --force"]),
    ("git tag", &["-d --delete", "-f --force"]),
    ("git commit", &["-n --no-verify", "-a --all"]),
    ("git add", &["-A --all", "-f --force"]),
    ("npm", &["install i in add", "uninstall un remove rm r", "run run-script", "exec x", "-g --global"]),
    ("docker", &["-f --force", "-a --all"]),
    ("kubectl", &["-A --all-namespaces"]),
];

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Pattern {
    /// Each `NAME=value` in front of the program.
    environment: Vec<String>,
    program: String,
    arguments: Vec<String>,
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut words = parse::literal_words(&text).unwrap_or_default().into_iter().peekable();
        let is_assignment =
            |word: &String| word.split_once('=').is_some_and(|(name, _)| is_variable_name(name));
        let environment = std::iter::from_fn(|| words.next_if(is_assignment)).collect();
        match words.next() {
            Some(program) if words.len() < MAX_WORDS => {
                Ok(Self { environment, program, arguments: words.collect() })
            }
            _ => Err(format!(
                "{} must be a command's first 1 to {MAX_WORDS} words, such as `git status`, \
                 with no globs, variables or operators",
                quoted(&text)
            )),
        }
    }
}

impl Pattern {
    /// Whether the command certainly starts with these words.
    pub(crate) fn allows(&self, program: &str, arguments: &[Word]) -> bool {
        self.program == program
            && self.arguments.len() <= arguments.len()
            && self.arguments.iter().zip(arguments).all(|(wanted, word)| word.is(wanted))
    }

    /// Whether the command has each assignment that this entry starts with.
    pub(crate) fn finds_its_assignments(&self, environment: &[Assignment]) -> bool {
        self.environment
            .iter()
            .all(|written| environment.iter().any(|assignment| is_written(assignment, written)))
    }

    pub(crate) fn assigns(&self, assignment: &Assignment) -> bool {
        self.environment.iter().any(|written| is_written(assignment, written))
    }

    /// Whether this entry is the whole command, and more than a program's name.
    pub(crate) fn spells_out(&self, program: &str, arguments: &[Word]) -> bool {
        !arguments.is_empty() && self.arguments.len() == arguments.len() && self.allows(program, arguments)
    }

    /// `name` comes from [`program_name`].
    pub(crate) fn is_for(&self, name: &str) -> bool {
        program_name(&self.program) == name
    }

    /// Whether the command could mean these words.
    pub(crate) fn denies(&self, name: &str, arguments: &[Word]) -> bool {
        if !self.is_for(name) {
            return false;
        }
        let (options, operands): (Vec<&str>, Vec<&str>) =
            self.arguments.iter().map(String::as_str).partition(|word| word.starts_with('-'));
        let subcommand = format!("{name} {}", operands.first().unwrap_or(&""));
        let synonyms = SYNONYMS.iter().find(|(command, _)| *command == name || *command == subcommand);
        let synonyms = synonyms.map(|(_, groups)| *groups).unwrap_or_default();
        options.iter().all(|option| could_mean_option(arguments, option, &subcommand, synonyms))
            && could_lead(arguments, &operands, synonyms)
    }
}

fn is_written(assignment: &Assignment, written: &str) -> bool {
    written.split_once('=').is_some_and(|(name, value)| assignment.name == name && assignment.value.is(value))
}

/// The word itself, and those that mean the same.
fn spellings<'a>(word: &'a str, synonyms: &[&'a str]) -> impl Iterator<Item = &'a str> {
    synonyms
        .iter()
        .find(|group| lists(group, word))
        .copied()
        .into_iter()
        .flat_map(|group| group.split(' '))
        .chain([word])
}

/// Whether the arguments could have the option, or each letter of a cluster such as `-rf`, in some spelling.
fn could_mean_option(arguments: &[Word], option: &str, subcommand: &str, synonyms: &[&str]) -> bool {
    let has =
        |option: &str| spellings(option, synonyms).any(|spelling| could_have_option(arguments, spelling));
    let starts_refspec = |mark: &str| arguments.iter().any(|word| word.start().starts_with(mark));
    match (subcommand, option) {
        ("git push", "-f" | "--force") if starts_refspec("+") => true,
        ("git push", "-d" | "--delete") if starts_refspec(":") => true,
        ("git branch", "-D") => has("-d") && has("-f"),
        _ if option.starts_with("--") || !(2..=MAX_CLUSTER + 1).contains(&option.len()) => has(option),
        _ => option.chars().skip(1).all(|letter| has(&format!("-{letter}"))),
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.environment.iter().try_for_each(|word| write!(formatter, "{word} "))?;
        formatter.write_str(&self.program)?;
        self.arguments.iter().try_for_each(|word| write!(formatter, " {word}"))
    }
}

/// Whether `operands` could be the first arguments that are neither options nor their values.
///
/// Nothing says which options take a value, so both readings are followed at once: bit `n` of `readings`
/// is set while some reading has matched `n` operands.
fn could_lead(arguments: &[Word], operands: &[&str], synonyms: &[&str]) -> bool {
    let complete = 1_u64 << operands.len();
    let mut readings = 1_u64;
    let mut after_option = false;
    for word in arguments {
        if readings & complete != 0 {
            break;
        }
        let option = word.could_start_with("-") || word.could_start_with("+");
        let many = word.shape() == Shape::Many;
        let mut next = if option || after_option || many { readings } else { 0 };
        for (index, operand) in operands.iter().enumerate() {
            let reached = if many { next } else { readings };
            if reached & (1 << index) != 0 && spellings(operand, synonyms).any(|it| word.could_be(it)) {
                next |= 2 << index;
            }
        }
        readings = next;
        after_option = option;
    }
    readings & complete != 0
}

/// Whether an option could be anywhere among the arguments, in a cluster or abbreviated.
fn could_have_option(arguments: &[Word], option: &str) -> bool {
    if arguments
        .iter()
        .any(|word| word.is(option) || (word.literal().is_none() && word.could_start_with("-")))
    {
        return true;
    }
    let literals = || arguments.iter().filter_map(Word::literal);
    if option.starts_with("--") {
        let mut names = literals().filter_map(|word| word.split('=').next());
        return names.any(|name| name.len() > "--".len() && option.starts_with(name));
    }
    let mut clusters = literals().filter(|word| word.starts_with('-') && !word.starts_with("--"));
    option
        .get(1..)
        .is_some_and(|letter| letter.len() == 1 && clusters.any(|cluster| cluster.contains(letter)))
}
