//! The arguments that a tool wants repeated in `Mcp-Param-*` headers.

use std::borrow::Cow;

use super::{compare, decoded, encode};
use crate::{Json, Kind};

const MAX_MIRRORS: usize = 64;
const MAX_DEPTH: usize = 32;

/// The properties of one tool that have a valid `x-mcp-header`.
#[derive(Clone, Debug, Default)]
pub struct Mirrors(Vec<Mirror>);

#[derive(Clone, Debug)]
struct Mirror {
    header: String,
    path: Vec<String>,
}

impl Mirrors {
    /// Reads one entry of `tools/list`. Invalid marks are left out, as are those that share a header.
    pub fn of(tool_definition: &Json) -> Self {
        let mut found = Vec::new();
        if let Some(schema) = tool_definition.get("inputSchema") {
            collect(&schema, &mut Vec::new(), &mut found);
        }
        let is_unique =
            |mirror: &&Mirror| found.iter().filter(|other| other.header == mirror.header).count() == 1;
        Self(found.iter().filter(is_unique).cloned().collect())
    }

    /// Whether the tool wants no headers.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The headers for a call: lower-case names, with encoded values.
    pub fn headers(&self, arguments: &Json) -> Vec<(String, String)> {
        let header = |mirror: &Mirror| {
            let text = text_of(&mirror.value_in(arguments)?)?;
            Some((mirror.header.clone(), encode(&text).into_owned()))
        };
        self.0.iter().filter_map(header).collect()
    }

    /// Checks that each header is there exactly when its argument is, and says the same.
    pub fn check(&self, arguments: &Json, get: impl Fn(&str) -> Vec<Vec<u8>>) -> Result<(), String> {
        self.0.iter().try_for_each(|mirror| {
            let value = mirror.value_in(arguments);
            let text = value.as_ref().and_then(text_of);
            compare(&mirror.header, decoded(&mirror.header, &get)?, text.is_some(), |sent| {
                text.as_deref() == Some(sent) || value.is_some_and(|value| is_same_number(&value, sent))
            })
        })
    }
}

impl Mirror {
    fn value_in(&self, arguments: &Json) -> Option<Json> {
        self.path.iter().try_fold(arguments.clone(), |value, key| value.get(key))
    }
}

/// Only a chain of `properties` leads to a valid mark.
fn collect(schema: &Json, path: &mut Vec<String>, found: &mut Vec<Mirror>) {
    let Some(properties) = schema.get("properties").filter(|_| path.len() < MAX_DEPTH) else { return };
    for (name, property) in properties.members() {
        if found.len() == MAX_MIRRORS {
            return;
        }
        path.push(name.as_str().unwrap_or_default().into_owned());
        found.extend(header_of(&property).map(|header| Mirror { header, path: path.clone() }));
        collect(&property, path, found);
        path.pop();
    }
}

fn header_of(property: &Json) -> Option<String> {
    let (mark, kind) = (property.get("x-mcp-header")?, property.get("type")?);
    let name = mark.as_str()?;
    let is_token =
        name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte));
    let is_primitive = ["string", "integer", "boolean"].iter().any(|primitive| kind.is_str(primitive));
    (!name.is_empty() && is_token && is_primitive).then(|| format!("mcp-param-{}", name.to_ascii_lowercase()))
}

/// `None` for what has no header: null, an array or an object.
fn text_of(value: &Json) -> Option<String> {
    match value.kind() {
        Kind::String => value.as_str().map(Cow::into_owned),
        Kind::Bool => Some(value.text().to_owned()),
        Kind::Number => {
            // An integer is sent in plain digits, also when it was written as `1e2` or `100.0`.
            let digits = value.text().parse::<f64>().ok().map(|float| (float as i64).to_string());
            let exact = digits.filter(|digits| is_same_number(value, digits));
            Some(exact.unwrap_or_else(|| value.text().to_owned()))
        }
        Kind::Null | Kind::Array | Kind::Object => None,
    }
}

fn is_same_number(value: &Json, text: &str) -> bool {
    let number = Json::parse(text).ok().and_then(|json| json.as_number());
    number.is_some() && number == value.as_number()
}
