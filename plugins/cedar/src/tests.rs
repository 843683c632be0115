use callgate_sdk::Decision;

use super::*;

const PERMIT: &str = "permit (principal, action, resource);\n";
const SCHEMA: &str = "entity Caller; entity Tool; entity Customer { vip: Bool };
    action call_tool appliesTo { principal: Caller, resource: Tool, context: { arguments: {
        count?: Long, prices?: Set<decimal>, host?: ipaddr, customer?: Customer } } };";

fn load(source: &str, data: Value) -> Result<Rules, String> {
    let settings = json!({"file": "rules.cedar", "source": source, "data": data});
    serde_json::from_str(&settings.to_string()).map_err(|error| error.to_string())
}

#[track_caller]
fn refusal(source: &str, data: Value) -> String {
    load(source, data).err().expect("the file should be refused")
}

/// Permits everything but the calls that meet `condition`, in which `$` stands for the arguments.
fn forbidding(condition: &str, data: Value) -> Rules {
    let condition = condition.replace('$', "context.arguments");
    load(&format!("{PERMIT}forbid (principal, action, resource) when {{ {condition} }};"), data).unwrap()
}

/// `allow`, or the reason of the objection.
fn said(rules: &Rules, arguments: Value) -> String {
    evaluate(&Call::new("refund", arguments), rules).reason().unwrap_or("allow").to_owned()
}

#[track_caller]
fn assert_says(rules: &Rules, arguments: Value, part: &str) {
    let text = said(rules, arguments.clone());
    assert!(text.contains(part), "{arguments}: {text}");
}

#[test]
fn the_verdict_names_the_first_policy_that_decided() {
    let source = r#"// A comment does not count as a policy's line.
        permit (principal, action, resource) when { context.arguments.n > 0 };
        @id("large") @approval @reason("Large") forbid (principal, action, resource) when { context.arguments.n > 10 };
        @approval forbid (principal, action, resource) when { context.arguments.n > 20 || context.arguments.n < 0 };
        @reason("Huge") forbid (principal, action, resource) when { context.arguments.n > 30 };
        forbid (principal, action, resource) when { context.arguments.n > 30 };"#;
    let rules = load(source, json!({})).unwrap();
    let verdict = |n: i64| evaluate(&Call::new("refund", json!({"n": n})), &rules);
    let by = |rule: &str| json!({"rule": rule});
    assert_eq!(verdict(1), Verdict::allow().with_meta(by("rules.cedar:2")));
    assert_eq!(verdict(11), Verdict::require_approval("Large").with_meta(by("large")));
    assert_eq!(verdict(21).reason(), Some("Large; approval is required by rules.cedar:4"));
    assert_eq!(verdict(31), Verdict::deny("Huge").with_meta(by("rules.cedar:5")));
    assert_eq!(verdict(-1), Verdict::deny("no `permit` in rules.cedar matches this request"));
}

#[test]
fn an_error_in_any_policy_denies() {
    for head in ["permit", "forbid", "@approval forbid"] {
        let source =
            format!("{PERMIT}{head} (principal, action, resource) when {{ context.arguments.n > 1 }};");
        let verdict = evaluate(&Call::new("refund", json!({"n": "2"})), &load(&source, json!({})).unwrap());
        assert_eq!(verdict.decision(), Decision::Deny, "{head}");
        assert!(verdict.reason().unwrap().starts_with("rules.cedar:2 cannot be evaluated: type error"));
    }
}

