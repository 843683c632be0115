//! `validate`, `check`, `demo`, `schema` and `completions`, and what stops the proxy from starting.

use std::path::Path;
use std::{fs, io};

use serde_json::{Value, json};

use crate::harness::{Site, assert_mentions, guest};

fn shop() -> Site {
    let body = "
tools:
  pay:
    rules:
      - {name: small, conditions: [{path: args.amount, op: lte, value: 10}], on_deny: Too much}
      - {name: once, rate_limit: {max: 1, window: 1h, per: global}}
plugins: [{name: censor, path: censor.wat, tools: [write]}]
";
    Site::new(body).with("censor.wat", guest::denying("Not today"))
}

#[track_caller]
fn check(site: &Site, tool: &str, arguments: &str, code: i32) -> Value {
    site.run(&["check", "-c", "policy.yaml", tool, arguments, "--json"]).json(code)
}

#[test]
fn validate_accepts_a_good_policy() {
    assert_eq!(shop().validate().code, Some(0));
}

#[test]
fn validate_reports_every_mistake_with_its_line_and_fix() {
    let site = Site::new("defualt: deny\ntools:\n  read:\n    rate_limt: 1/day\n  write:\n    action: denny");
    let output = site.validate().exited(1);
    assert_mentions(&output, &["policy.yaml:2:1", "defualt", "default", "rate_limt", "rate_limit", "denny"]);
}

#[test]
fn a_typo_never_loads_as_a_weaker_policy() {
    for (body, cause) in [
        ("tools:\n  read: {action: deny}\n  read: {}", "read"),
        ("tools: {a: {rules: [{name: twin, action: deny}, {name: twin, action: deny}]}}", "twin"),
        ("tools: {a: {rules: [{name: r, conditions: [{path: state.a.ghost, op: lt, value: 1}]}]}}", "ghost"),
        (
            "tools: {a: {rules: [{name: r, action: deny, conditions: [{path: args.x, op: eq, value: 1}]}]}}",
            "when",
        ),
        ("tools: {a: {rate_limit: {max: 1, window: 1h, cost: args.x}}}", "per"),
    ] {
        assert_mentions(&Site::new(body).validate().exited(1), &[cause]);
    }
}

#[test]
fn a_broken_or_missing_policy_is_an_error_at_start_up() {
    let site = Site::new("defualt: deny");
    for (file, cause) in [("policy.yaml", "defualt"), ("absent.yaml", "absent.yaml")] {
        let run = site.start_up(&["-c", file]);
        assert_mentions(&run.exited(1), &[cause]);
        assert_eq!(run.stdout, "");
    }
}

