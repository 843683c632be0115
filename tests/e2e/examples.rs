//! The policies in `examples/` do what they say.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::Site;

#[test]
fn the_filesystem_example_keeps_calls_in_the_project_and_off_its_secrets() {
    let site = Site::new("");
    let on = |tool, path: &str| check(&site, "filesystem.yaml", tool, json!({"path": path}));
    for tool in ["read_text_file", "list_directory", "write_file"] {
        assert_eq!(on(tool, "/srv/project/src")["decision"], "allow", "{tool}");
    }
    for path in ["/srv/project/../other", "/srv/project/.env", "/srv/project/.git/config"] {
        assert_eq!(on("read_text_file", path)["plugin"], "path-guard", "{path}");
    }
    assert_eq!(on("move_file", "/srv/project/a")["code"], "hidden");
    assert_eq!(on("delete_file", "/srv/project/a")["code"], "unlisted");
}

#[test]
fn the_filesystem_example_shares_one_limit_between_its_writing_tools() {
    let verdict = check(&Site::new(""), "filesystem.yaml", "edit_file", json!({"path": "/srv/project/a"}));
    assert!(charges(&verdict, "write_file"), "{verdict}");
}

#[test]
fn the_refunds_example_caps_each_refund_and_the_day() {
    let site = Site::new("");
    let dollars = |cents: u64| json!({"amount": cents, "currency": "usd"});
    let refund = |arguments| check(&site, "refunds.yaml", "create_refund", arguments);
    assert_eq!(refund(dollars(5000))["decision"], "allow");
    assert_eq!(refund(json!({"amount": 1, "currency": "jpy"}))["rule"], "dollars only");
    let too_much = refund(dollars(5001));
    assert_eq!(too_much["code"], "denied");
    assert_eq!(too_much["plugin"], "refund-ceiling");

    let session = site.scripted_with(&["-c", &example("refunds.yaml")]).echoing();
    for _ in 0..10 {
        assert_eq!(session.judge("create_refund", dollars(5000)), "allowed");
    }
    assert_eq!(refund(dollars(1))["code"], "rate_limited");
}

#[test]
fn the_known_customers_example_refunds_listed_customers_in_business_hours() {
    let site = Site::new("");
    let refund = |customer: &str, time: &str| {
        let (policy, arguments) =
            (example("known-customers.yaml"), json!({"customer": customer}).to_string());
        verdict_of(&site, &["-c", &policy, "create_refund", &arguments, "--time", time])
    };
    // New York is five hours behind UTC on 6 March, and four from 8 March.
    assert_eq!(refund("cus_1003", "2026-03-06T14:00:00Z")["decision"], "allow");
    assert_eq!(refund("cus_1003", "2026-03-09T13:00:00Z")["decision"], "allow");
    assert_eq!(refund("cus_9999", "2026-03-09T13:00:00Z")["rule"], "known customers");
    for time in ["2026-03-06T13:00:00Z", "2026-03-07T15:00:00Z", "2026-03-09T21:00:00Z"] {
        let held = refund("cus_1003", time);
        assert_eq!(
            (&held["decision"], &held["rule"]),
            (&json!("require_approval"), &json!("business hours")),
            "{time}"
        );
    }

    let session = site.scripted_with(&["-c", &example("known-customers.yaml")]).echoing();
    assert_eq!(session.judge("create_refund", json!({"customer": "cus_9999"})), "denied");
}

#[test]
fn the_cedar_example_passes_its_cases_and_names_the_policy_that_decided() {
    let (site, policy) = (Site::new(""), example("cedar/policy.yaml"));
    site.run(&["test", "-c", &policy, &example("cedar/cases.yaml")]).exited(0);

    let frozen = json!({"customer": "cus_13", "amount": 1});
    let verdict = check(&site, "cedar/policy.yaml", "create_refund", frozen.clone());
    assert!(verdict["steps"].to_string().contains("frozen customers"), "{verdict}");

    let session = site.scripted_with(&["-c", &policy]).echoing();
    assert_eq!(session.judge("create_refund", frozen), "denied");
}

