//! What can be known about a word before the shell expands it.

use std::rc::Rc;

use crate::syntax::List;

/// One word of a command, with its quotes removed.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Word {
    parts: Vec<Part>,
    /// Whether it is one word although a part is a glob, as `"$file"` is in a loop over `*.rs`.
    is_single: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Part {
    Text(String),
    /// An unquoted `*`.
    Star,
    /// An unquoted `?`, or a class such as `[a-z]`.
    AnyCharacter,
    /// A name at any depth that matches one of these patterns, as `find` prints them. It can be a hidden file's.
    Found(Vec<String>),
    /// A leading `~`, or `$HOME`.
    Home,
    /// The folder that the server starts the command in, as an absolute path.
    Start,
    /// A number, date or the like: one word, which is neither an option nor a secret file's name.
    Token,
    /// A commit or branch that git prints. It may print none.
    Revision,
    /// Braces, such as `{a,b}`.
    Choice(Vec<String>),
    /// Only the parser makes this and the next. The walk replaces them with what it knows of their values.
    Variable {
        name: String,
        form: Form,
        shape: Shape,
    },
    Output {
        script: Rc<List>,
        shape: Shape,
    },
    /// The pipe that stands for `<(...)`.
    Pipe(Rc<List>),
    Unknown(Shape),
}

/// What an expansion takes from a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Value,
    /// Something made from the value, as in `${name%.rs}`.
    Derived,
}

/// What a word becomes when it is expanded, from most to least certain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Shape {
    Literal,
    /// Exactly one word, as `"$x"` does.
    One,
    /// Any number of words, as `$x` and `*.rs` do.
    Many,
}

impl Part {
    fn shape(&self) -> Shape {
        match self {
            Self::Text(_) => Shape::Literal,
            Self::Home | Self::Start | Self::Token | Self::Pipe(_) => Shape::One,
            Self::Star | Self::AnyCharacter | Self::Found(_) | Self::Choice(_) | Self::Revision => {
                Shape::Many
            }
            Self::Variable { shape, .. } | Self::Output { shape, .. } | Self::Unknown(shape) => *shape,
        }
    }

    fn is_unknown(&self) -> bool {
        matches!(self, Self::Variable { .. } | Self::Output { .. } | Self::Unknown(_))
    }
}

impl Word {
    pub(crate) fn new(text: &str) -> Self {
        Part::Text(text.to_owned()).into()
    }

