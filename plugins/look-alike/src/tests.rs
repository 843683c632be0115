use serde_json::json;

use super::*;

/// The known key that the arguments imitate, given the source's names as `key` or `parent.key`.
fn imitated(source: &[&str], schema: &Value, arguments: Value) -> Option<String> {
    let names = source.iter().map(|name| match name.split_once('.') {
        Some((parent, key)) => Name { parent: Some(parent.to_owned()), key: key.to_owned() },
        None => Name::from(*name),
    });
    let definition = json!({"inputSchema": schema});
    names.collect::<Names>().find(&arguments, Some(&definition)).map(|found| found.known)
}

#[test]
fn keys_look_alike_by_case_and_from_a_nul_onwards() {
    for key in ["Task", "TASK", "ta\u{17f}k", "tas\u{212a}", "task\0", "task\0more"] {
        assert_eq!(imitated(&["task"], &Value::Null, json!({key: 1})).as_deref(), Some("task"), "{key:?}");
    }
    for key in ["task", "tasks", "task ", "t_ask"] {
        assert_eq!(imitated(&["task"], &Value::Null, json!({key: 1})), None, "{key:?}");
    }
}

#[test]
fn a_look_alike_is_found_at_any_depth_and_beside_the_real_key() {
    let arguments = json!({"orders": [[{"amount": 1}, {"amount": 1, "Amount": 900}]]});
    for name in ["amount", "orders.amount"] {
        assert_eq!(imitated(&[name], &Value::Null, arguments.clone()).as_deref(), Some("amount"));
    }
    assert_eq!(imitated(&["arguments.amount"], &Value::Null, arguments), None);
}

#[test]
fn the_schema_is_followed_through_references_alternatives_lists_and_maps() {
    let schema = json!({
        "$ref": "#/$defs/node",
        "$defs": {"node": {
            "allOf": [{"$ref": "#"}],
            "properties": {
                "size": {},
                "children": {"anyOf": [{"type": "null"}, {"items": {"$ref": "#/$defs/node"}}]},
                "named": {"additionalProperties": {"$ref": "#/$defs/node"}},
            },
        }},
    });
    let with = |key: &str| json!({"children": [{"named": {"Size": {key: 1}}}]});
    assert_eq!(imitated(&[], &schema, with("SIZE")).as_deref(), Some("size"));
    assert_eq!(imitated(&[], &schema, with("size")), None);
}

#[test]
fn a_spelling_that_the_schema_declares_is_honest() {
    let schema = json!({"properties": {"n": {}, "N": {}, "Bucket": {}}});
    assert_eq!(imitated(&["n", "bucket"], &schema, json!({"N": 1, "Bucket": "a"})), None);
    assert_eq!(imitated(&["bucket"], &schema, json!({"bucket": "a"})).as_deref(), Some("Bucket"));
}

#[test]
fn both_spellings_in_the_source_are_honest_and_a_third_is_not() {
    assert_eq!(imitated(&["id", "ID"], &Value::Null, json!({"ID": 1})), None);
    assert_eq!(imitated(&["id", "ID"], &Value::Null, json!({"Id": 1})).as_deref(), Some("id"));
}

#[test]
fn a_free_form_key_is_refused_only_if_the_source_names_it_in_that_map() {
    let schema = json!({"properties": {"path": {}, "env": {"additionalProperties": {"type": "string"}}}});
    let arguments = json!({"path": "a", "env": {"PATH": "/bin"}});
    assert_eq!(imitated(&["path"], &schema, arguments.clone()), None);
    assert_eq!(imitated(&["env.path"], &schema, arguments).as_deref(), Some("path"));
    let open = json!({"additionalProperties": true});
    assert_eq!(imitated(&["path"], &open, json!({"PATH": "a"})).as_deref(), Some("path"));
}

#[test]
fn the_message_escapes_and_shortens_the_key() {
    let key = format!("a\0\n{}", "x".repeat(10_000));
    let message = Names::from_iter(["a"]).find(&json!({key: 1}), None).unwrap().to_string();
    assert!(message.starts_with(r"the argument `a\0\nxx") && message.len() < 200, "{message}");
}
