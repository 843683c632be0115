//! What a Rego file decides, and what is wrong with one. Built-ins are compared with OPA in `tests/differential`.

use rego::{Decision, Mistake, Policy, Verdict};
use serde_json::{Value, json};

#[test]
fn every_shape_of_deny_gives_its_message() {
    for rule in [
        r#"deny contains "no" if input.arguments.x"#,
        r#"deny contains {"msg": "no", "code": 3} if input.arguments.x"#,
        r#"deny := "no" if input.arguments.x"#,
        r#"deny := {"reason": "no"} if input.arguments.x"#,
        r#"deny := ["no" | input.arguments.x]"#,
        r#"deny["no"] := input.arguments.x"#,
        r#"deny[key] := "no" if { input.arguments.x; key := "id" }"#,
        r#"deny.size contains "no" if input.arguments.x"#,
    ] {
        assert_eq!(judge(rule, json!({"x": true})).reason.as_deref(), Some("no"), "{rule}");
        assert_eq!(judge(rule, json!({"x": false})).decision, Decision::Allow, "{rule}");
    }
}

#[test]
fn a_deny_without_text_still_denies() {
    for value in ["true", "null", "0", r#""""#, "{false}"] {
        assert_eq!(judge(&format!("deny := {value}"), json!({})).decision, Decision::Deny, "{value}");
    }
}

#[test]
fn only_true_allows() {
    for (value, decision) in [(json!(true), Decision::Allow), (json!("true"), Decision::Deny)] {
        assert_eq!(judge("allow := input.arguments.x", json!({"x": value})).decision, decision);
    }
    let undefined = judge("allow := input.arguments.x\nrequire_approval := true", json!({}));
    assert_eq!(undefined.decision, Decision::Deny);
}

#[test]
fn the_verdict_names_the_definition_that_decided() {
    let rules = "small := {\n1,\n2,\n}\n\
        default allow := false\n\
        allow if input.arguments.n in small\n\
        allow if input.arguments.n > 3\n\
        deny contains \"a\" if input.arguments.n == 5\n\
        deny contains \"b\" if input.arguments.n == 6\n\
        require_approval if input.arguments.n == 7\n\
        require_approval if input.arguments.n == 8";
    for (n, line) in [(3, 6), (1, 7), (4, 8), (5, 9), (6, 10), (7, 11), (8, 12)] {
        assert_eq!(judge(rules, json!({"n": n})).rule, Some(format!("rules.rego:{line}")), "{n}");
    }
}

#[test]
fn an_error_denies_and_names_its_line() {
    for rules in [
        "allow := true\ndeny if count(input.arguments.n) > 1",
        "allow := true\nrequire_approval if 1 / (input.arguments.n - 1)",
        "x := 1 if input.arguments.n\nx := 2 if input.arguments.n\ndeny if x == 3",
        "default f(_) := false\nf(n) := lower(n)\ndeny if f(input.arguments.n)",
        "allow := true\nbroken := 1 / 0\ndeny if broken",
        "allow := true\ndeny if time.clock([0, \"Local\"]) == []",
    ] {
        let verdict = judge(rules, json!({"n": 1}));
        assert_eq!(verdict.decision, Decision::Deny, "{rules}");
        assert!(
            verdict.reason.as_ref().unwrap().starts_with("rules.rego:3 failed: "),
            "{rules}: {verdict:?}"
        );
    }
}

#[test]
fn an_error_shows_the_agent_no_data() {
    for rules in [
        "deny if startswith(data.list, input.name)",
        "deny if count([input.name]) + data.text",
        "deny if sum(data.list) > input.time_ms",
        "deny if concat(input.name, [data.list])",
        "deny if object.keys(data.text) == input.name",
        "deny if units.parse(data.text) == input.name",
        "deny if semver.compare(data.text, input.name)",
        "x := data.text if input.name\nx := 2 if input.name\ndeny if x",
        "x[input.name] := item if some item in data.list\ndeny if x",
        "f(_) := item if some item in data.list\ndeny if f(input.name)",
    ] {
        let mut policy = load(rules, json!({"text": "secret", "list": ["secret", "secret2"]})).unwrap();
        let reason = policy.judge(&call("{}", 0)).reason.unwrap();
        assert!(reason.contains(" failed: ") && !reason.contains("secret"), "{rules}: {reason}");
    }
}

