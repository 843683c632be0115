//! Cedar's errors as one line of text, with their place.

use std::error::Error;
use std::iter;

use cedar_policy::EvaluationError;
use miette::Diagnostic;

/// Describes an error in the policy file as `LINE:COLUMN: why`, which the host reports at that line.
pub(crate) fn in_source(source: &str, error: &dyn Diagnostic) -> String {
    match offset(error) {
        Some(offset) => at(source, offset, &explained(error)),
        None => explained(error),
    }
}

pub(crate) fn at(source: &str, offset: usize, why: &str) -> String {
    let (line, column) = position(source, offset);
    format!("{line}:{column}: {why}")
}

/// The place does not come first here, since the host would take it for a line of the policy file.
pub(crate) fn in_schema(schema: &str, error: &dyn Diagnostic) -> String {
    let place = offset(error).map(|offset| format!(", line {}", position(schema, offset).0));
    format!("`schema`{}: {}", place.unwrap_or_default(), explained(error))
}

/// Cedar's type errors name neither the value nor a remedy, but they point at the value in the source.
pub(crate) fn in_evaluation(source: &str, error: &EvaluationError) -> String {
    let text = error.to_string();
    let (EvaluationError::TypeError(_), Some(value)) = (error, request_value(source, error)) else {
        return text;
    };
    let wants_decimal = text.ends_with("expected decimal, got long");
    let remedy = if wants_decimal && !value.starts_with("context") {
        ". Write that attribute as a decimal in the entities file".to_owned()
    } else if wants_decimal || text.ends_with("got decimal") {
        format!(
            ". Operators such as `>` take only whole numbers. To accept fractions, the file must compare this \
             value only with decimals, as in `{value}.greaterThan(decimal(\"100.0\"))`"
        )
    } else {
        String::new()
    };
    format!("{text}, for `{value}`{remedy}")
}

/// Returns the text that an error points at, if it reads from the request. The agent sees no other part of the file.
fn request_value<'a>(source: &'a str, error: &dyn Diagnostic) -> Option<&'a str> {
    let label = error.labels()?.next()?;
    let text = source.get(label.offset()..label.offset() + label.len())?;
    // The receiver of a method has the place of the whole call.
    let receiver = text.split_once('(').and_then(|(callee, _)| callee.rsplit_once('.'));
    let text = receiver.map_or(text, |(receiver, _)| receiver.trim_end());
    let is_path = !text.contains(['(', '\n', '=', '<', '>', '&', '|', '+', '*']);
    (is_path && ["context", "principal", "resource"].iter().any(|root| text.starts_with(root)))
        .then_some(text)
}

/// Joins an error with its causes, its label and Cedar's advice, any of which may hold the useful part.
pub(crate) fn explained(error: &dyn Diagnostic) -> String {
    let causes =
        iter::successors(error.source(), |cause: &&dyn Error| (*cause).source()).map(ToString::to_string);
    let labels = error.labels().into_iter().flatten().filter_map(|label| label.label().map(str::to_owned));
    let mut text = error.to_string();
    for part in causes.chain(labels).chain(error.help().map(|help| help.to_string())) {
        if !text.contains(&part) {
            text = format!("{text}: {part}");
        }
    }
    text
}

pub(crate) fn offset(error: &dyn Diagnostic) -> Option<usize> {
    Some(error.labels()?.next()?.offset())
}

/// Returns the line and the column of a byte offset, both counted from 1.
fn position(source: &str, offset: usize) -> (usize, usize) {
    let before = &source[..source.floor_char_boundary(offset)];
    let line = before.rsplit('\n').next().unwrap_or_default();
    (before.matches('\n').count() + 1, line.chars().count() + 1)
}
