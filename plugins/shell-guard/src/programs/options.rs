//! Reads a command's options as `getopt_long` would, from a short description of the program.

use super::{Effect, Role, Usage};
use crate::word::{Part, Shape, Word, lists};

pub(super) const OPTION: &str = "has an option that could make it write, run or reveal something";
const HIDDEN: &str = "has a variable or glob that could become an option; write it out, or start it with ./";

/// One or more programs that take the same options. Each list has spaces between its entries.
pub(super) struct Program {
    pub(super) names: &'static str,
    pub(super) effect: Effect,
    pub(super) operands: Role,
    /// The options that take a value. One that takes a value in only some versions must not be here, since the
    /// next word could be a file. Unless the list is closed, it needs each option that accepts any text.
    pub(super) valued: &'static [(Role, &'static str)],
    /// The long options that take two words of text.
    pub(super) paired: &'static str,
    /// The letters that take the rest of their own word as a value, and never the next word.
    pub(super) suffixed: &'static str,
    /// The options that make it write, run or reveal something.
    pub(super) refused: &'static str,
    /// Harmless options with no value. They need listing only if the list is closed, or if they would be
    /// taken for an abbreviation of another.
    pub(super) flags: &'static str,
    /// Whether options that are not listed are refused.
    pub(super) is_closed: bool,
    /// Whether an option's attached value can be code, so that a file named `-e...` would run it.
    pub(super) takes_code: bool,
    /// Handles what the lists cannot say. It may take operands away from the common treatment.
    pub(super) finish: fn(&mut Parsed, &mut Usage),
}

/// What the other entries of a table start from.
pub(super) const PLAIN: Program = Program {
    names: "",
    effect: Effect::Reads,
    operands: Role::Text,
    valued: &[],
    paired: "",
    suffixed: "",
    refused: "",
    flags: "",
    is_closed: false,
    takes_code: false,
    finish: |_, _| {},
};

#[derive(Default)]
pub(super) struct Parsed {
    options: Vec<(String, Option<Word>)>,
    pub(super) operands: Vec<Word>,
}

impl Parsed {
    pub(super) fn has(&self, names: &str) -> bool {
        self.options.iter().any(|(name, _)| lists(names, name))
    }

    pub(super) fn values(&self, names: &str) -> Vec<Word> {
        self.options
            .iter()
            .filter(|(name, _)| lists(names, name))
            .filter_map(|(_, value)| value.clone())
            .collect()
    }

    /// Takes the first operand, which is a pattern or script. A glob stays too, since its other words are files.
    pub(super) fn take_first(&mut self) -> Option<Word> {
        let first = self.operands.first()?.clone();
        if first.shape() != Shape::Many {
            self.operands.remove(0);
        }
        Some(first)
    }

    pub(super) fn give_operands(&mut self, role: Role, usage: &mut Usage) {
        self.operands.drain(..).for_each(|word| usage.add(word, role));
    }
}

impl Program {
    pub(super) fn usage(&self, arguments: &[Word]) -> Usage {
        let mut reader = Reader {
            program: self,
            rest: arguments.iter(),
            parsed: Parsed::default(),
            usage: Usage::new(self.effect.clone()),
            has_unlisted: false,
        };
        while let Some(word) = reader.rest.next() {
            match word.start() {
                _ if word.is("--") => reader.only_operands(),
                start if start.starts_with("--") => reader.long(word),
                start if start.starts_with('-') && !word.is("-") => reader.cluster(word),
                _ => reader.operand(word),
            }
        }
        let Reader { mut parsed, mut usage, .. } = reader;
        (self.finish)(&mut parsed, &mut usage);
        parsed.give_operands(self.operands, &mut usage);
        usage
    }

    fn role_of(&self, option: &str) -> Option<Role> {
        self.valued.iter().find(|(_, names)| lists(names, option)).map(|(role, _)| *role)
    }

    /// Whether any option at all is harmless, so that it does not matter what an unknown word becomes.
    fn takes_any_option(&self) -> bool {
        self.refused.is_empty() && !self.is_closed && self.valued.iter().all(|(role, _)| *role < Role::Write)
    }

    fn is_harmless_flag(&self, option: &str) -> bool {
        let listed = self.valued.iter().map(|(_, names)| *names).chain([self.refused]);
        let mut listed = listed.flat_map(str::split_ascii_whitespace);
        lists(self.flags, option) || !(self.is_closed || listed.any(|name| name.starts_with(option)))
    }
}

