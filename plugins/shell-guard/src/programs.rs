//! What well-known programs do with their arguments: which are files, and which make them write or run something.

mod editors;
mod find;
mod git;
mod options;
mod readers;
mod scripts;
mod tools;

use crate::word::{Word, lists};

/// What a command does with a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// It is no file.
    Text,
    /// It may be a file. Nothing is known about the program or option that takes it.
    Mention,
    /// Only names, sizes and the like are shown.
    Look,
    /// The working folder of the commands that follow.
    Enter,
    /// Matching lines are shown, as they would be by a recursive search.
    Search,
    Read,
    /// A pattern for the names of the files to search.
    Filter,
    /// A git revision or path pattern, such as `HEAD:src/*.rs`.
    Revision,
    Write,
    Copy,
    /// Either end of a move, or where a folder is copied to.
    Move,
    Delete,
}

/// The most that a command does, from least to most.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effect {
    Reads,
    /// It changes only the files that it names, or adds to the repository's history.
    Edits,
    /// Anything else, and why, as the rest of a sentence that starts with the program's name.
    Other(&'static str),
}

/// What one command does.
#[derive(Debug)]
pub(crate) struct Usage {
    pub(crate) effect: Effect,
    pub(crate) files: Vec<(Word, Role)>,
    /// The folders that options such as `git -C` lead to, each from the one before.
    pub(crate) folders: Vec<Word>,
}

const UNKNOWN: &str = "is not a known read-only command";

/// `name` comes from [`program_name`](crate::word::program_name).
pub(crate) fn usage(name: &str, arguments: &[Word]) -> Usage {
    let known = match (name, arguments) {
        // tar's first word holds options even without a dash.
        ("tar", [letters, rest @ ..])
            if letters.literal().is_some_and(|it| lists("tf tzf tvf tvzf tzvf", it)) =>
        {
            return usage(name, &[&[Word::new("-tf")], rest].concat());
        }
        ("git", _) => git::usage(arguments),
        ("find", _) => Some(find::usage(arguments)),
        _ => tools::usage(name, arguments).or_else(|| {
            let mut programs = readers::PROGRAMS.iter().chain(editors::PROGRAMS);
            programs.find(|program| lists(program.names, name)).map(|program| program.usage(arguments))
        }),
    };
    let mut usage = known.unwrap_or_else(|| Usage::mentions(arguments, UNKNOWN));
    let names_folder = usage.files.iter().any(|(_, role)| matches!(role, Role::Look | Role::Search));
    if name == "git" || (lists("ls find du tree fd fdfind rg", name) && !names_folder) {
        usage.add(Word::new("."), Role::Look);
    }
    usage
}

impl Usage {
    fn new(effect: Effect) -> Self {
        Self { effect, files: Vec::new(), folders: Vec::new() }
    }

    fn mentions(arguments: &[Word], why: &'static str) -> Self {
        let mut usage = Self::new(Effect::Other(why));
        arguments.iter().for_each(|word| usage.mention(word));
        usage
    }

    /// A path may follow a `=` or an `@`, as in `--config=PATH` and `curl -d @PATH`.
    fn mention(&mut self, word: &Word) {
        let start = word.start();
        if let Some(at) = start.rfind(['=', '@']) {
            self.add(word.after(at + 1), Role::Mention);
        }
        if !start.starts_with('-') && !start.contains("://") {
            self.add(word.clone(), Role::Mention);
        }
    }

    fn add(&mut self, word: Word, role: Role) {
        match role {
            Role::Text => {}
            Role::Write | Role::Move | Role::Delete => {
                self.raise(Effect::Edits);
                self.files.push((word, role));
            }
            _ => self.files.push((word, role)),
        }
    }

    fn raise(&mut self, effect: Effect) {
        if !matches!(self.effect, Effect::Other(_)) && effect > self.effect {
            self.effect = effect;
        }
    }

    fn require(&mut self, holds: bool, why: &'static str) {
        if !holds {
            self.raise(Effect::Other(why));
        }
    }
}
