//! What is wrong with a file or an evaluation, and where.

use std::fmt;

use regorus::unstable::Span;

/// A mistake in a Rego file. It displays as `LINE:COLUMN: why`, which is how the host reads a place.
#[derive(Debug)]
pub struct Mistake {
    pub(crate) place: Option<(u32, u32)>,
    pub(crate) why: String,
}

impl Mistake {
    pub(crate) fn new(why: impl Into<String>) -> Self {
        Self { place: None, why: why.into() }
    }

    pub(crate) fn at(span: &Span, why: impl Into<String>) -> Self {
        Self { place: Some((span.line, span.col)), why: why.into() }
    }

    /// Adds the remedy to a syntax error on a line that uses another version's syntax.
    pub(crate) fn with_syntax_hint(mut self, source: &str) -> Self {
        let line = self.place.and_then(|(line, _)| source.lines().nth((line as usize).checked_sub(1)?));
        if self.why.contains("keyword is required") {
            self.why += ". This looks like Rego v0, which `opa fmt --write --v0-v1 FILE` converts to v1";
        } else if line.is_some_and(|line| line.contains("$\"") || line.contains("$`")) {
            self.why = "template strings are not supported; use `sprintf`".into();
        }
        self
    }
}

/// regorus gives its errors only as text: `--> FILE:LINE:COLUMN`, an excerpt, and then `error: why`.
impl From<anyhow::Error> for Mistake {
    fn from(error: anyhow::Error) -> Self {
        let text = format!("{error:#}");
        let place = text.lines().find_map(|line| {
            let mut parts = line.strip_prefix("--> ")?.rsplit(':').map(str::parse::<u32>);
            let column = parts.next()?.ok()?;
            Some((parts.next()?.ok()?, column.max(1)))
        });
        let mut causes = text.lines().filter_map(|line| line.strip_prefix("error: "));
        let why = causes.find(|why| !why.is_empty()).unwrap_or(text.trim());
        // What follows these words is a dump of values, which may be data that the agent must not read.
        let dumps = [". Got ", " Got `", " (path ", " outputs {", " outputs Set", ": `", "\n"];
        let end = dumps.iter().filter_map(|words| why.find(words)).min().unwrap_or(why.len());
        let mut why = why[..end].trim_end_matches([':', '.', ' ']).to_owned();
        // Some messages end by pointing at a second excerpt.
        if let Some(other) = text.lines().filter_map(|line| line.strip_prefix("--> ")).nth(1)
            && (why.ends_with(" at") || why.ends_with(" earlier"))
        {
            why = format!("{} at {other}", why.trim_end_matches(" at"));
        }
        Self { place, why }
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.place {
            Some((line, column)) => write!(formatter, "{line}:{column}: {}", self.why),
            None => formatter.write_str(&self.why),
        }
    }
}
