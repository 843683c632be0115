//! Finds the entries whose name or glob matches a tool, without visiting the others.

use std::collections::HashMap;

use globset::{Glob, GlobBuilder, GlobSet};

use crate::problem::{Finding, Span};
use crate::words::quote;

/// Values, each filed under a tool name, a glob or `"*"`.
#[derive(Debug)]
pub(crate) struct Names<T> {
    items: Vec<(Pattern, T)>,
    exact: HashMap<String, Vec<usize>>,
    globs: GlobSet,
    /// For each glob in the set, its place in `items`.
    glob_items: Vec<usize>,
    wildcards: Vec<usize>,
}

/// A name or glob as written.
#[derive(Debug)]
pub(crate) struct Pattern {
    pub(crate) text: String,
    pub(crate) span: Span,
}

impl<T> Names<T> {
    /// Indexes `items`, adding to `errors` for each glob that does not compile.
    pub(crate) fn new(items: Vec<(Pattern, T)>, errors: &mut Vec<Finding>) -> Self {
        let mut exact = HashMap::<String, Vec<usize>>::new();
        let (mut globs, mut glob_items, mut wildcards) = (Vec::new(), Vec::new(), Vec::new());
        let mut last_glob = Span::START;
        for (index, (pattern, _)) in items.iter().enumerate() {
            if pattern.is_wildcard() {
                wildcards.push(index);
            } else if pattern.is_exact() {
                exact.entry(pattern.text.clone()).or_default().push(index);
            } else {
                match pattern.glob() {
                    Ok(glob) => {
                        globs.push(glob);
                        glob_items.push(index);
                        last_glob = pattern.span;
                    }
                    Err(error) => errors.push(Finding::new(
                        pattern.span,
                        format!("{} is not a valid glob: {}", quote(&pattern.text), error.kind()),
                        "to match one of * ? [ { itself, put it in square brackets",
                    )),
                }
            }
        }
        let globs = GlobSet::new(globs).unwrap_or_else(|_| {
            errors.push(Finding::new(
                last_glob,
                "the globs are too large to compile",
                "use fewer or simpler ones",
            ));
            GlobSet::empty()
        });
        Self { items, exact, globs, glob_items, wildcards }
    }

    /// The exact name first, then globs in file order, then `"*"`.
    pub(crate) fn matching<'a>(&'a self, tool: &str) -> impl Iterator<Item = &'a (Pattern, T)> + use<'a, T> {
        let exact = self.exact.get(tool).into_iter().flatten();
        let globs = if self.globs.is_empty() { Vec::new() } else { self.globs.matches(tool) };
        let globs = globs.into_iter().filter_map(move |glob| self.glob_items.get(glob));
        exact.chain(globs).chain(&self.wildcards).filter_map(move |&index| self.items.get(index))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &(Pattern, T)> {
        self.items.iter()
    }
}

impl Pattern {
    pub(crate) fn is_wildcard(&self) -> bool {
        self.text == "*"
    }

    pub(crate) fn is_exact(&self) -> bool {
        !self.text.contains(['*', '?', '[', '{'])
    }

    fn glob(&self) -> Result<Glob, globset::Error> {
        // A tool's name is no file path, so `**` gets no meaning of its own.
        let mut letters: Vec<char> = self.text.chars().collect();
        letters.dedup_by(|a, b| *a == '*' && *b == '*');
        let text: String = letters.into_iter().collect();
        GlobBuilder::new(&text)
            .literal_separator(false)
            .backslash_escape(false)
            .empty_alternates(true)
            .build()
    }
}