    pub(crate) fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// The word's text, if no expansion can change it.
    pub(crate) fn literal(&self) -> Option<&str> {
        match self.parts.as_slice() {
            [] => Some(""),
            [Part::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// The whole word if it is literal; otherwise what every word that it becomes starts with.
    pub(crate) fn start(&self) -> &str {
        // A value that is split into fields can start new words.
        let is_split = |part: &Part| part.is_unknown() && part.shape() == Shape::Many;
        match self.parts.first() {
            _ if self.parts.iter().any(is_split) => "",
            Some(Part::Text(text)) => text,
            Some(Part::Home | Part::Start | Part::Pipe(_)) => "/",
            _ => "",
        }
    }

    pub(crate) fn shape(&self) -> Shape {
        let shape = self.parts.iter().map(Part::shape).max().unwrap_or(Shape::Literal);
        if self.is_single { shape.min(Shape::One) } else { shape }
    }

    pub(crate) fn single(self) -> Self {
        Self { is_single: true, ..self }
    }

    /// About how many bytes it holds.
    pub(crate) fn size(&self) -> usize {
        let size = |part: &Part| match part {
            Part::Text(text) => text.len(),
            Part::Choice(texts) | Part::Found(texts) => texts.iter().map(|text| text.len() + 8).sum(),
            _ => 8,
        };
        self.parts.iter().map(size).sum()
    }

    /// Whether some of it could be any text at all.
    pub(crate) fn is_unknown(&self) -> bool {
        self.parts.iter().any(Part::is_unknown)
    }

    /// Whether it holds the output of a command that may print nothing.
    pub(crate) fn could_vanish(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Found(_) | Part::Revision))
    }

    pub(crate) fn is_glob(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Star | Part::AnyCharacter | Part::Found(_)))
    }

    pub(crate) fn is(&self, text: &str) -> bool {
        self.literal() == Some(text)
    }

    pub(crate) fn could_be(&self, text: &str) -> bool {
        self.literal().map_or_else(|| text.starts_with(self.start()), |literal| literal == text)
    }

    pub(crate) fn could_start_with(&self, text: &str) -> bool {
        self.start().starts_with(text) || self.could_be(text)
    }

    /// Whether every word that it becomes ends in an extension, so that none is a bare option such as `-o`.
    pub(crate) fn has_extension(&self) -> bool {
        let ends_so = |text: &str| {
            text.rsplit_once('.')
                .is_some_and(|(_, end)| !end.is_empty() && end.chars().all(char::is_alphanumeric))
        };
        match self.parts.last() {
            _ if self.is_unknown() => false,
            Some(Part::Text(end)) => ends_so(end),
            Some(Part::Found(ends)) => ends.iter().all(|end| ends_so(end)),
            _ => false,
        }
    }

    /// The word as a literal, with its unknown part replaced by a character that no command holds.
    pub(crate) fn settled(&self) -> Self {
        Self::new(&self.literal().map_or_else(|| format!("{}\0", self.start()), str::to_owned))
    }

    /// The word without the first `bytes` of its [`start`](Self::start).
    pub(crate) fn after(&self, bytes: usize) -> Self {
        let mut word = Self::new(self.start().get(bytes..).unwrap_or_default());
        word.extend(self.parts.iter().skip(1).cloned());
        Self { is_single: self.is_single, ..word }
    }

    pub(crate) fn push(&mut self, text: &str) {
        match self.parts.last_mut() {
            Some(Part::Text(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.parts.push(Part::Text(text.to_owned())),
        }
    }

    pub(crate) fn add(&mut self, part: Part) {
        match part {
            Part::Text(text) => self.push(&text),
            part => self.parts.push(part),
        }
    }

    /// The name and value in `NAME=value`, if the word is that.
    pub(crate) fn as_assignment(&self) -> Option<(&str, Self)> {
        let (name, _) = self.start().split_once('=').filter(|(name, _)| is_variable_name(name))?;
        Some((name, self.after(name.len() + 1)))
    }
}

impl From<Part> for Word {
    fn from(part: Part) -> Self {
        Self::from_iter([part])
    }
}

impl FromIterator<Part> for Word {
    fn from_iter<I: IntoIterator<Item = Part>>(parts: I) -> Self {
        let mut word = Self::default();
        word.extend(parts);
        word
    }
}

impl Extend<Part> for Word {
    fn extend<I: IntoIterator<Item = Part>>(&mut self, parts: I) {
        parts.into_iter().for_each(|part| self.add(part));
    }
}

pub(crate) fn is_variable_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// A program's name as a lenient file system sees it: no folder, no `.exe`, no case.
pub(crate) fn program_name(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase();
    name.strip_suffix(".exe").map(str::to_owned).unwrap_or(name)
}

/// Whether a list of names with spaces between them has this one.
pub(crate) fn lists(names: &str, name: &str) -> bool {
    names.split_ascii_whitespace().any(|listed| listed == name)
}

/// Quotes the start of some text for a reason, with control characters escaped.
pub(crate) fn quoted(text: &str) -> String {
    const SHOWN: usize = 60;
    let mut shown = String::from("`");
    for (index, c) in text.chars().enumerate() {
        match c {
            _ if index == SHOWN => return shown + "...`",
            ' '..='~' => shown.push(c),
            _ => shown.extend(c.escape_default()),
        }
    }
    shown + "`"
}
