//! `callgate test` runs cases against a policy.

use serde_json::{Value, json};

use crate::harness::{Site, assert_mentions, guest};

const POLICY: &str = r#"default: deny
hide: [secret]
tools:
  read: {rate_limit: {max: 1, window: 60}}
  daily: {rate_limit: 1/day}
  pay:
    rules:
      - name: small
        except: ["group:finance"]
        conditions: [{path: args.amount, op: lte, value: 10}]
        otherwise: require_approval
        reason: Large payments need a person
      - name: team
        when: [{path: caller.claims.team, op: eq, value: red, optional: true}]
        action: deny
categories: {financial: {rate_limit: {max: 100, window: 60}}}
callers: {ana: {token: "${ANA_TOKEN}", groups: [finance]}}"#;

#[track_caller]
fn test(site: &Site, cases: &str, code: i32) -> String {
    site.write("cases.yaml", cases);
    site.run(&["test", "-c", "policy.yaml", "cases.yaml"]).exited(code)
}

#[test]
fn the_example_passes_and_reaches_everything() {
    let example = |name: &str| format!("{}/../../examples/{name}", env!("CARGO_MANIFEST_DIR"));
    let run = Site::new("").run(&["test", "-c", &example("refunds.yaml"), &example("refunds.cases.yaml")]);
    assert_mentions(&run.exited(0), &["16 passed, 0 failed", "Every rule and plugin was reached"]);
}

#[test]
fn cases_have_callers_sessions_approvals_and_a_clock() {
    let cases = "cases:
- {tool: secret, expect: hidden}
- {tool: other, expect: deny}
- {tool: read, expect: allow}
- {tool: read, advance: 59, expect: rate_limited}
- {tool: read, session: second, expect: allow}
- {tool: read, caller: bob, expect: allow}
- advance: 2s
- {tool: read, expect: allow}
- {tool: daily, expect: allow}
- {tool: daily, advance: 1438m, expect: rate_limited}
- {tool: daily, advance: 59, expect: allow}
- {tool: pay, arguments: {amount: 11}, expect: {decision: require_approval, rule: small, reason: a person}}
- {tool: pay, arguments: {amount: 11}, approved: true, category: financial, expect: allow}
- {tool: pay, arguments: {amount: 11}, caller: ana, expect: allow}
- {tool: pay, caller: {id: cy, groups: [finance], claims: {team: red}}, expect: {code: denied, rule: team}}";
    let output = test(&Site::new(POLICY), cases, 0);
    assert_mentions(&output, &["14 passed, 0 failed", "Every rule and plugin was reached"]);
}

#[test]
fn a_failure_shows_its_place_and_its_steps() {
    let cases = "- {name: big one, tool: pay, arguments: {amount: 11}, expect: allow}
- {tool: pay, arguments: {amount: 11}, expect: {rule: team}}
- {tool: pay, arguments: {amount: 11}, expect: {reason: other words}}
- {tool: secret, expect: unlisted}";
    let words =
        ["big one", "cases.yaml:1:25", "expected  allow", "small (require_approval)", "0 passed, 4 failed"];
    assert_mentions(&test(&Site::new(POLICY), cases, 1), &words);
}

#[test]
fn each_file_starts_fresh_and_nothing_live_is_touched() {
    let site = Site::new("tools: {read: {rate_limit: {max: 1, window: 1d, per: global}}}")
        .with("a.yaml", "- {tool: read, expect: allow}\n- {tool: read, expect: rate_limited}");
    site.run(&["test", "-c", "policy.yaml", "a.yaml", "a.yaml"]).exited(0);
    assert_eq!(site.decisions(), Vec::<Value>::new());
    assert_eq!(site.serve().outcomes(&["read"; 2]), ["allowed", "rate_limited"]);
    site.run(&["test", "-c", "policy.yaml", "a.yaml"]).exited(0);
}

