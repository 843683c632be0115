//! Finds the place of a mistake in an entities file, for the mistakes that Cedar reports without one.

use callgate_sdk::{Number, Value};

const REFERENCE: &str = r#"`{"type": "Group", "id": "staff"}`, with two strings"#;

/// Names the first entity that does not have Cedar's format, and says how to mend it.
pub(crate) fn first_mistake(json: &str) -> Option<String> {
    let Value::Array(entities) = serde_json::from_str(json).ok()? else {
        return Some("the file must be a list of objects, each with `uid`, `attrs` and `parents`".to_owned());
    };
    entities.iter().zip(1..).find_map(|(entity, number): (_, usize)| match name(&entity["uid"]) {
        Some(name) => in_entity(entity).map(|why| format!("`{name}`: {why}")),
        None => Some(format!("entity {number} in the list needs a `uid` such as {REFERENCE}")),
    })
}

fn name(reference: &Value) -> Option<String> {
    let reference = reference.get("__entity").unwrap_or(reference);
    Some(format!("{}::{:?}", reference["type"].as_str()?.escape_debug(), reference["id"].as_str()?))
}

fn in_entity(entity: &Value) -> Option<String> {
    let Some(parents) = entity["parents"].as_array() else {
        return Some(r#"`parents` must be a list: write `"parents": []` if it has none"#.to_owned());
    };
    if let Some(index) = parents.iter().position(|parent| name(parent).is_none()) {
        return Some(format!("`parents[{index}]` must be written like {REFERENCE}"));
    }
    if !entity["attrs"].is_object() {
        return Some(r#"`attrs` must be an object: write `"attrs": {}` if it has none"#.to_owned());
    }
    if entity.get("tags").is_some_and(|tags| !tags.is_object()) {
        return Some("`tags` must be an object, or be left out".to_owned());
    }
    ["attrs", "tags"].into_iter().find_map(|key| in_value(entity.get(key)?, key))
}

fn in_value(value: &Value, path: &str) -> Option<String> {
    match value {
        Value::Null => Some(format!("`{path}` is null, which Cedar lacks: leave it out")),
        Value::Number(number) if !number.is_i64() => {
            Some(format!("`{path}` is {number}, {}", remedy(number)))
        }
        Value::Array(elements) => elements
            .iter()
            .enumerate()
            .find_map(|(index, inner)| in_value(inner, &format!("{path}[{index}]"))),
        Value::Object(members) => {
            members.iter().find_map(|(key, inner)| in_value(inner, &format!("{path}.{}", key.escape_debug())))
        }
        _ => None,
    }
}

fn remedy(number: &Number) -> String {
    match crate::context::decimal_text(number) {
        Some(text) => format!(
            r#"which is not a `Long`: write a whole number without a point, or the decimal `{{"__extn": {{"fn": "decimal", "arg": "{text}"}}}}`"#
        ),
        None => "which is too large or too precise for Cedar: round it, or write it as a string".to_owned(),
    }
}
