use super::{parse, refused};
use crate::Policy;

#[test]
fn typos_in_the_file_are_refused() {
    for (body, expected) in [
        ("default: Deny", "did you mean `deny`?"),
        ("default:", "`default` cannot be an empty value"),
        ("default: deny\ndefault: allow", "duplicate key `default`, also on line 2"),
        ("hide:", "expected a list"),
        ("hide: kill", "expected a list"),
        ("hide: ['a[']", "not a valid glob"),
        ("hide: [{tool: a, for: []}]", "this list is empty"),
        ("hide: [{tool: a, for: ['groups:x']}]", "expected a caller or a group"),
        ("tools:", "expected a mapping"),
        ("tools: {t: deny}", "expected a mapping"),
        ("tools: {t: {rules: null}}", "expected a list"),
        ("tools: {t: {reason: never}}", "add `action: deny`"),
        ("tools: {t: {rules: [{name: a, action: deny}, {name: a, action: deny}]}}", "duplicate rule name"),
        ("tools: {t: {rate_limit: 1/day, rules: [{rate_limit: 2/day}]}}", "would share its counter"),
        (
            "tools: {a: {rate_limit: {max: 1, window: 1, key: k}}, b: {rate_limit: {max: 1, window: 2, key: k}}}",
            "the key `k` has another",
        ),
        ("plugins: [{path: a, may: [limit]}]", "did you mean `limits`?"),
        ("plugins: [{path: a, may: state}]", "expected a list"),
        ("plugins: [{path: a, may: [limits], state: {}}]", "add `state` to its `may`"),
        ("plugins: [{builtin: a, state: {per: team}}]", "`per` cannot be"),
        ("plugins: [{builtin: a, state: {ttl: 0}}]", "from 1 ms to 366 days"),
        ("plugins: [{name: a}]", "has no code"),
        ("plugins: [{builtin: a, path: b}]", "`path` cannot stand beside `builtin`"),
        ("plugins: [{builtin: a}, {path: x/a.wasm}]", "duplicate plugin name `a`"),
        ("plugins: [{builtin: a, tools: []}]", "this list is empty"),
        ("plugins: [{path: a, sha256: abc}]", "64 hex digits"),
        ("plugins: [{path: a, budget: {time_ms: 60001}}]", "from 1 to 60000"),
        ("audit: {arguments: [caller.id]}", "not in the arguments"),
        ("---\ndefault: deny", "second YAML document"),
        ("\0default: deny", "NUL"),
        ("default: !x deny", "tags are not supported"),
        ("hide: [a", "not valid YAML"),
    ] {
        refused(body, expected);
    }
}

#[test]
fn typos_in_a_rule_are_refused() {
    for (rule, expected) in [
        ("name: a", "does nothing"),
        ("conditions: []", "this list is empty"),
        ("conditions: null", "expected a condition"),
        ("when: {any: []}, action: deny", "this list is empty"),
        ("action: deny, conditions: [{path: args.a, op: eq, value: 1}]", "rename `conditions` to `when`"),
        ("action: deny, rate_limit: 1/day", "cannot stand beside"),
        ("conditions: [{path: arg.a, op: eq, value: 1}]", "did you mean `args`?"),
        ("conditions: [{path: amount, op: eq, value: 1}]", "did you mean `args.amount`?"),
        ("conditions: [{path: args..a, op: eq, value: 1}]", "both sides of each dot"),
        ("conditions: [{path: args.a, op: eq}]", "`value` is missing"),
        ("conditions: [{path: args.a, op: lt, value: '5'}]", "expected a number for `lt`"),
        ("conditions: [{path: args.a, op: in, value: a}]", "expected a list for `in`"),
        ("conditions: [{path: args.a, op: eq, value: 0755}]", "no leading zero"),
        ("conditions: [{path: args.a, op: regex, value: '('}]", "invalid regex: unclosed group"),
        ("conditions: [{path: args.a, op: regex, value: '(a{1000}){1000}'}]", "too large"),
        ("conditions: [{path: args.a, not: {path: args.a, op: eq, value: 1}}]", "cannot stand beside `not`"),
        ("conditions: [{path: state.t.n, op: lt, value: 1}]", "undefined counter"),
        ("state: {counter: n, window: day}", "nothing bounds this counter"),
        ("rate_limit: 5/week", "expected a limit"),
        ("rate_limit: {max: 0, window: 1}", "above zero"),
        ("rate_limit: {max: 1, window: 0}", "expected a window"),
        ("rate_limit: {max: 1, window: 999d}", "expected a window"),
        ("rate_limit: {max: 1, window: 1, cost: args.n}", "needs `per`"),
        ("rate_limit: {max: 1, window: 1, per: caller.id}", "paths go in a list"),
    ] {
        refused(&format!("tools: {{t: {{rules: [{{{rule}}}]}}}}"), expected);
    }
}

#[test]
fn every_error_is_reported_in_file_order() {
    let problems = parse("tools:\n  t:\n    acton: deny\ndefault: denny\n").unwrap_err();
    assert_eq!(
        problems.lines(),
        [
            "policy.yaml:4:5: unknown key `acton`; did you mean `action`?",
            "policy.yaml:5:10: `default` cannot be `denny`; did you mean `deny`?",
        ]
    );
    let report = problems.render(false);
    assert!(report.contains("[policy.yaml:4:5]") && report.contains("4 │     acton: deny"), "{report}");
    assert!(!report.contains('\x1b') && problems.render(true).contains('\x1b'));
}

#[test]
fn an_empty_file_or_one_without_a_version_is_refused() {
    for (text, expected) in
        [("", "is empty"), ("# soon\n", "is empty"), ("---\n", "is empty"), ("{}", "`version` is missing")]
    {
        let report = Policy::parse("p", text.as_bytes()).unwrap_err().render(false);
        assert!(report.contains(expected), "{report}");
    }
}

#[test]
fn reports_neither_flood_nor_drive_the_terminal() {
    let long = "x".repeat(100_000);
    let problems = parse(&format!("hide: [{long}, {{\"\\e[2J\u{202e}\": 1}}, {long}]")).unwrap_err();
    for report in [problems.render(false), problems.to_string()] {
        assert!(report.len() < 2000 && !report.contains(['\x1b', '\u{202e}']), "{report:?}");
    }
    let keys: Vec<String> = (0..80).map(|n| format!("key{n}: 1\n")).collect();
    let problems = parse(&keys.concat()).unwrap_err();
    assert_eq!((problems.len(), problems.lines().pop().unwrap()), (80, "and 30 more".to_owned()));
}

#[test]
fn nesting_and_aliases_are_bounded() {
    refused(&format!("hide: {}{}", "[".repeat(100), "]".repeat(100)), "nest more than");
    let levels: Vec<String> =
        (1..20).map(|n| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", "))).collect();
    refused(&format!("a0: &a0 [x]\n{}", levels.concat()), "aliases expand to more than");
}