#[test]
fn a_mistake_is_refused_at_its_line() {
    for (rules, words) in [
        ("deny if 1 +* 2", ""),
        ("deny[msg] { msg := 1 }", "Rego v0"),
        ("deny { true }", "Rego v0"),
        ("deny contains $\"{input.name}\"", "sprintf"),
        ("deny if amount > 1", "amount"),
        ("deny contains msg if input.name == \"never\"", "msg"),
        ("deny := result if input.name == \"never\"", "result"),
        ("deny if { input.name == \"never\"; not input.arguments[key] }", "key"),
        ("deny if { input.name == \"never\"; nope(1) }", "`nope`"),
        ("deny if http.send({})", "`http.send`"),
        ("deny if [x | x := rand.intn(\"a\", 2)]", "`rand.intn`"),
        ("deny if data.lib.check(1)", "one file"),
        ("deny if count(1, 2, 3)", "takes 1"),
        ("deny if other\nother if deny", "itself"),
        ("deny(x) if x", "not a function"),
        ("deny if input.user.name", "no call has `input.user`; the keys of `input` are arguments, "),
        ("deny if input.caller.name", "the keys of `input.caller` are claims, groups, id"),
        ("deny if object.get(input, [\"params\", \"x\"], 0)", "`input.params`"),
        ("deny if input.user\ntest_it if deny with input as {\"user\": 1}", "`input.user`"),
        ("deny if { who := input.caller; who.role }", "`input.caller.role`"),
        ("deny if who.role\nwho := input.caller", "`input.caller.role`"),
        ("violation contains 1\nallow := true", "nothing uses `violation`"),
        ("deny_big contains 1\ndeny := false\ntest_it if deny_big", "nothing uses `deny_big`"),
        ("default deny := \"\"", "write `false`"),
        ("default require_approval := null", "write `false`"),
        ("deny := \"no\" if input.tool else := \"\"", "write `false`"),
        ("import future.keywords.nope\nallow := true", "not supported"),
    ] {
        let mistake = load(rules, json!({})).err().expect(rules).to_string();
        assert!(mistake.starts_with("2:") && mistake.contains(words), "{rules}: {mistake}");
    }
}

#[test]
fn a_file_that_decides_nothing_is_refused() {
    let mistake = load("other contains 1", json!({})).err().unwrap().to_string();
    assert!(mistake.starts_with("1:1: the package has no `deny`"), "{mistake}");
}

#[test]
fn honest_files_load() {
    for rules in [
        "user := name if known(name)\nname := \"a\"\nknown(user) if user != \"\"\nallow if user",
        "allow if count(set()) == 0",
        "import rego.v1\nimport future.keywords.in\nallow if 1 in [1]",
        "import future.keywords\nimport future.keywords.if\nallow if every x in [1] { x == 1 }",
        "deny_big contains 1 if false\ndeny contains m if some m in data.p.deny_big",
        "allow if object.get(data, \"optional\", true)",
        "inner if input.z == data.y\nallow if inner with input.z as 1 with data.y as 1",
        "allow if [to_number(n) | some n in [\"007\", \"+9\", \"-.5\", \"5.\", \"00\", \"0e1\"]] == [7, 9, -0.5, 5, 0, 0]",
        "allow if { count([1], n); n == 1 }",
        "f(x) := x\nallow if data.p.f(true)",
        "lib.f(x) := x\nallow if lib.f(true)",
        "import future.keywords\nimport input as call\nallow if call.name",
        "# METADATA\n# title: x\nallow := true\ntest_allow if allow with input as {}",
        &format!("allow if \"{}\"", "x".repeat(5000)),
    ] {
        assert_eq!(judge(rules, json!({})).decision, Decision::Allow, "{rules}");
    }
}

#[test]
fn data_cannot_stand_in_for_a_rule() {
    for data in [json!({"p": {"allow": true}}), json!({"p": []})] {
        assert!(load("allow if input.tool", data).err().unwrap().to_string().contains("overlap"));
    }
    assert!(load("allow if data.p.open", json!({"p": {"open": true}})).is_ok());
}

