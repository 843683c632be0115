//! An entry of `allow` or `deny`. An unknown word never matches for `allow`, and may for `deny`.

use std::fmt;

use serde::Deserialize;

use crate::parse;
use crate::word::{Shape, Word, program_name, quoted};

/// One bit of a `u64` tracks each word.
const MAX_WORDS: usize = 32;
/// `-rf` is a cluster of options; anything longer, such as `-delete`, is taken for a name.
const MAX_CLUSTER: usize = 3;

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Pattern {
    program: String,
    arguments: Vec<String>,
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut words = parse::literal_words(&text).unwrap_or_default().into_iter();
        match words.next() {
            Some(program) if words.len() < MAX_WORDS => Ok(Self { program, arguments: words.collect() }),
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

    /// Whether this entry is the whole command, and more than a program's name.
    pub(crate) fn spells_out(&self, program: &str, arguments: &[Word]) -> bool {
        !arguments.is_empty() && self.arguments.len() == arguments.len() && self.allows(program, arguments)
    }

    /// Whether the command could mean these words. `name` comes from [`program_name`].
    pub(crate) fn denies(&self, name: &str, arguments: &[Word]) -> bool {
        if program_name(&self.program) != name {
            return false;
        }
        let (options, operands): (Vec<&str>, Vec<&str>) =
            self.arguments.iter().map(String::as_str).partition(|word| word.starts_with('-'));
        options.iter().all(|option| could_have_option(arguments, option)) && could_lead(arguments, &operands)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.program)?;
        self.arguments.iter().try_for_each(|word| write!(formatter, " {word}"))
    }
}

/// Whether `operands` could be the first arguments that are neither options nor their values.
///
/// Nothing says which options take a value, so both readings are followed at once: bit `n` of `readings`
/// is set while some reading has matched `n` operands.
fn could_lead(arguments: &[Word], operands: &[&str]) -> bool {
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
            if reached & (1 << index) != 0 && word.could_be(operand) {
                next |= 2 << index;
            }
        }
        readings = next;
        after_option = option;
    }
    readings & complete != 0
}

/// Whether an option could be anywhere among the arguments, clustered or abbreviated.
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
    let letters = option.trim_start_matches('-');
    let clusters = || literals().filter(|word| word.starts_with('-') && !word.starts_with("--"));
    (1..=MAX_CLUSTER).contains(&letters.len())
        && letters.chars().all(|letter| clusters().any(|cluster| cluster.contains(letter)))
}