#[test]
fn the_rego_example_passes_its_cases_and_names_the_rule_that_decided() {
    let (site, policy) = (Site::new(""), example("rego/policy.yaml"));
    site.run(&["test", "-c", &policy, &example("rego/cases.yaml")]).exited(0);

    let too_much = json!({"customer": "cus_1002", "amount": 5001});
    let verdict = check(&site, "rego/policy.yaml", "create_refund", too_much.clone());
    assert!(verdict["steps"].to_string().contains("support.rego:29"), "{verdict}");

    let session = site.scripted_with(&["-c", &policy]).echoing();
    assert_eq!(session.judge("list_charges", json!({})), "allowed");
    assert_eq!(session.judge("create_refund", too_much), "denied");
}

#[test]
fn the_gateway_example_lets_developers_only_look_around_on_the_host() {
    let run = |arguments| at_the_gateway("developers", "shell__run_command", arguments);
    assert_eq!(run(json!({"command": "git status"}))["decision"], "allow");
    assert_eq!(run(json!({"command": "ls", "timeout": 60_000}))["decision"], "allow");
    assert_eq!(run(json!({"command": "ls && npm install"}))["plugin"], "shell-guard");
    for timeout in [0, 60_001] {
        assert_eq!(run(json!({"command": "ls", "timeout": timeout}))["rule"], "a minute at most");
    }
    for tool in ["start_command", "get_command_output", "list_processes", "kill_process", "clear_processes"] {
        assert_eq!(
            at_the_gateway("developers", &format!("shell__{tool}"), json!({}))["code"],
            "hidden",
            "{tool}"
        );
    }
}

#[test]
fn the_gateway_example_leaves_commands_and_changes_to_developers() {
    for (tool, arguments) in [
        ("shell__run_command", json!({"command": "ls"})),
        ("docker__execute_command", json!({"command": "npm install"})),
        ("docker__check_process", json!({"processId": "1"})),
        ("docker__send_input", json!({"processId": "1", "input": "y"})),
        ("docker__file_write", json!({"filePath": "a.txt", "content": "a"})),
        ("docker__file_edit", json!({"filePath": "a.txt", "oldString": "a", "newString": "b"})),
    ] {
        assert_eq!(at_the_gateway("developers", tool, arguments.clone())["decision"], "allow", "{tool}");
        assert_eq!(at_the_gateway("automation", tool, arguments)["code"], "unlisted", "{tool}");
    }
}

#[test]
fn the_gateway_example_lets_every_caller_read_the_workspace_within_a_limit() {
    let read = |tool, arguments| at_the_gateway("automation", tool, arguments);
    for (tool, arguments) in [
        ("docker__file_ls", json!({})),
        ("docker__file_glob", json!({"pattern": "**/*.js", "path": "."})),
        ("docker__file_grep", json!({"pattern": "main", "path": "src"})),
        ("docker__file_read", json!({"filePath": "src/index.js"})),
    ] {
        let verdict = read(tool, arguments);
        assert_eq!(verdict["decision"], "allow", "{tool}");
        assert!(charges(&verdict, "overall"), "{verdict}");
    }
    for path in ["../other", ".env"] {
        assert_eq!(read("docker__file_read", json!({"filePath": path}))["plugin"], "path-guard", "{path}");
    }
}

#[track_caller]
fn check(site: &Site, name: &str, tool: &str, arguments: Value) -> Value {
    verdict_of(site, &["-c", &example(name), tool, &arguments.to_string()])
}

/// The gateway example's verdict on a call by a member of `group`.
#[track_caller]
fn at_the_gateway(group: &str, tool: &str, arguments: Value) -> Value {
    let caller = json!({"id": "someone", "groups": [group]}).to_string();
    verdict_of(
        &Site::new(""),
        &["-c", &example("gateway.yaml"), tool, &arguments.to_string(), "--caller", &caller],
    )
}

/// What `check --json` prints, once its exit status has proved to agree.
#[track_caller]
fn verdict_of(site: &Site, words: &[&str]) -> Value {
    let run = site.run(&[["check", "--json"].as_slice(), words].concat());
    let verdict: Value = serde_json::from_str(&run.stdout).expect(&run.stderr);
    run.exited(match verdict["decision"].as_str() {
        Some("allow") => 0,
        Some("require_approval") => 3,
        _ => 1,
    });
    verdict
}

fn charges(verdict: &Value, limit: &str) -> bool {
    let steps = verdict["steps"].as_array().unwrap();
    steps.iter().any(|step| step["effect"] == "charge" && step.to_string().contains(limit))
}

fn example(name: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name).display().to_string()
}
