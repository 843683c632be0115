//! What can be known about a word before the shell expands it.

/// One word of a command, with its quotes removed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Word {
    /// The whole word if it is literal; otherwise what every word that it becomes starts with.
    start: String,
    shape: Shape,
}

/// What a word becomes when it is expanded, from most to least certain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Shape {
    #[default]
    Literal,
    /// Exactly one word, as `"$x"` does.
    One,
    /// Any number of words, as `$x` and `*.rs` do.
    Many,
}

impl Word {
    pub(crate) fn new(start: &str, shape: Shape) -> Self {
        Self { start: start.to_owned(), shape }
    }

    /// The word's text, if no expansion can change it.
    pub(crate) fn literal(&self) -> Option<&str> {
        (self.shape == Shape::Literal).then_some(&self.start)
    }

    pub(crate) fn start(&self) -> &str {
        &self.start
    }

    pub(crate) fn shape(&self) -> Shape {
        self.shape
    }

    pub(crate) fn is(&self, text: &str) -> bool {
        self.literal() == Some(text)
    }

    pub(crate) fn could_be(&self, text: &str) -> bool {
        self.literal().map_or_else(|| text.starts_with(&self.start), |literal| literal == text)
    }

    pub(crate) fn could_start_with(&self, text: &str) -> bool {
        self.start.starts_with(text) || self.could_be(text)
    }

    /// The word as a literal, with its unknown part replaced by a character that no command holds.
    pub(crate) fn settled(&self) -> Self {
        match self.shape {
            Shape::Literal => self.clone(),
            _ => Self { start: format!("{}\0", self.start), shape: Shape::Literal },
        }
    }

    pub(crate) fn push(&mut self, text: &str) {
        if self.shape == Shape::Literal {
            self.start.push_str(text);
        }
    }

    /// Records that the rest of the word is unknown.
    pub(crate) fn blur(&mut self, shape: Shape) {
        self.shape = self.shape.max(shape);
    }

    /// Records that all but the first `known` bytes are unknown.
    pub(crate) fn blur_from(&mut self, known: usize, shape: Shape) {
        self.start.truncate(known);
        self.blur(shape);
    }
}

/// A program's name as a lenient file system sees it: no folder, no `.exe`, no case.
pub(crate) fn program_name(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase();
    name.strip_suffix(".exe").map(str::to_owned).unwrap_or(name)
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