#[test]
fn a_whole_number_is_judged_alike_however_it_is_written() {
    for n in [json!(100), json!(100.0)] {
        assert_says(&forbidding("$.n == 100", json!({})), json!({"n": n}), "forbidden");
        assert_says(&forbidding(r#"$.n == decimal("100.0")"#, json!({})), json!({"n": n}), "forbidden");
        assert_says(&forbidding(r#"$.n.greaterThan(decimal("100.0"))"#, json!({})), json!({"n": n}), "allow");
    }
    let mixed = forbidding(r#"$.n == 100 || $.n == decimal("0.5")"#, json!({}));
    assert_says(&mixed, json!({"n": 100}), "forbidden");
    assert_says(&mixed, json!({"n": 0.5}), "forbidden");
}

#[test]
fn a_number_that_cedar_cannot_hold_is_neither_rounded_nor_left_out() {
    for n in [json!(100.00001), json!(1e30), json!(u64::MAX), json!(-1e-9), json!(1e15 + 0.5)] {
        for condition in ["$.n > 100", r#"$.n.greaterThan(decimal("100.0"))"#] {
            assert_says(&forbidding(condition, json!({})), json!({"n": n}), "NumberTooLargeOrTooPrecise");
        }
        assert_says(&forbidding("$ has n", json!({})), json!({"n": n}), "forbidden");
        assert_says(&forbidding("$.other > 100", json!({})), json!({"n": n, "other": 1}), "allow");
    }
}

#[test]
fn an_argument_cannot_pose_as_an_entity_or_an_extension_value() {
    let rules = forbidding(r#"$.a == Caller::"root" || $.a == decimal("1.0")"#, json!({}));
    for escape in [
        json!({"__entity": {"type": "Caller", "id": "root"}}),
        json!({"__extn": {"fn": "decimal", "arg": "1.0"}}),
        json!({"__extn": {"fn": "unknown", "arg": "a"}}),
        json!({"__expr": "principal"}),
    ] {
        assert_eq!(said(&rules, json!({"a": escape})), "allow");
    }
}

#[test]
fn a_look_alike_is_denied_however_the_file_names_the_key() {
    let arguments = json!({"options": {"Force": true}});
    for condition in [
        "$.options has force",
        "$ has options.force",
        r#"$["options"]["force"]"#,
        "$.options == {force: true}",
        "(if true then $.options else $) has force",
    ] {
        assert_says(&forbidding(condition, json!({})), arguments.clone(), "look-alike of `force`");
    }
    for condition in ["principal has force", "context.claims has force", "$ has force"] {
        assert_says(&forbidding(condition, json!({"entities": []})), arguments.clone(), "allow");
    }
}

#[test]
fn a_look_alike_of_a_key_in_the_tools_schema_is_denied() {
    let definition = json!({"inputSchema": {"properties": {"amount": {}}}});
    let call = Call::new("refund", json!({"Amount": 1})).with_definition(definition);
    assert_eq!(evaluate(&call, &load(PERMIT, json!({})).unwrap()).decision(), Decision::Deny);
}

#[test]
fn a_schema_gives_arguments_their_types() {
    let vip = json!({"uid": {"type": "Customer", "id": "c1"}, "attrs": {"vip": true}, "parents": []});
    let rules = forbidding(
        "($ has count && $.count == 1) || ($ has host && $.host.isLoopback()) || $ has undeclared \
         || ($ has customer && $.customer.vip) || ($ has prices && $.prices == [decimal(\"2.0\")])",
        json!({"schema": SCHEMA, "entities": [vip]}),
    );
    for (arguments, part) in [
        (json!({"count": 2, "host": "10.0.0.1", "other": 0.123456}), "allow"),
        (json!({"host": "127.0.0.1"}), "forbidden"),
        (json!({"customer": "c1"}), "forbidden"),
        (json!({"prices": [2, "2.00", 2.0]}), "forbidden"),
        (json!({"undeclared": 1}), "forbidden"),
        (json!({"count": "1"}), "`arguments.count` does not fit its type in the schema, Long"),
        (json!({"customer": {"type": "Caller", "id": "root"}}), "`arguments.customer` does not fit"),
        (json!({"host": "nowhere"}), "invalid IP address"),
    ] {
        assert_says(&rules, arguments, part);
    }
}

#[test]
fn a_call_loads_only_the_entities_that_its_policies_reach() {
    let user = |n: usize| json!({"type": "User", "id": n.to_string()});
    let chain = (0..500)
        .map(|n| json!({"uid": user(n), "attrs": {"boss": {"__entity": user(n + 1)}}, "parents": []}));
    let rules =
        forbidding(r#"User::"0".boss.boss == User::"2""#, json!({"entities": chain.collect::<Value>()}));
    assert_says(&rules, json!({}), "forbidden");

    let scope = Scope::of(&Call::new("refund", json!({}))).unwrap();
    let request = scope.request(&cedar_policy::Context::empty());
    let needed = rules.entities.needed_for(&scope, &request, &rules.usage.dereferenced).unwrap();
    assert_eq!(needed.len(), ["caller", "tool", "user 0", "user 1"].len());
}

#[test]
fn a_mistake_in_the_file_starts_with_its_line_and_column() {
    let nested = format!("permit (principal, action, resource) when {{ {} }};", ["true"; 2000].join(" && "));
    for (policy, start) in [
        ("  # a comment", "2:3: invalid token"),
        ("@id(\"é\") permit (principal, action resource);", "2:36: unexpected token `resource`"),
        (
            "permit (principal, action, resource) when { nothing(1) };",
            "2:45: `nothing` is not a valid function",
        ),
        ("forbid (principal == ?principal, action, resource);", "2:1: nothing links this template"),
        ("@approval permit (principal, action, resource);", "2:1: `@approval` belongs on a `forbid`"),
        (&nested, "2:"),
    ] {
        let error = refusal(&format!("\u{feff}{}\r\n{policy}", PERMIT.trim()), json!({}));
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn a_schema_refuses_policies_and_entities_that_do_not_fit_it() {
    let error = refusal(
        &format!("{PERMIT}forbid (principal, action, resource)\nwhen {{ principal.age > 1 }};"),
        json!({"schema": SCHEMA, "entities": []}),
    );
    assert!(error.starts_with("3:8: attribute `age`"), "{error}");

    let entities = json!([{"uid": {"type": "Customer", "id": "c1"}, "attrs": {}, "parents": []}]);
    let error = refusal(PERMIT, json!({"schema": SCHEMA, "entities": entities}));
    assert!(error.starts_with("`entities`: ") && error.contains("`vip`"), "{error}");
}

#[test]
fn a_mistake_in_the_data_names_its_key() {
    for (data, part) in [
        (json!({"schema": "entity A;\nentity;"}), "`schema`, line 2: "),
        (json!({"schema": {"": {"entityTypes": {}}}}), "`schema`: "),
        (json!({"entities": [{"uid": 1}]}), "`entities`: "),
        (json!({"entites": []}), "unknown field `entites`"),
    ] {
        let error = refusal(PERMIT, data);
        assert!(error.starts_with(part), "{error}");
    }
}

fn entity(entity_type: &str, id: &str, parents: &[(&str, &str)]) -> Value {
    let parents: Value = parents.iter().map(|(name, id)| json!({"type": name, "id": id})).collect();
    json!({"uid": {"type": entity_type, "id": id}, "attrs": {}, "parents": parents})
}

#[track_caller]
fn assert_refuses_line(policy: &str, data: Value, line: usize, part: &str) {
    let error = refusal(&format!("{PERMIT}{policy}"), data);
    assert!(error.starts_with(&format!("{line}:")) && error.contains(part), "{policy}: {error}");
}

#[test]
fn a_scope_that_no_request_can_match_is_refused_with_the_right_spelling() {
    for (scope, part) in [
        (r#"principal == User::"ana", action, resource"#, r#"write `Caller::"ana"`"#),
        (r#"principal == Group::"fin", action, resource"#, r#"write `principal in Group::"fin"`"#),
        (r#"principal in Role::"fin", action, resource"#, r#"write `Group::"fin"`"#),
        (r#"principal is Caller in Role::"fin", action, resource"#, r#"write `Group::"fin"`"#),
        ("principal is User, action, resource", "write `Caller`"),
        (r#"principal, action == Action::"callTool", resource"#, r#"write `Action::"call_tool"`"#),
        (r#"principal, action == Acme::Action::"call_tool", resource"#, r#"write `Action::"call_tool"`"#),
        (r#"principal, action in [Action::"call_tool", Action::"t"], resource"#, r#"Tool::"t""#),
        (r#"principal, action, resource == Acme::Tool::"t""#, r#"write `Tool::"t"`"#),
        (r#"principal, action, resource in Group::"s""#, r#"write `Server::"s"`"#),
        ("principal, action, resource is File", "`Tool` or `Resource` or `Prompt`"),
    ] {
        assert_refuses_line(&format!("forbid (\n{scope});"), json!({}), 3, part);
    }
}

#[test]
fn a_condition_on_what_no_request_holds_is_refused() {
    for (condition, part) in [
        ("context has amount && context.amount > 5", "`context.arguments.amount`"),
        ("context has amount.cents", "`context.arguments.amount`"),
        (r#"context["Claims"] has team"#, "write `context.claims`"),
        (r#"User::"ana" != principal"#, r#"`Caller::"ana"`"#),
        (r#"principal == "ana""#, r#"`Caller::"ana"`"#),
        (r#"[Tool::"a", tool::"b"].contains(resource)"#, r#"write `Tool::"b"`"#),
        (r#"principal in [Group::"a", Role::"b"]"#, r#"`Group::"b"`"#),
        ("action is Acme::Action", "write `Action`"),
        ("principal has email", "`context.claims`"),
    ] {
        let policy = format!("forbid (principal, action, resource)\nwhen {{ {condition} }};");
        assert_refuses_line(&policy, json!({}), 3, part);
    }
}

#[test]
fn a_namespace_in_the_schema_or_the_entities_does_not_rename_the_request() {
    let schema = json!({"schema": format!("namespace Acme {{ {SCHEMA} }}")});
    let policy = r#"forbid (principal, action == Acme::Action::"call_tool", resource);"#;
    assert_refuses_line(policy, schema.clone(), 2, r#"write `Action::"call_tool"`"#);
    assert!(refusal(PERMIT, schema).contains("outside any namespace"));

    let entities = json!({"entities": [entity("Acme::Caller", "ana", &[("Acme::Group", "fin")])]});
    let policy = r#"forbid (principal in Acme::Group::"fin", action, resource);"#;
    assert_refuses_line(policy, entities, 2, r#"write `Group::"fin"`"#);
}

#[test]
fn hierarchies_from_the_entities_or_the_schema_load_even_if_a_group_is_missing_today() {
    let entities = json!({"entities": [
        entity("Group", "fin", &[("Acme::Group", "all")]),
        entity("Role", "without members", &[]),
        entity("Server", "shop", &[("Zone", "inner")]),
        entity("Action", "call_tool", &[("Action", "writing")]),
    ]});
    let absent = r#"principal in [Role::"gone", Acme::Group::"gone"] || resource in Zone::"gone""#;
    assert_says(&forbidding(absent, entities.clone()), json!({}), "allow");
    assert_says(&forbidding(r#"action in Action::"writing""#, entities), json!({}), "forbidden");

    let schema = json!({"schema": "entity Role, Team; entity Group in [Role]; entity Caller in [Group]; entity Tool;
        action writing; action call_tool in [writing] appliesTo { principal: Caller, resource: Tool };"});
    let condition = r#"action in Action::"writing" && !(principal in Role::"gone")"#;
    assert_says(&forbidding(condition, schema.clone()), json!({}), "forbidden");
    assert_refuses_line(
        r#"forbid (principal in Team::"a", action, resource);"#,
        schema,
        2,
        "never in a `Team`",
    );
}

#[test]
fn a_file_without_a_permit_is_refused() {
    for source in ["", "// Nothing yet.", r#"forbid (principal, action, resource == Tool::"t");"#] {
        let error = refusal(source, json!({}));
        assert!(error.starts_with("1:1: ") && error.contains(PERMIT.trim()), "{error}");
    }
}

#[test]
fn a_mistake_in_the_entities_names_the_entity_the_attribute_and_the_remedy() {
    let decimal = r#"the decimal `{"__extn": {"fn": "decimal", "arg": "5.5"}}`"#;
    for (key, value, place, remedy) in [
        ("attrs", Some(json!({"limit": 5.5})), "`attrs.limit` is 5.5", decimal),
        ("attrs", Some(json!({"a": {"b": [1, null]}})), "`attrs.a.b[1]` is null", "leave it out"),
        ("tags", Some(json!({"n": u64::MAX})), "`tags.n` is", "as a string"),
        ("attrs", None, "`attrs`", r#"`"attrs": {}`"#),
        ("parents", None, "`parents`", r#"`"parents": []`"#),
        ("parents", Some(json!(["staff"])), "`parents[0]`", r#"{"type": "Group""#),
    ] {
        let mut ana = entity("Caller", "ana", &[]);
        match value {
            Some(value) => ana[key] = value,
            None => drop(ana.as_object_mut().unwrap().remove(key)),
        }
        let error = refusal(PERMIT, json!({"entities": [entity("Caller", "bo", &[]), ana]}));
        let start = format!(r#"`entities`: `Caller::"ana"`: {place}"#);
        assert!(error.starts_with(&start) && error.contains(remedy), "{error}");
    }
    let numbered = json!([entity("Caller", "bo", &[]), {"uid": {"type": "Caller", "id": 7}}]);
    assert!(refusal(PERMIT, json!({"entities": numbered})).contains("entity 2 in the list needs a `uid`"));
    assert!(refusal(PERMIT, json!({"entities": {}})).contains("must be a list"));
}

#[test]
fn a_type_error_names_the_argument_and_a_fraction_gets_the_remedy() {
    let remedy = "`context.arguments.amount.greaterThan(decimal(";
    for condition in ["$.amount > 1000", "5 <= $.amount", "$.n > 0 && $.amount * 2 > 1000"] {
        assert_says(&forbidding(condition, json!({})), json!({"n": 1, "amount": 19.99}), remedy);
    }
    let mixed = forbidding(r#"$.amount.greaterThan(decimal("9.0")) || $.amount == 1"#, json!({}));
    assert_says(&mixed, json!({"amount": 5}), remedy);

    let text = said(&forbidding("$.amount > 1000", json!({})), json!({"amount": "5"}));
    assert!(text.ends_with("got string, for `context.arguments.amount`"), "{text}");
    let caller = json!({"uid": {"type": "Caller", "id": "anonymous"}, "attrs": {"limit": 5}, "parents": []});
    let limited = forbidding("$.amount.greaterThan(principal.limit)", json!({"entities": [caller]}));
    assert_says(&limited, json!({"amount": 5}), "`principal.limit`. Write that attribute as a decimal");
    let typed = forbidding("false", json!({"schema": SCHEMA}));
    assert_says(&typed, json!({"count": 1.5}), "declare it as `decimal`");
}
