//! Functions on arrays, sets and objects.

use anyhow::{Context, Result, anyhow, bail};
use regorus::Value;

use super::{Supplied, array};

pub(super) const FUNCTIONS: &[Supplied] = &[
    ("array.flatten", 1, flatten),
    ("count", 1, count),
    ("object.subset", 2, |args| {
        Ok(includes(&args[0], &args[1]).context("expects matching collections")?.into())
    }),
];

fn flatten(args: &[Value]) -> Result<Value> {
    let items = args[0].as_array().map_err(|_| anyhow!("expects an array"))?;
    Ok(array(items.iter().flat_map(|item| match item {
        Value::Array(inner) => inner.to_vec(),
        _ => vec![item.clone()],
    })))
}

fn count(args: &[Value]) -> Result<Value> {
    Ok(Value::from(match &args[0] {
        Value::String(text) => text.chars().count(),
        Value::Array(items) => items.len(),
        Value::Set(items) => items.len(),
        Value::Object(members) => members.len(),
        _ => bail!("expects a collection or a string"),
    }))
}

/// Returns `None` for values that cannot include each other. An array includes a run of its items.
fn includes(whole: &Value, part: &Value) -> Option<bool> {
    Some(match (whole, part) {
        (Value::Object(_), Value::Object(members)) => members.iter().all(|(key, member)| {
            let other = &whole[key];
            let is_same_type = std::mem::discriminant(other) == std::mem::discriminant(member);
            other == member || (is_same_type && includes(other, member) == Some(true))
        }),
        (Value::Set(whole), Value::Set(part)) => part.is_subset(whole),
        (Value::Array(whole), Value::Set(part)) => part.iter().all(|item| whole.contains(item)),
        (Value::Array(whole), Value::Array(part)) => {
            let part = part.to_vec();
            part.is_empty() || whole.to_vec().windows(part.len()).any(|run| run == part)
        }
        _ => return None,
    })
}
