//! `${VAR}` and `${VAR:-default}`.

use super::Reader;
use crate::environment::Variables;
use crate::problem::{Finding, Span};
use crate::words::quote;
use crate::yaml::Node;

/// The longest string, once its variables are expanded.
const MAX_BYTES: usize = 1 << 20;

/// A string with its variables expanded.
#[derive(Default)]
pub(super) struct Expanded {
    pub(super) text: String,
    /// The variables that it uses.
    pub(super) names: Vec<String>,
    /// Whether the text depends on an environment that is not known, so that it cannot be checked.
    pub(super) provisional: bool,
}

impl Reader {
    /// Any scalar, as text.
    pub(super) fn expand(&mut self, node: &Node, variables: Variables<'_>) -> Option<Expanded> {
        let Some(written) = node.text() else {
            return self.expected(node, "text", "put it in quotes");
        };
        expand(node.span, written, variables).map_err(|error| self.errors.push(error)).ok()
    }

    /// For what cannot be blank.
    pub(super) fn filled(&mut self, node: &Node, variables: Variables<'_>) -> Option<Expanded> {
        let value = self.expand(node, variables)?;
        if value.provisional || !value.text.trim().is_empty() {
            return Some(value);
        }
        let fix = match value.names.first() {
            Some(name) => format!("give the variable {} a value", quote(name)),
            None => "write a value".to_owned(),
        };
        self.fail(node.span, "this value is empty", fix)
    }
}

/// Expands a text that was kept as written.
pub(crate) fn expand_text(
    written: &str,
    variables: &dyn Fn(&str) -> Option<String>,
) -> Result<String, String> {
    expand(Span::START, written, Some(variables)).map(|expanded| expanded.text).map_err(|error| error.message)
}

/// The names of the variables that a scalar uses.
pub(super) fn variables_in(node: &Node) -> Vec<String> {
    expand(node.span, node.text().unwrap_or_default(), None).unwrap_or_default().names
}

/// A variable's value is taken as it is, and never expanded in turn.
fn expand(span: Span, written: &str, variables: Variables<'_>) -> Result<Expanded, Finding> {
    let error = |message: &str, fix: &str| Finding::new(span, message, fix);
    let mut expanded = Expanded::default();
    let mut rest = written;
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            expanded.text.extend([before, "${"]);
            rest = after;
            continue;
        }
        let (name, default, after) = reference(after).ok_or_else(|| {
            error("this `${` starts no variable", "write `${NAME}` or `${NAME:-default}`, or `$${` for `${`")
        })?;
        let value = match (variables.and_then(|lookup| lookup(name)), default) {
            (Some(value), Some(default)) if value.is_empty() => default.to_owned(),
            (Some(value), _) => value,
            (None, Some(default)) => default.to_owned(),
            (None, None) if variables.is_none() => format!("${{{name}}}"),
            (None, None) => {
                let message = format!("the variable {} is not set", quote(name));
                return Err(error(&message, "set it, or give a default as in `${NAME:-default}`"));
            }
        };
        expanded.text.extend([before, value.as_str()]);
        expanded.names.push(name.to_owned());
        expanded.provisional = variables.is_none();
        if expanded.text.len() > MAX_BYTES {
            let message = format!("this value expands to more than {} MiB", MAX_BYTES >> 20);
            return Err(error(&message, "shorten it"));
        }
        rest = after;
    }
    expanded.text.push_str(rest);
    if expanded.text.contains('\0') {
        return Err(error("this value contains a NUL character", "remove it"));
    }
    Ok(expanded)
}

/// Splits what follows `${` into the name, the default, and the text after `}`.
fn reference(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let (inside, after) = text.split_once('}')?;
    let (name, default) =
        inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
    let well_formed = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
        && !inside.contains("${");
    well_formed.then_some((name, default, after))
}
