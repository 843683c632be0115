use super::{allows, caller, judge_as, load};
use crate::Trace;

/// Whether the condition passes `conditions`, and whether it satisfies `when`.
type Effects = (bool, bool);
const TRUE: Effects = (true, true);
const FALSE: Effects = (false, false);
const AGAINST: Effects = (false, true);
const EXCUSED: Effects = (true, false);

fn effects(condition: &str, arguments: &str) -> Effects {
    let policy = load(&format!(
        "tools:\n  c:\n    rules:\n      - conditions: [{condition}]\n  w:\n    rules:\n      - when: [{condition}]\n        action: deny\n"
    ));
    (allows(&policy, "c", arguments), !allows(&policy, "w", arguments))
}

#[test]
fn every_op_is_true_false_or_unknown_and_not_keeps_unknown() {
    for (op, value, actual, expected) in [
        ("eq", "5", "5.0", TRUE),
        ("eq", "9007199254740993", "9007199254740992", FALSE),
        ("eq", "8", r#""8""#, AGAINST),
        ("eq", "{a: 1, b: [x]}", r#"{"b":["x"],"a":1}"#, TRUE),
        ("neq", "main", r#""dev""#, TRUE),
        ("neq", "main", r#"["main"]"#, AGAINST),
        ("neq", "main", "null", AGAINST),
        ("in", "[usd, 7]", r#""usd""#, TRUE),
        ("in", "[usd, 7]", "7.0", TRUE),
        ("in", "[usd, 7]", "8", FALSE),
        ("in", "[]", "8", FALSE),
        ("not_in", "[root]", r#""ann""#, TRUE),
        ("not_in", "[22]", r#""22""#, AGAINST),
        ("lt", "10", "10", FALSE),
        ("lt", "10", "9.999", TRUE),
        ("lte", "1_000", "1e3", TRUE),
        ("lte", "10", "10.00000000000000000001", FALSE),
        ("lte", "10", r#""5""#, AGAINST),
        ("gt", "-.5", "0", TRUE),
        ("gt", "0x10", "16", FALSE),
        ("gte", "+1", "1", TRUE),
        ("gte", "1", "0", FALSE),
        ("regex", "feat/", r#""my/feat/x""#, TRUE),
        ("regex", r"'^[\d-]+\b$'", r#""1-2""#, TRUE),
        ("regex", r"'^\d+$'", r#""١٢""#, FALSE),
        ("regex", "'1'", "1", AGAINST),
        ("contains", "es", r#""test""#, TRUE),
        ("contains", "es", r#"["test"]"#, FALSE),
        ("contains", "8", r#"["x",8]"#, TRUE),
        ("contains", "8", r#"["8"]"#, AGAINST),
        ("exists", "true", "0", TRUE),
        ("exists", "true", "null", FALSE),
        ("exists", "false", "null", TRUE),
    ] {
        let condition = format!("{{path: args.x, op: {op}, value: {value}}}");
        let arguments = format!(r#"{{"x":{actual}}}"#);
        assert_eq!(effects(&condition, &arguments), expected, "{condition} on {actual}");
        let negated = if expected == AGAINST { AGAINST } else { (!expected.0, !expected.1) };
        assert_eq!(
            effects(&format!("{{not: {condition}}}"), &arguments),
            negated,
            "not {condition} on {actual}"
        );
    }
}

#[test]
fn missing_values_and_lists_go_against_the_caller() {
    let plain = "{path: args.a.b, op: eq, value: 1}";
    let optional = "{path: args.a.b, op: eq, value: 1, optional: true}";
    let absent = "{path: args.force, op: exists, value: false}";
    let each = "{path: 'args.a[*].b', op: eq, value: 1}";
    let none = "{not: {path: 'args.a[*].b', op: eq, value: 1}}";
    let any = "{any: [{path: args.a, op: eq, value: 1}, {path: args.b, op: eq, value: 1}]}";
    let all = "{path: args.a, op: eq, value: 1}, {path: args.b, op: eq, value: 1}";
    for (condition, arguments, expected) in [
        (plain, "{}", AGAINST),
        (optional, "{}", EXCUSED),
        (optional, r#"{"a":{"b":2}}"#, FALSE),
        (optional, r#"{"a":"text"}"#, AGAINST),
        (optional, r#"{"a":{"B":2}}"#, AGAINST),
        (absent, "{}", TRUE),
        (absent, r#"{"FORCE":true}"#, AGAINST),
        (each, r#"{"a":[{"b":1},{"b":1}]}"#, TRUE),
        (each, r#"{"a":[{"b":1},{"b":2}]}"#, AGAINST),
        (each, r#"{"a":[]}"#, EXCUSED),
        (each, r#"{"a":{"b":1}}"#, AGAINST),
        (none, r#"{"a":[{"b":2},{"b":3}]}"#, TRUE),
        (none, r#"{"a":[{"b":2},{"b":1}]}"#, AGAINST),
        (none, r#"{"a":[]}"#, EXCUSED),
        (any, r#"{"b":1}"#, TRUE),
        (any, r#"{"b":2}"#, AGAINST),
        (any, r#"{"a":2,"b":2}"#, FALSE),
        (all, r#"{"b":2}"#, FALSE),
        (all, r#"{"b":1}"#, AGAINST),
        (r#"{path: 'args["a.b"][1]', op: eq, value: 2}"#, r#"{"a.b":[1,2]}"#, TRUE),
        ("{path: caller.id, op: eq, value: ann}", "{}", TRUE),
        ("{path: caller.groups, op: contains, value: finance}", "{}", TRUE),
        ("{path: caller.claims.team, op: eq, value: blue}", "{}", FALSE),
    ] {
        assert_eq!(effects(condition, arguments), expected, "{condition} on {arguments}");
    }
}

#[test]
fn the_trace_says_why() {
    let policy = load(
        "tools: {pay: {rules: [{name: small, conditions: [{path: args.amount, op: lte, value: 10000}]}]}}",
    );
    for (arguments, why) in [
        (r#"{"amount":20000}"#, "args.amount is 20000, not at most 10000"),
        (r#"{"amount":"5"}"#, r#"args.amount is "5", the wrong type to compare with 10000"#),
        ("{}", "args.amount is missing"),
        (r#"{"amount":5}"#, "its conditions hold"),
    ] {
        let mut trace = Trace::on();
        judge_as(&policy, &caller("ann", &[]), "pay", arguments, &mut trace);
        let last = trace.steps().last().unwrap();
        assert_eq!((last.subject.as_str(), last.why.as_str()), ("small", why));
    }
}
