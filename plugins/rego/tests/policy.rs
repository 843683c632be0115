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
    ] {
        let mistake = load(rules, json!({})).err().expect(rules).to_string();
        assert!(mistake.starts_with("2:") && mistake.contains(words), "{rules}: {mistake}");
    }
}

#[test]
fn a_file_that_decides_nothing_is_refused() {
    let mistake = load("violation contains 1", json!({})).err().unwrap().to_string();
    assert!(mistake.starts_with("1:1: the package has no `deny`"), "{mistake}");
}

#[test]
fn honest_files_load() {
    for rules in [
        "user := name if known(name)\nname := \"a\"\nknown(user) if user != \"\"\nallow if user",
        "allow if count(set()) == 0",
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
        assert!(load("allow if input.x", data).err().unwrap().to_string().contains("overlap"));
    }
    assert!(load("allow if data.p.open", json!({"p": {"open": true}})).is_ok());
}

#[test]
fn data_that_the_entry_lacks_is_reported() {
    let policy = load("deny if data.here\ndeny if data.absent.x", json!({"here": false})).unwrap();
    assert!(matches!(policy.warnings(), [only] if only.starts_with("rules.rego:3 reads `data.absent`")));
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
    let elsewhere = "deny if input.name == \"query\"\ndeny if data.limit";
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