#[test]
fn plugins_inspect_a_result_and_what_was_not_reached_is_named() {
    let hooks = r#"(func (export "evaluate") (param i32) (call $allow))
        (func (export "inspect") (param i32) (call $say))"#;
    let site = Site::new(
        "tools: {write: {rules: [{name: never, action: deny}]}}
plugins: [{name: censor, path: censor.wat}, {name: idle, path: idle.wat, tools: [write]}]",
    )
    .with("censor.wat", guest::module(r#"{"decision":"deny"}"#, hooks))
    .with("idle.wat", guest::allowing())
    .with("a.yaml", "- {tool: read, expect: allow}\n- {tool: read, result: hello, expect: result_blocked}");
    let report = site.run(&["test", "-c", "policy.yaml", "a.yaml", "--json"]).json(0);
    assert_eq!(report["cases"][1]["rule"], "censor");
    assert_eq!(report["unreached"], json!({"rules": [{"name": "never", "line": 2}], "plugins": ["idle"]}));
}

#[test]
fn a_mistake_in_a_file_is_an_error_with_a_place_and_a_fix() {
    let site = Site::new("");
    for (cases, words) in [
        ("- {tool: read, expcet: allow}", ["cases.yaml:1:16", "did you mean `expect`?"]),
        ("- {tool: read, expect: alow}", ["cases.yaml:1:24", "did you mean `allow`?"]),
        ("- {tool: read}", ["cases.yaml:1:4", "`expect` is missing"]),
        ("- {advance: 5m, expect: allow}", ["cases.yaml:1:4", "`tool` is missing"]),
        ("- {tool: read, expect: {}}", ["cases.yaml:1:", "this expects nothing"]),
        ("- {tool: read, arguments: [1], expect: allow}", ["cases.yaml:1:", "expected a mapping"]),
        ("# nothing", ["cases.yaml:1:1", "the file has no cases"]),
        ("cases: []", ["cases.yaml:1:1", "the file has no cases"]),
    ] {
        assert_mentions(&test(&site, cases, 1), &words);
    }
}

#[test]
fn a_scanned_category_is_used_unless_scans_disagree() {
    let tools = |description: &str| json!([{"name": "get_row", "description": description}]).to_string();
    let site = Site::new("categories: {destructive: {action: deny}}")
        .with("a.json", tools("Deletes a row"))
        .with("b.json", tools("Gets a row"));
    let check = |code| site.run(&["check", "-c", "policy.yaml", "get_row"]).exited(code);
    assert_mentions(&test(&site, "[{tool: get_row, expect: allow}]", 0), &["by name alone", "get_row"]);

    site.run(&["scan", "--tools", "a.json"]).exited(0);
    assert_mentions(&check(1), &["destructive, by its scanned record"]);
    assert!(!test(&site, "[{tool: get_row, expect: deny}]", 0).contains("by name alone"));

    site.run(&["scan", "--tools", "b.json"]).exited(0);
    assert_mentions(&check(0), &["by its name alone"]);
}

#[test]
fn cases_read_resources_and_get_prompts_and_their_rules_count_as_reached() {
    let site = Site::new(
        "default: deny
resources:
  'docs://open/*': {rate_limit: {max: 1, window: 60}}
  'docs://old/*': {rules: [{name: retired, action: deny}]}
prompts:
  summarize: {rules: [{name: brief, conditions: [{path: args.style, op: eq, value: short}]}]}",
    );
    let cases = "- {resource: 'docs://open/a', expect: allow}
- {resource: 'docs://open/a', expect: rate_limited}
- {resource: 'docs://other', expect: unlisted}
- {prompt: summarize, arguments: {style: short}, expect: allow}
- {prompt: summarize, arguments: {style: long}, expect: {rule: brief}}
- {tool: summarize, expect: unlisted}";
    let words = ["resource docs://open/a", "prompt summarize", "6 passed, 0 failed", "the rule retired"];
    assert_mentions(&test(&site, cases, 0), &words);

    let run = site.run(&["test", "-c", "policy.yaml", "cases.yaml", "--json"]);
    let report: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!([&report["cases"][0]["kind"], &report["cases"][0]["tool"]], ["resource", "docs://open/a"]);
    assert_eq!(report["unreached"]["rules"], json!([{"name": "retired", "line": 5}]));
}

#[test]
fn a_resources_result_is_inspected_by_the_plugins_that_judge_resources() {
    let judges = r#"{"judges":["resource"]}"#;
    let hooks = r#"(data (i32.const 4096) "{\"decision\":\"deny\"}")
        (func (export "describe") (param i32) (call $say))
        (func (export "evaluate") (param i32) (call $allow))
        (func (export "inspect") (param i32) (call $write (i32.const 4096) (i32.const 19)))"#;
    let site = Site::new("plugins: [{name: censor, path: censor.wat}]")
        .with("censor.wat", guest::module(judges, hooks));
    let cases = "- {resource: 'docs://a', expect: allow}
- {resource: 'docs://a', result: hello, expect: {code: result_blocked, rule: censor}}
- {prompt: greet, result: hello, expect: allow}
- {tool: read, result: hello, expect: allow}";
    assert_mentions(&test(&site, cases, 0), &["4 passed, 0 failed"]);
}

#[test]
fn a_resource_names_its_server_where_the_servers_differ() {
    let site = Site::new("servers: {open: {command: a}, shut: {command: b, default: deny}}");
    let cases = "- {resource: 'docs://a', server: open, expect: allow}
- {resource: 'docs://a', server: shut, expect: unlisted}
- {prompt: shut__greet, expect: unlisted}";
    test(&site, cases, 0);
    assert_mentions(
        &test(&site, "- {resource: 'docs://a', expect: allow}", 1),
        &["cases.yaml:1:", "`server`"],
    );
}