#[test]
fn data_that_the_entry_lacks_is_refused() {
    let data = json!({"here": false, "limits": {"max": 1}});
    for (rules, read) in [
        ("deny if data.here\ndeny if data.absent.x", "data.absent"),
        ("deny if data.limits.max\ndeny if data.limits.mx", "data.limits.mx"),
        ("import data.common\ndeny if input.tool in common.blocked", "data.common"),
        ("known := 1\ndeny if data.p.unknown", "data.p"),
    ] {
        let mistake = load(rules, data.clone()).err().expect(rules).to_string();
        assert!(mistake.starts_with("3:") && mistake.contains(&format!("`{read}` is not in")), "{mistake}");
    }
}

#[test]
fn every_documented_key_of_the_call_can_be_read() {
    let manual = include_str!("../../../docs/abi.md").split("## The call\n").nth(1).unwrap();
    let example: Value =
        serde_json::from_str(manual.split("```").nth(1).unwrap().trim_start_matches("json")).unwrap();
    for (path, object) in [("input", &example), ("input.caller", &example["caller"])] {
        for key in object.as_object().unwrap().keys() {
            assert!(load(&format!("deny if {path}.{key}"), json!({})).is_ok(), "{key}");
        }
    }
}

#[test]
fn a_second_place_in_a_message_names_the_file() {
    let mistake = load("import input.name\nimport input.name\nallow := true", json!({})).err().unwrap();
    assert!(mistake.to_string().contains("rules.rego:2"), "{mistake}");
}