struct Reader<'a> {
    program: &'a Program,
    rest: std::slice::Iter<'a, Word>,
    parsed: Parsed,
    usage: Usage,
    /// Whether there has been an option that is not known to take no value.
    has_unlisted: bool,
}

impl Reader<'_> {
    fn operand(&mut self, word: &Word) {
        let could_be_option = word.literal().is_none() && word.start().is_empty();
        let is_token = matches!(word.parts(), [Part::Token | Part::Revision, ..]) && !word.is_unknown();
        if could_be_option && !is_token && !self.program.takes_any_option() {
            self.usage.require(word.has_extension() && !self.program.takes_code, HIDDEN);
        }
        self.parsed.operands.push(word.clone());
    }

    fn only_operands(&mut self) {
        while let Some(word) = self.rest.next() {
            self.could_be_option(word);
            self.parsed.operands.push(word.clone());
        }
    }

    /// An unlisted option may have taken a `--` or another option as its value, and left this word an option.
    fn could_be_option(&mut self, word: &Word) {
        if self.has_unlisted
            && word.could_start_with("-")
            && !word.is("--")
            && !self.program.takes_any_option()
        {
            let effect = self.program.usage(std::slice::from_ref(word)).effect;
            self.usage.require(effect <= self.program.effect, OPTION);
        }
    }

    fn long(&mut self, word: &Word) {
        let (name, attached) = match word.start().split_once('=') {
            Some((name, _)) => (name, Some(word.after(name.len() + 1))),
            None if word.literal().is_some() => (word.start(), None),
            None => return self.unfinished(),
        };
        match (self.program.role_of(name), attached) {
            (None, None) if lists(self.program.paired, name) => {
                self.value(name, Role::Text, None);
                self.value(name, Role::Text, None);
            }
            (Some(role), attached) => self.value(name, role, attached),
            (None, attached) => {
                self.flag(name);
                if let Some(value) = attached {
                    self.usage.add(value.clone(), Role::Mention);
                    self.parsed.options.push((name.to_owned(), Some(value)));
                }
            }
        }
    }

    fn cluster(&mut self, word: &Word) {
        for (at, letter) in word.start().char_indices().skip(1) {
            let name = format!("-{letter}");
            let attached = || word.after(at + letter.len_utf8());
            if lists(self.program.suffixed, &name) {
                return self.value(&name, Role::Text, Some(attached()));
            }
            if let Some(role) = self.program.role_of(&name) {
                return self.value(&name, role, Some(attached()).filter(|value| !value.is("")));
            }
            self.flag(&name);
        }
        if word.literal().is_none() {
            self.unfinished();
        }
    }

    /// An option whose name ends in an expansion could be any option, with any value.
    fn unfinished(&mut self) {
        let is_harmless = self.program.takes_any_option() && self.program.operands <= Role::Look;
        self.usage.require(is_harmless, HIDDEN);
    }

    fn flag(&mut self, name: &str) {
        self.usage.require(self.program.is_harmless_flag(name), OPTION);
        self.has_unlisted |= !lists(self.program.flags, name);
        if self.parsed.options.last().is_none_or(|(last, _)| last != name) {
            self.parsed.options.push((name.to_owned(), None));
        }
    }

    fn value(&mut self, name: &str, role: Role, attached: Option<Word>) {
        let is_attached = attached.is_some();
        let Some(value) = attached.or_else(|| self.rest.next().cloned()) else {
            return self.usage.require(role == Role::Text, OPTION);
        };
        if !is_attached {
            self.could_be_option(&value);
        }
        // BSD programs and awk stop at their first operand, so what follows it is a file or a script.
        if self.program.operands == Role::Read && self.parsed.operands.iter().any(|word| !word.is("")) {
            self.usage.add(value.clone(), Role::Mention);
            self.usage.require(!self.program.takes_code || name == "-i", OPTION);
        }
        // If the value becomes several words, or none, other words change their meaning.
        if !is_attached && value.shape() == Shape::Many {
            self.usage.add(value.clone(), self.program.operands.max(role));
            self.usage.require(
                self.program.takes_any_option() || !value.could_start_with("-") || value.has_extension(),
                HIDDEN,
            );
        } else if is_attached && value.is_unknown() {
            // If it is empty, the option takes the next word instead.
            self.usage.require(name.starts_with("--") || !value.start().is_empty(), HIDDEN);
        }
        self.usage.add(value.clone(), role);
        self.parsed.options.push((name.to_owned(), Some(value)));
    }
}
