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
    let run = site.run(&["check", "-c", "policy.yaml", tool, arguments, "--json"]);
    run.exited(code);
    serde_json::from_str(&run.stdout).unwrap()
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