#[test]
fn a_string_that_is_no_key_there_has_no_look_alike() {
    let tags = r#"deny if count({"Name"} - {k | input.arguments.tags[k]}) > 0"#;
    for (rules, arguments) in [
        (
            r#"deny if { some k, v in input.arguments.headers; lower(k) == "content-type"; v == 2 }"#,
            json!({"headers": {"Content-Type": 1}}),
        ),
        (
            "writes := {\"UPDATE\"}\ndeny if { some w in writes; contains(input.arguments.sql, w) }",
            json!({"update": false}),
        ),
        (r#"deny if { some g in input.caller.groups; g == "Admin" }"#, json!({"admin": true})),
        (r#"deny if object.get(input.arguments, "env", "dev") == 1"#, json!({"Dev": 1, "x": {"ENV": 1}})),
        ("deny if { some item in input.arguments.items; item.id }", json!({"ID": 1})),
        (
            "has(o, k) if o[k]\ndeny if has(input.arguments, \"a\")\ndeny if has(input.caller.claims, \"b\")",
            json!({"B": 1}),
        ),
        (
            r#"deny if { some r in [{"key": "a", "text": "b"}]; input.arguments[r.key] }"#,
            json!({"B": 1, "Key": 1}),
        ),
        (tags, json!({"name": "vm1", "tags": {"Name": "a"}})),
    ] {
        assert_eq!(judge(rules, arguments).reason, None, "{rules}");
    }
    assert!(judge(tags, json!({"tags": {"name": "a"}})).reason.unwrap().contains("look-alike"));
}

#[test]
fn a_key_is_followed_wherever_the_file_takes_it() {
    for rules in [
        r#"deny if { some f in {"amount"}; input.arguments.order[f] > 5 }"#,
        r#"deny if object.get(input, ["arguments", "order", "amount"], 0) > 5"#,
        "path := [\"order\", \"amount\"]\ndeny if object.get(input.arguments, path, 0) > 5",
        r#"deny if object.get(input.arguments, "order", {}).amount > 5"#,
        "caps := {\"amount\": 5}\ndeny if { some k, v in input.arguments.order; v > caps[k] }",
        "caps.amount := 5\ndeny if { some k, cap in data.p.caps; input.arguments.order[k] > cap }",
        "fields contains \"amount\"\ndeny if input.arguments.order[fields[_]]",
        "get(o, k) := o[k]\ndeny if get(get(input.arguments, \"order\"), \"amount\") > 5",
        "bad(\"amount\") := true\ndeny if { some k, _ in input.arguments.order; bad(k) }",
        r#"deny if "amount" in object.keys(input.arguments.order)"#,
        r#"allow if every k, _ in input.arguments.order { k != "amount" }"#,
        r#"deny if { walk(input.arguments, [path, _]); path[_] == "amount" }"#,
        r#"deny if { walk(input, [_, value]); value.amount }"#,
        r#"deny if { {"order": {"amount": n}} = input.arguments; n > 5 }"#,
        r#"deny if object.subset(input.arguments, {"order": {"amount": 9}})"#,
        r#"deny if count(object.filter(input.arguments.order, ["amount"])) > 0"#,
        r#"deny if object.union({"x": 0}, input.arguments).order.amount"#,
        r#"deny if { copy := {k: v | some k, v in input.arguments.order}; copy.amount }"#,
        r#"deny if { b.amount; b = a.order; a = call.arguments; call = input }"#,
        r#"deny if { some part in array.concat([1], [input.arguments[_]]); part[lower("AMOUNT")] }"#,
        &format!(
            "rows := {}\ndeny if input.arguments.order[rows[_].key]",
            Value::from_iter(
                (0..99).map(|n| json!({"key": if n == 50 { "amount" } else { "x" }, "text": "Amount"}))
            )
        ),
        "big if input.amount\ndeny if big with input as input.arguments.order",
        "import input.arguments as args\ndeny if args.order.amount",
    ] {
        let reason = judge(rules, json!({"order": {"Amount": 9}})).reason.unwrap_or_default();
        assert!(reason.contains("look-alike of `amount`"), "{rules}: {reason}");
    }
    let listed = judge("deny if input.arguments.items[_].id", json!({"items": {"a": [{"ID": 1}]}}));
    assert_eq!(listed.decision, Decision::Deny);
}

#[test]
fn neither_the_time_nor_an_input_outlives_a_call() {
    let rules = "import input.arguments as args\nnow := clock(1)\nclock(_) := time.now_ns()\n\
        n := data.p.m\nm := object.get(args, \"n\", 0)\ndeny := sprintf(\"%d %d\", [now, n])";
    let mut policy = load(rules, json!({})).unwrap();
    assert_eq!(policy.judge(&call(r#"{"n": 7}"#, 1)).reason.unwrap(), "1000000 7");
    assert_eq!(policy.judge(&call("{}", 2)).reason.unwrap(), "2000000 0");
}

#[test]
fn integers_stay_exact() {
    let rules = "deny := sprintf(\"%d\", [input.arguments.n[3] + 1])";
    let arguments = r#"{"s": "9\\", "n": [-1, "2\"3", 0.5, 100000000000000000000000000001]}"#;
    let verdict = load(rules, json!({})).unwrap().judge(&call(arguments, 0));
    assert_eq!(verdict.reason.unwrap(), "100000000000000000000000000002");
}

#[test]
fn a_look_alike_of_a_key_in_the_file_is_denied() {
    for rules in [
        "deny if input.arguments.amount > 5",
        "deny if input.arguments[\"amount\"] > 5",
        "deny if object.get(input.arguments, \"amount\", 0) > 5",
        "args := input.arguments\ndeny if args.amount > 5",
        "import input.arguments.amount\ndeny if amount > 5",
    ] {
        assert_eq!(judge(rules, json!({"Amount": 9})).decision, Decision::Deny, "{rules}");
    }
    let elsewhere = "deny if input.name == \"query\"\ndeny if input.caller.claims.limit";
    assert_eq!(judge(elsewhere, json!({"Name": 1, "Query": 1, "Limit": 1})).decision, Decision::Allow);
}

#[test]
fn a_line_is_printed_once() {
    let verdict = judge("deny if { print(\"seen\"); input.arguments.x }\ndeny if false", json!({"x": true}));
    assert!(matches!(&verdict.printed[..], [only] if only.ends_with("seen")), "{verdict:?}");
}

fn judge(rules: &str, arguments: Value) -> Verdict {
    let mut policy = load(rules, json!({})).unwrap_or_else(|mistake| panic!("{rules}: {mistake}"));
    policy.judge(&call(&arguments.to_string(), 0))
}

/// The rules start on line 2.
fn load(rules: &str, data: Value) -> Result<Policy, Mistake> {
    let source = format!("package p\n{rules}");
    Policy::load(&json!({"file": "rules.rego", "source": source, "data": data}).to_string())
}

fn call(arguments: &str, time_ms: u64) -> String {
    format!(r#"{{"name": "t", "arguments": {arguments}, "time_ms": {time_ms}}}"#)
}
