//! The built-in functions that a file may call. `tests/differential` compares each of them with OPA.

mod collections;
mod format;
mod layout;
mod net;
mod numbers;
mod patterns;
mod text;
mod time;

use anyhow::{Result, anyhow};
use regorus::unstable::{BUILTINS, Expr, Module};
use regorus::{Engine, Value};

pub(crate) use self::format::to_json;
pub(crate) use self::time::set_time;
use crate::syntax::{self, Node, Path};

/// The functions of regorus that answer as OPA does.
const INHERITED: &str = "abs array.concat array.reverse array.slice base64.encode base64url.decode \
    base64url.encode base64url.encode_no_pad bits.and bits.lsh bits.negate bits.or bits.rsh bits.xor ceil \
    concat contains endswith floor graph.reachable hex.decode hex.encode intersection is_array is_boolean \
    is_null is_number is_object is_set is_string max min numbers.range numbers.range_step object.filter \
    object.get object.keys object.remove object.union object.union_n product replace round sort split \
    startswith strings.any_prefix_match strings.any_suffix_match strings.count strings.reverse substring \
    sum trim trim_left trim_prefix trim_right trim_space trim_suffix type_name union walk";

/// A function's name, its number of arguments and its code.
type Supplied = (&'static str, u8, fn(&[Value]) -> Result<Value>);

/// The functions that regorus lacks in this build, or answers differently.
const SUPPLIED: [&[Supplied]; 7] = [
    collections::FUNCTIONS,
    format::FUNCTIONS,
    net::FUNCTIONS,
    numbers::FUNCTIONS,
    patterns::FUNCTIONS,
    text::FUNCTIONS,
    time::FUNCTIONS,
];

/// A function for rewritten source only. It gives a collection back, and an empty one for any other value.
pub(crate) const AS_COLLECTION: &str = "__callgate_as_collection";

/// How a built-in is called.
pub(crate) struct Signature {
    pub(crate) arity: usize,
    /// Whether one more argument may receive the result, as in `walk(value, [path, leaf])`.
    pub(crate) takes_output: bool,
}

pub(crate) fn find(name: &str) -> Option<Signature> {
    let known = BUILTINS.get(name).map(|builtin| builtin.1);
    let arity = match supplied().find(|function| function.0 == name) {
        Some(function) => function.1,
        None => known.filter(|_| INHERITED.split(' ').any(|inherited| inherited == name))?,
    };
    Some(Signature { arity: arity.into(), takes_output: known.is_some() })
}

pub(crate) fn register(engine: &mut Engine) -> Result<()> {
    let as_collection = |args: Vec<Value>| match &args[0] {
        collection @ (Value::Array(_) | Value::Set(_) | Value::Object(_)) => Ok(collection.clone()),
        _ => Ok(Value::new_array()),
    };
    engine.add_extension(AS_COLLECTION.into(), 1, Box::new(as_collection))?;
    supplied().try_for_each(|&(name, arity, function)| {
        let named = move |args: Vec<Value>| function(&args).map_err(|error| anyhow!("`{name}` {error}"));
        engine.add_extension(name.into(), arity, Box::new(named))
    })
}

/// Compiles the patterns and reads the time zones that a file spells out, so that its calls find them ready.
pub(crate) fn prepare(module: &Module) {
    let (mut strings, mut uses_regex, mut uses_time) = (Vec::new(), false, false);
    for node in module.policy.iter().flat_map(|rule| syntax::walk(rule)) {
        match node {
            Node::Term(Expr::Call { fcn, params, .. }) => match (&Path::of(fcn).names()[..], &params[..]) {
                (["glob", "match"], [pattern, delimiters, _]) => {
                    let literal = |expr: &Expr| crate::json::parse(expr.span().text());
                    if let (Some(pattern), Ok(delimiters)) = (syntax::string(pattern), literal(delimiters)) {
                        patterns::prepare_glob(pattern, &delimiters);
                    }
                }
                (["regex", "match"], [pattern, _]) if let Some(pattern) = syntax::string(pattern) => {
                    patterns::prepare_regex(pattern);
                }
                (["regex", ..], _) => uses_regex = true,
                (["time", ..], _) => uses_time = true,
                _ => {}
            },
            Node::Term(expr) => strings.extend(syntax::string(expr)),
            _ => {}
        }
    }
    // Patterns and zones often reach a call through a variable, so every string that looks like one counts.
    for string in strings {
        if uses_regex && string.contains(['\\', '^', '$', '[', '*', '+', '|', '?']) {
            patterns::prepare_regex(string);
        }
        if uses_time && string.contains('/') {
            time::prepare_zone(string);
        }
    }
}

fn supplied() -> impl Iterator<Item = &'static Supplied> {
    SUPPLIED.into_iter().flatten()
}

fn string(value: &Value) -> Result<&str> {
    match value {
        Value::String(text) => Ok(text),
        _ => Err(anyhow!("expects a string")),
    }
}

fn integer(value: &Value) -> Result<i64> {
    value.as_i64().map_err(|_| anyhow!("expects an integer of at most 64 bits"))
}

fn array<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Value {
    items.into_iter().map(Into::into).collect::<Vec<Value>>().into()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_manual_lists_exactly_the_supported_functions() {
        let section = include_str!("../../../docs/rego.md").split("## Built-ins").nth(1).unwrap();
        let listed: BTreeSet<_> =
            section.split("\n\n").nth(1).unwrap().split('`').skip(1).step_by(2).collect();
        let names = INHERITED.split(' ').chain(supplied().map(|function| function.0));
        assert_eq!(listed, names.filter(|name| find(name).is_some()).chain(["print"]).collect());
    }
}
