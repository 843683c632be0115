use crate::{Call, Kind, Value, json};

fn parse(input: String) -> Call {
    Call::parse(input.into_bytes().leak()).unwrap().0
}

#[test]
fn reads_every_field_and_ignores_unknown_ones() {
    let input = json!({
        "call_id": "c1", "tool": "pay__refund", "server": "pay", "server_tool": "refund",
        "arguments": {"amount": 5}, "category": null, "session": "s1", "time_ms": 7, "state": [1],
        "caller": {"id": "bot", "groups": ["ci"], "claims": {"team": "a"}}, "new": true,
    });
    let call = parse(input.to_string());
    assert_eq!(
        [&call.call_id, &call.tool, &call.server_tool, &call.session],
        ["c1", "pay__refund", "refund", "s1"]
    );
    assert_eq!((call.server.as_deref(), call.category.as_deref()), (Some("pay"), None));
    assert_eq!((call.time_ms, call.state::<Vec<u8>>()), (7, Ok(Some(vec![1]))));
    assert_eq!(call.caller.id.as_deref(), Some("bot"));
    assert_eq!(call.caller.groups, ["ci"]);
    assert_eq!(call.caller.claims, json!({"team": "a"}));
    assert_eq!(call.argument::<u64>("amount"), Ok(Some(5)));
}

#[test]
fn a_deep_argument_does_not_hide_the_others() {
    let deep = "[".repeat(5000) + &"]".repeat(5000);
    let call = parse(format!(r#"{{"tool":"t","arguments":{{"deep":{deep},"n":1}}}}"#));
    assert_eq!(call.argument::<u64>("n"), Ok(Some(1)));
    assert!(call.argument::<Value>("deep").is_err());
}

#[test]
fn finds_an_argument_under_any_spelling_that_a_server_takes() {
    #[derive(serde::Deserialize)]
    struct Typed {
        task: Option<u64>,
    }
    for key in ["task", "TASK", "ta\u{17f}k", "tas\u{212a}", "task\0"] {
        let call = Call::new("t", json!({ key: 1, "tasks": 2 }));
        assert_eq!(call.argument::<u64>("task"), Ok(Some(1)), "{key:?}");
        assert_eq!(call.arguments::<Typed>().unwrap().task, Some(1), "{key:?}");
    }
    let twins = Call::new("t", json!({"task": 1, "Task": 2}));
    assert!(twins.argument::<u64>("task").is_err());
    assert!(twins.arguments::<Typed>().is_err());
}

#[test]
fn strings_takes_one_many_or_none() {
    let arguments = json!({"one": "a", "many": ["a", "b"], "null": null, "mixed": ["a", 1], "n": 1});
    let call = Call::new("t", arguments.clone());
    assert_eq!(call.strings("one").unwrap(), ["a"]);
    assert_eq!(call.strings("many").unwrap(), ["a", "b"]);
    assert!(call.strings("null").unwrap().is_empty());
    assert!(call.strings("absent").unwrap().is_empty());
    assert!(call.strings("mixed").is_err());
    assert!(call.strings("n").is_err());
    assert_eq!(call.arguments::<Value>().unwrap(), arguments);
}

#[test]
fn a_wrong_type_is_a_short_error_that_names_the_argument() {
    let call = Call::new("t", json!({"n": "8", "long": "x".repeat(10_000)}));
    let error = |name: &str| call.argument::<u64>(name).unwrap_err().to_string();
    assert_eq!(error("n"), r#"argument `n`: invalid type: string "8", expected u64"#);
    assert!(error("long").len() < 300);
}

#[test]
fn state_is_absent_at_first_and_an_error_when_of_another_type() {
    assert_eq!(parse(r#"{"tool":"t","state":null}"#.into()).state::<u64>(), Ok(None));
    let call = Call::new("t", json!({})).with_state("x");
    assert!(call.state::<u64>().unwrap_err().to_string().starts_with("state: invalid type"));
}

#[test]
fn arguments_keep_their_text() {
    let call = parse(r#"{"tool":"t","arguments":{"a":1.10,"b":null}}"#.into());
    assert_eq!(call.arguments_json(), r#"{"a":1.10,"b":null}"#);
    assert!(call.has_argument("B") && !call.has_argument("c"));
}

#[test]
fn an_input_with_no_kind_is_a_tool_call() {
    let call = parse(r#"{"tool":"refund"}"#.into());
    assert_eq!((call.kind, call.name.as_str()), (Kind::Tool, "refund"));
    assert_eq!(call.definition::<Value>(), Ok(None));
}

#[test]
fn a_tool_call_has_its_definition() {
    let definition = json!({"name": "drop", "annotations": {"destructiveHint": true}});
    let input = json!({"kind": "tool", "name": "drop", "tool": "drop", "definition": definition});
    for call in [parse(input.to_string()), Call::new("drop", json!({})).with_definition(&definition)] {
        assert_eq!(call.definition::<Value>(), Ok(Some(definition.clone())));
    }
}

#[test]
fn the_other_kinds_have_a_name_and_no_tool() {
    for (kind, built) in [
        ("resource", Call::resource("a")),
        ("prompt", Call::prompt("a", json!({}))),
        ("notification", Call::notification("a")),
    ] {
        let input = json!({
            "kind": kind, "name": "a", "tool": null, "server_tool": null, "definition": null, "arguments": {},
        });
        for call in [parse(input.to_string()), built] {
            assert_eq!(json!(call.kind), kind);
            assert_eq!([&call.name, &call.tool, &call.server_tool], ["a", "", ""]);
            assert_eq!(call.definition::<Value>(), Ok(None));
            assert_eq!(call.arguments_json(), "{}");
        }
    }
}
