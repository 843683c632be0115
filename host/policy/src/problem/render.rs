//! Draws a problem for a terminal. miette only ever sees a short, escaped excerpt of the file.

use std::fmt::Display;
use std::ops::Range;

use callgate_mcp::printable;
use miette::{
    Diagnostic, GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteError, MietteSpanContents,
    Severity, SourceCode, SourceSpan, SpanContents,
};

use super::Problem;

/// How many characters are shown before the marked text, of it, and after it.
const REACH: usize = 60;
const WITHHELD: &str = "(not shown: this line may hold a secret)";

pub(super) fn report(problem: &Problem, colour: bool) -> String {
    let theme = if colour { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
    let handler = GraphicalReportHandler::new_themed(theme).with_links(false).with_wrap_lines(false);
    let mut report = String::new();
    match handler.render_report(&mut report, &Excerpt::of(problem)) {
        Ok(()) => report,
        Err(_) => format!("{problem}\n"),
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{}", .problem.message)]
struct Excerpt {
    problem: Problem,
    text: String,
    marked: Range<usize>,
}

impl Excerpt {
    fn of(problem: &Problem) -> Self {
        let span = problem.location.span;
        if problem.location.source.private.contains(span.line) {
            return Self { problem: problem.clone(), text: WITHHELD.to_owned(), marked: 0..WITHHELD.len() };
        }
        let line = problem.location.source.text.lines().nth(span.line.saturating_sub(1)).unwrap_or_default();
        let before = span.column.saturating_sub(1);
        let skipped = before.saturating_sub(REACH);
        let mut letters = line.chars().skip(skipped).map(|letter| if letter == '\t' { ' ' } else { letter });
        let mut next =
            |count: usize| printable(&letters.by_ref().take(count).collect::<String>()).into_owned();

        let mut text = if skipped > 0 { "…".to_owned() } else { String::new() };
        text.push_str(&next(before - skipped));
        let start = text.len();
        text.push_str(&next(span.width.clamp(1, REACH)));
        if text.len() == start {
            // Past the end of the line there is nothing else to underline.
            text.push(' ');
        }
        let marked = start..text.len();
        text.push_str(&next(REACH));
        if !next(1).is_empty() {
            text.push('…');
        }
        Self { problem: problem.clone(), text, marked }
    }
}

impl Diagnostic for Excerpt {
    fn severity(&self) -> Option<Severity> {
        Some(if self.problem.warning { Severity::Warning } else { Severity::Error })
    }

    fn help<'a>(&'a self) -> Option<Box<dyn Display + 'a>> {
        Some(Box::new(&self.problem.fix))
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(self)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        Some(Box::new(std::iter::once(LabeledSpan::underline(self.marked.clone()))))
    }
}

impl SourceCode for Excerpt {
    fn read_span<'a>(
        &'a self,
        _span: &SourceSpan,
        _lines_before: usize,
        _lines_after: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let location = &self.problem.location;
        Ok(Box::new(MietteSpanContents::new_named(
            location.source.name.clone(),
            self.text.as_bytes(),
            SourceSpan::from(0..self.text.len()),
            location.line().saturating_sub(1),
            location.column().saturating_sub(1),
            1,
        )))
    }
}
