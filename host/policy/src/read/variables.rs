//! `${VAR}` and `${VAR:-default}`, and a header's `${caller.id}` and `${caller.claims.NAME}`.

use super::Reader;
use crate::environment::Variables;
use crate::header_template::CallerValue;
use crate::problem::{Finding, Span};
use crate::words::quote;
use crate::yaml::Node;

/// The longest string, once its variables are expanded.
const MAX_BYTES: usize = 1 << 20;
const MAX_CALLER_VALUES: usize = 16;

/// A string with its variables expanded.
#[derive(Default)]
pub(super) struct Expanded {
    /// All of it, or what follows the last of `caller_values`.
    pub(super) text: String,
    /// Each `${caller...}`, after the text that comes before it.
    pub(super) caller_values: Vec<(String, CallerValue)>,
    /// The variables that it uses.
    pub(super) names: Vec<String>,
    /// Whether the text depends on an environment that is not known, so that it cannot be checked.
    pub(super) provisional: bool,
}

impl Expanded {
    /// The pieces of text around the caller's values.
    pub(super) fn texts(&self) -> impl Iterator<Item = &String> {
        self.caller_values.iter().map(|(text, _)| text).chain([&self.text])
    }
}

impl Reader {
    /// Any scalar, as text.
    pub(super) fn expand(&mut self, node: &Node, variables: Variables<'_>) -> Option<Expanded> {
        let value = self.expand_for_caller(node, variables)?;
        if !value.caller_values.is_empty() {
            let message = "a caller's id and claims work only in a server's `headers`";
            return self.fail(node.span, message, "remove it, or write `$${` for a plain `${`");
        }
        Some(value)
    }

    /// The same, for a value that may have the caller's id and claims in it.
    pub(super) fn expand_for_caller(&mut self, node: &Node, variables: Variables<'_>) -> Option<Expanded> {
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
        if let Some(after) = after.strip_prefix("caller.") {
            let (value, after) = caller_value(after).ok_or_else(|| {
                let fix = "write `${caller.id}` or `${caller.claims.NAME}`, with no default";
                error("this names nothing that a caller has", fix)
            })?;
            if expanded.caller_values.len() == MAX_CALLER_VALUES {
                return Err(error(
                    &format!("this has more than {MAX_CALLER_VALUES} of a caller's values"),
                    "use fewer",
                ));
            }
            expanded.caller_values.push((std::mem::take(&mut expanded.text) + before, value));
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

/// Splits what follows `${caller.` into the value that it names, and the text after `}`.
fn caller_value(text: &str) -> Option<(CallerValue, &str)> {
    let (inside, after) = text.split_once('}')?;
    if inside == "id" {
        return Some((CallerValue::Id, after));
    }
    let name = inside.strip_prefix("claims.")?;
    let well_formed = !name.is_empty() && name.trim() == name && !name.contains(":-") && !name.contains("${");
    well_formed.then(|| (CallerValue::Claim(name.to_owned()), after))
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
