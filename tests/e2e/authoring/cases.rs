//! What a test case can say about plugins and about the time.

use serde_json::{Value, json};

use super::looking_up;
use crate::harness::{Site, assert_mentions, guest};

const HOURS: &str = "tools: {pay: {rules: [{name: hours, conditions: [{path: time.of_day, op: gte, value: '09:00', timezone: Asia/Tokyo}, {path: time.of_day, op: lt, value: '17:00', timezone: Asia/Tokyo}]}]}}";

#[track_caller]
fn test(site: &Site, cases: &str, code: i32) -> String {
    site.write("cases.yaml", cases);
    site.run(&["test", "-c", "policy.yaml", "cases.yaml"]).exited(code)
}

fn first_case_as_json(site: &Site) -> Value {
    let run = site.run(&["test", "-c", "policy.yaml", "cases.yaml", "--json"]);
    serde_json::from_str::<Value>(&run.stdout).unwrap()["cases"][0].take()
}

fn site(keys: &str, module: String) -> Site {
    Site::new(&format!("plugins: [{{name: mine, path: mine.wat, {keys}}}]")).with("mine.wat", module)
}

fn inspecting(output: &str, code: &str) -> String {
    let hook = |name: &str, code: &str| format!(r#"(func (export "{name}") (param i32) {code})"#);
    guest::module(output, &(hook("evaluate", "(call $allow)") + &hook("inspect", code)))
}

#[test]
fn a_plugin_that_crashes_or_spins_does_not_pass_for_a_denial() {
    for (code, cause) in [("(unreachable)", "unreachable"), ("(loop $again (br $again))", "time budget")] {
        let site = site("", guest::evaluating("", code));
        let report = test(&site, "- {tool: a, expect: deny}\n- {tool: a, expect: {rule: mine}}", 1);
        assert_mentions(&report, &["0 passed, 2 failed", cause, "only if it expects `plugin_failed`"]);
        assert_eq!(first_case_as_json(&site)["failures"][0]["plugin"], "mine");
        test(&site, "- {tool: a, expect: plugin_failed}", 0);
    }
}

#[test]
fn a_crash_in_inspect_does_not_pass_for_a_withheld_result() {
    let site = site("", inspecting("", "(unreachable)"));
    let cases = "- {tool: a, result: x, expect: deny}\n- {tool: a, result: x, expect: result_blocked}";
    assert_mentions(&test(&site, cases, 1), &["0 passed, 2 failed", "unreachable"]);
    test(&site, "- {tool: a, result: x, expect: plugin_failed}\n- {tool: a, expect: allow}", 0);
    test(&site, "- {tool: a, expect: plugin_failed}", 1);
}

#[test]
fn a_crash_of_a_monitored_plugin_fails_its_case() {
    for module in [guest::evaluating("", "(unreachable)"), inspecting("", "(unreachable)")] {
        let site = site("mode: monitor", module);
        assert_mentions(&test(&site, "- {tool: a, result: x, expect: allow}", 1), &["unreachable"]);
        test(&site, "- {tool: a, result: x, expect: {decision: allow, code: plugin_failed, rule: mine}}", 0);
    }
}

#[test]
fn a_case_asserts_rewritten_arguments() {
    let verdict = json!({"decision": "allow", "arguments": {"limit": 10, "tags": ["a", "b"]}});
    let site = site("may: [rewrite_arguments]", guest::evaluating(&verdict.to_string(), "(call $say)"));
    test(&site, "- {tool: a, arguments: {limit: 99}, expect: {arguments: {tags: [a, b], limit: 10.0}}}", 0);

    let report = test(&site, "- {tool: a, expect: {arguments: {limit: 99, tags: [a]}}}", 1);
    assert_mentions(
        &report,
        &["arguments.limit\n      expected  99\n      got       10", "expected  nothing"],
    );
    assert_eq!(
        first_case_as_json(&site)["differences"],
        json!([{"path": "arguments.limit", "expected": 99, "got": 10}, {"path": "arguments.tags[1]", "got": "b"}])
    );
}

#[test]
fn arguments_that_no_server_gets_prove_nothing() {
    let report = test(&Site::new("default: deny"), "- {tool: a, expect: {arguments: {}}}", 1);
    assert_mentions(&report, &["expected  allow"]);
}

#[test]
fn a_case_asserts_a_rewritten_result() {
    let verdict = json!({"decision": "allow", "result": {"content": [{"type": "text", "text": "masked"}]}});
    let site = site("may: [rewrite_result]", inspecting(&verdict.to_string(), "(call $say)"));
    test(&site, "- {tool: a, result: secret, expect: {result: masked}}", 0);
    let report = test(&site, "- {tool: a, result: secret, expect: {result: secret}}", 1);
    assert_mentions(&report, &["result.content[0].text", r#"got       "masked""#]);
    assert_mentions(&test(&site, "- {tool: a, expect: {result: masked}}", 1), &["the case has none"]);
}

#[test]
fn a_case_answers_lookups_and_fails_on_one_that_it_does_not() {
    let site = site(
        "services: {billing: {url: 'http://127.0.0.1:1/'}}",
        looking_up(&json!({"customer": {"service": "billing", "path": "customers/42"}})),
    );
    let body = "x".repeat(2000);
    let found = format!("found: {{billing/customers/42: {{status: 200, body: {body}}}}}");
    test(&site, &format!("- {{tool: a, {found}, expect: allow}}"), 0);
    let report = test(&site, "- {tool: a, expect: deny}\n- {tool: a, expect: plugin_failed}", 1);
    assert_mentions(&report, &["0 passed, 2 failed", r#"Add "billing/customers/42" to the case's `found`"#]);
}

#[test]
fn a_time_sets_the_clock_for_the_cases_that_follow() {
    let cases = "
- {tool: pay, time: 2026-03-02T08:59:00+09:00, expect: deny}
- {tool: pay, advance: 1m, expect: allow}
- {tool: pay, expect: allow}
- time: 2025-03-02T09:00:00Z
- {tool: pay, expect: deny}";
    assert_mentions(&test(&Site::new(HOURS), cases, 0), &["4 passed"]);
}

#[test]
fn a_time_needs_an_offset_and_no_advance() {
    let site = Site::new("");
    assert_mentions(&test(&site, "- {tool: a, time: 2026-03-02T09:00:00, expect: allow}", 1), &["an offset"]);
    let both = "- {tool: a, time: 2026-03-02T09:00:00Z, advance: 1m, expect: allow}";
    assert_mentions(&test(&site, both, 1), &["keep one of the two"]);
}

#[test]
fn check_takes_a_time() {
    let site = Site::new(HOURS);
    for (time, code) in [("2026-03-02T09:00:00+09:00", 0), ("2026-03-02T09:00:00Z", 1), ("monday", 2)] {
        site.run(&["check", "-c", "policy.yaml", "pay", "--time", time]).exited(code);
    }
}
