//! YAML values as JSON. Numbers go across as text, so none is rounded.

use callgate_mcp::Json;

use super::{Node, Value};
use crate::problem::Finding;
use crate::words::quote;

impl Node {
    pub(crate) fn to_json(&self) -> Result<Json, Finding> {
        match &self.value {
            Value::Null => Ok(Json::null()),
            Value::Scalar { text, plain: false } => Ok(Json::string(text)),
            Value::Scalar { text, plain: true } => plain(text).ok_or_else(|| {
                let message = format!("{} is not a number that every reader takes the same way", quote(text));
                Finding::new(
                    self.span,
                    message,
                    "write it in decimal with no leading zero, or quote it as a string",
                )
            }),
            Value::List(items) => {
                Ok(Json::array(items.iter().map(Node::to_json).collect::<Result<Vec<_>, _>>()?))
            }
            Value::Map(members) => {
                let members =
                    members.iter().map(|member| member.value.to_json().map(|value| (&*member.key, value)));
                Ok(Json::object(members.collect::<Result<Vec<_>, _>>()?))
            }
        }
    }
}

/// `None` for what looks like a number but has no one JSON value: `.inf`, `.nan`, `0755`.
fn plain(text: &str) -> Option<Json> {
    match text {
        "true" | "True" | "TRUE" => Some(Json::from(true)),
        "false" | "False" | "FALSE" => Some(Json::from(false)),
        _ if [".inf", ".nan"].iter().any(|word| word.eq_ignore_ascii_case(unsigned(text))) => None,
        _ => match number(text) {
            Some(number) => Json::parse(number).ok(),
            None => Some(Json::string(text)),
        },
    }
}

/// Respells `+5`, `.5`, `5.`, `1_000` and `0x1f` for JSON; `None` if `text` is no number.
fn number(text: &str) -> Option<String> {
    let sign = if text.starts_with('-') { "-" } else { "" };
    if !unsigned(text).starts_with(|first: char| first.is_ascii_digit() || first == '.') {
        return None;
    }
    let text = unsigned(text).replace('_', "");
    for (prefix, radix) in [("0x", 16), ("0o", 8), ("0b", 2)] {
        if let Some(digits) = text.strip_prefix(prefix) {
            return u64::from_str_radix(digits, radix).ok().map(|number| format!("{sign}{number}"));
        }
    }
    // Only the grammar of Rust's floats is wanted here, not the value.
    text.parse::<f64>().ok()?;
    let (decimal, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
    let zero = if decimal.starts_with('.') { "0" } else { "" };
    Some(format!("{sign}{zero}{}{exponent}", decimal.trim_end_matches('.')))
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}
