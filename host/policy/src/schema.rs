//! The key tables as a JSON Schema.

use serde_json::{Map, Value, json};

use crate::keys::{NESTED, POLICY, Table, Type};

/// A JSON Schema of the policy file, for editors. It checks shapes; [`crate::Policy::parse`] checks more.
pub fn schema() -> Value {
    let mut schema = Map::new();
    schema.insert("$schema".to_owned(), json!("http://json-schema.org/draft-07/schema#"));
    schema.insert("title".to_owned(), json!("Callgate policy"));
    if let Value::Object(root) = of_table(&POLICY) {
        schema.extend(root);
    }
    let definitions = NESTED.iter().map(|table| (table.name.to_owned(), of_table(table)));
    schema.insert("definitions".to_owned(), Value::Object(definitions.collect()));
    Value::Object(schema)
}

fn of_table(table: &Table) -> Value {
    let mut properties = Map::new();
    for key in table.keys {
        let mut property = of_type(&key.value);
        if let Value::Object(property) = &mut property {
            property.insert("description".to_owned(), json!(key.doc));
        }
        properties.insert(key.name.to_owned(), property);
    }
    json!({"type": "object", "required": table.required, "additionalProperties": false, "properties": properties})
}

fn of_type(value: &Type) -> Value {
    match value {
        Type::Any => json!({}),
        Type::Null => json!({"type": "null"}),
        Type::Bool => json!({"type": "boolean"}),
        Type::Text => json!({"type": "string"}),
        Type::Number => json!({"type": "number"}),
        Type::Positive => json!({"type": "number", "exclusiveMinimum": 0}),
        Type::UpTo(most) => json!({"type": "integer", "minimum": 1, "maximum": most}),
        Type::Words(words) => json!({"enum": words}),
        Type::Matching(pattern) => json!({"type": "string", "pattern": pattern}),
        Type::List(item) => json!({"type": "array", "items": of_type(item)}),
        Type::MapOf(member) => json!({"type": "object", "additionalProperties": of_type(member)}),
        Type::Ref(table) => json!({"$ref": format!("#/definitions/{table}")}),
        Type::Either(types) => json!({"anyOf": types.iter().map(of_type).collect::<Vec<_>>()}),
    }
}