#[test]
fn check_says_what_decided() {
    let site = shop();
    let allowed = check(&site, "pay", r#"{"amount": 5}"#, 0);
    assert_eq!(allowed["decision"], "allow");
    assert!(!allowed["steps"].as_array().unwrap().is_empty());

    let by_rule = check(&site, "pay", r#"{"amount": 50}"#, 1);
    assert_eq!(by_rule["decision"], "deny");
    assert_eq!(by_rule["code"], "denied");
    assert_mentions(by_rule["rule"].as_str().unwrap(), &["small"]);
    assert_mentions(by_rule["reason"].as_str().unwrap(), &["Too much"]);

    assert_eq!(check(&site, "write", "{}", 1)["plugin"], "censor");
    let shown = site.run(&["check", "-c", "policy.yaml", "write"]).exited(1);
    assert_mentions(&shown, &["censor", "Not today"]);
}

#[test]
fn check_reads_counters_and_changes_no_state() {
    let site = shop();
    for _ in 0..2 {
        check(&site, "pay", r#"{"amount": 5}"#, 0);
    }
    assert!(site.decisions().is_empty());
    assert_eq!(site.serve().judge("pay", json!({"amount": 5})), "allowed");
    assert_eq!(check(&site, "pay", r#"{"amount": 5}"#, 1)["code"], "rate_limited");
}

#[test]
fn wrong_usage_exits_with_2() {
    let site = Site::new("");
    assert_mentions(&site.run(&["validate", "--no-such-flag"]).exited(2), &["--no-such-flag"]);
    assert_mentions(&site.run(&["check", "-c", "policy.yaml", "read", "{oops"]).exited(2), &["JSON"]);
}

#[test]
fn the_demo_shows_an_allow_a_denial_a_limit_and_a_reload() {
    let run = Site::new("").run(&["demo"]);
    run.exited(0);
    assert_mentions(&run.stdout, &["allowed", "denied", "rate limit", "reloaded"]);
}

#[test]
fn the_published_schema_is_the_one_that_the_code_generates() {
    let published = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/policy.schema.json");
    let published = fs::read_to_string(published).unwrap();
    let run = Site::new("").run(&["schema"]);
    run.exited(0);
    assert!(run.stdout.lines().eq(published.lines()), "run `callgate schema > docs/policy.schema.json`");
}

#[test]
fn each_shell_gets_its_own_completions_with_nested_commands_and_flags() {
    let site = Site::new("");
    for (shell, registration) in [
        ("bash", "complete -F _callgate"),
        ("zsh", "#compdef callgate"),
        ("fish", "complete -c callgate"),
        ("powershell", "Register-ArgumentCompleter"),
        ("elvish", "edit:completion:arg-completer[callgate]"),
    ] {
        let run = site.run(&["completions", shell]);
        run.exited(0);
        assert_mentions(&run.stdout, &[registration, "approvals", "inspect", "state-dir"]);
    }
    assert_mentions(&site.run(&["completions", "csh"]).exited(2), &["csh", "bash", "powershell"]);
}

#[test]
fn completions_end_quietly_when_the_reader_has_left() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let site = Site::new("");
    let output = site.command(&["completions", "bash"]).stdout(writer).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert_eq!(output.status.code(), Some(0));
}

/// Runs `check --json` with these words, and returns the decision and its code.
#[track_caller]
fn decide(site: &Site, words: &[&str], code: i32) -> Value {
    let answer = site.run(&[["check", "-c", "policy.yaml", "--json"].as_slice(), words].concat()).json(code);
    json!([answer["decision"], answer["code"]])
}

#[test]
fn check_decides_resources_prompts_and_unknown_methods() {
    let site = Site::new(
        "default: deny
resources: {'docs://open/*': {}, 'docs://board/*': {action: require_approval}}
prompts: {summarize: {rules: [{name: brief, conditions: [{path: args.style, op: eq, value: short}]}]}}
methods: [vendor/refresh]",
    );
    let (allowed, unlisted) = (json!(["allow", null]), json!(["deny", "unlisted"]));
    assert_eq!(decide(&site, &["--resource", "docs://open/a"], 0), allowed);
    assert_eq!(decide(&site, &["--resource", "docs://shut/a"], 1), unlisted);
    assert_eq!(decide(&site, &["--resource", "docs://board/a"], 3)[0], "require_approval");
    assert_eq!(decide(&site, &["--prompt", "summarize", r#"{"style": "short"}"#], 0), allowed);
    assert_eq!(
        decide(&site, &["--prompt", "summarize", r#"{"style": "long"}"#], 1),
        json!(["deny", "denied"])
    );
    assert_eq!(decide(&site, &["summarize"], 1), unlisted);
    assert_eq!(decide(&site, &["--method", "vendor/refresh"], 0), allowed);
    assert_eq!(decide(&site, &["--method", "vendor/wipe"], 1), unlisted);
    let shown = site.run(&["check", "-c", "policy.yaml", "--resource", "docs://open/a"]).exited(0);
    assert_mentions(&shown, &["allowed resource docs://open/a"]);
}

#[test]
fn check_refuses_a_request_that_is_ambiguous_or_malformed() {
    let site = Site::new("");
    for (words, cause) in [
        (vec![], "TOOL"),
        (vec!["--resource", "docs://a", "read"], "cannot be used with"),
        (vec!["--resource", "docs://a", "--prompt", "greet"], "cannot be used with"),
        (vec!["--prompt", "greet", "read"], "not JSON"),
        (vec!["--method", "ping"], "MCP defines"),
        (vec!["--resource", "docs://a", "--server", "docs"], "no `servers`"),
    ] {
        let run = site.run(&[vec!["check", "-c", "policy.yaml"], words].concat());
        assert_mentions(&run.exited(2), &[cause]);
    }
}

#[test]
fn check_asks_for_a_resources_server_only_where_the_servers_differ() {
    let site = Site::new(
        "servers: {open: {command: a}, shut: {command: b, default: deny}}\nresources: {'docs://both': {}}",
    );
    assert_eq!(decide(&site, &["--resource", "docs://both"], 0)[0], "allow");
    assert_eq!(decide(&site, &["--resource", "docs://a", "--server", "open"], 0)[0], "allow");
    assert_eq!(decide(&site, &["--resource", "docs://a", "--server", "shut"], 1)[1], "unlisted");
    assert_eq!(decide(&site, &["--prompt", "shut__greet"], 1)[1], "unlisted");
    for (words, cause) in [(["--resource", "docs://a"], "--server"), (["--prompt", "greet"], "ALIAS__PROMPT")]
    {
        let run = site.run(&[["check", "-c", "policy.yaml"].as_slice(), words.as_slice()].concat());
        assert_mentions(&run.exited(2), &[cause, "open, shut"]);
    }
}

#[test]
fn plugin_run_gives_a_plugin_only_the_kinds_that_it_judges() {
    // The plugin logs its input.
    let hooks = r#"(func (export "describe") (param i32) (call $say))
        (func (export "evaluate") (param $length i32)
          (call $read (i32.const 4096))
          (call $log (i32.const 2) (i32.const 4096) (local.get $length))
          (call $allow))"#;
    let site = Site::new("")
        .with("items.wat", guest::module(r#"{"judges":["resource","prompt"]}"#, hooks))
        .with("tools.wat", guest::allowing());
    let run = |words: &[&str], code| site.run(&[["plugin", "run"].as_slice(), words].concat()).exited(code);
    assert_mentions(
        &run(&["items.wat", "--resource", "docs://a"], 0),
        &[r#""kind":"resource""#, r#""name":"docs://a""#],
    );
    assert_mentions(
        &run(&["items.wat", "--prompt", "greet", r#"{"to":"ann"}"#], 0),
        &[r#""kind":"prompt""#, r#"{"to":"ann"}"#],
    );
    assert_mentions(&run(&["items.wat"], 1), &["does not judge tools"]);
    assert_mentions(&run(&["tools.wat", "--resource", "docs://a"], 1), &["does not judge resources"]);

    for (file, judges) in [("items.wat", json!(["resource", "prompt"])), ("tools.wat", json!(["tool"]))] {
        let facts: Value =
            serde_json::from_str(&site.run(&["plugin", "inspect", file, "--json"]).stdout).unwrap();
        assert_eq!(facts["judges"], judges);
    }
}
