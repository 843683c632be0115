//! `callgate replay` takes recorded traffic through a policy.

use serde_json::{Value, json};

use crate::harness::{Site, assert_mentions, call, denial, guest, outcome, policy, request};

const LIVE: &str = "audit: {arguments: full}
approvals: {hold: 0}
tools:
  read: {rate_limit: {max: 2, window: 1h, per: global}}
  write: {action: require_approval, rate_limit: {max: 1, window: 1h, per: global}}
plugins: [{builtin: flow-guard, settings: {sources: [read], sinks: [send], otherwise: deny}}]";

#[track_caller]
fn replay(site: &Site, file: &str, flags: &[&str]) -> Value {
    site.run(&[["replay", "--json", "-c", file].as_slice(), flags].concat()).json(0)
}

#[track_caller]
fn assert_unchanged(site: &Site, calls: u64) {
    let report = replay(site, "policy.yaml", &[]);
    assert_eq!((&report["calls"], &report["unchanged"]), (&json!(calls), &json!(calls)), "{report}");
}

/// Each change as `[rule, from, to, count]`.
fn changes(report: &Value) -> Value {
    let changes = report["changes"].as_array().unwrap().iter();
    changes.map(|change| json!([change["rule"], change["from"], change["to"], change["count"]])).collect()
}

#[test]
fn limits_errors_approvals_and_plugin_state_replay_unchanged() {
    let site = Site::new(LIVE);
    let session = site.serve();
    assert_eq!(session.judge("send", json!({})), "allowed");
    assert_eq!(session.call("read", json!({"fail": "rpc"}))["error"]["code"], -32000);
    assert_eq!(
        session.outcomes(&["read", "read", "read", "send"]),
        ["allowed", "rate_limited", "rate_limited", "denied"]
    );
    let held = session.call("write", json!({}));
    site.run(&["approvals", "approve", denial(&held)["approval_id"].as_str().unwrap()]).exited(0);
    assert_eq!(session.outcomes(&["write"; 2]), ["allowed", "rate_limited"]);

    assert_unchanged(&site, 9);
    assert_eq!(site.decisions().len(), 9);
}

#[cfg(unix)]
#[test]
fn a_call_that_was_not_sent_is_refunded_in_a_replay_too() {
    let site = Site::new(LIVE);
    // The server's input is closed before it starts, so no call can reach it.
    let deaf = ["sh", "-c", r#"exec "$@" </dev/null"#, "sh"];
    let unsent = crate::harness::Session::start(&site, site.proxy(&[]).args(deaf));
    unsent.client.send(call(1, "read", json!({})));
    assert_mentions(&unsent.client.recv().to_string(), &["did not run"]);
    assert_eq!(site.serve().outcomes(&["read"; 3]), ["allowed", "allowed", "rate_limited"]);
    assert_unchanged(&site, 4);
}

#[test]
fn concurrent_calls_replay_unchanged() {
    let site = Site::new(
        r#"audit: {arguments: full}
tools: {"*": {rate_limit: {max: 40, window: 1h, per: global}}}
plugins: [{builtin: flow-guard, settings: {sources: [tool0], sinks: [send]}}]"#,
    );
    let sessions = [site.serve(), site.serve()];
    for n in 0..50 {
        for session in &sessions {
            session.client.send(call(n, &format!("tool{}", n % 5), json!({"n": n})));
        }
    }
    let replies = sessions.iter().flat_map(|session| (0..50).map(move |_| session.client.recv()));
    assert_eq!(replies.filter(|reply| outcome(reply) == "allowed").count(), 40);
    assert_unchanged(&site, 100);
}

#[test]
fn what_a_plugin_stored_on_seeing_a_result_is_replayed() {
    // Its state makes the next input long, and it denies a long input.
    let verdict = json!({"decision": "allow", "state": "x".repeat(2000)}).to_string();
    let hooks = r#"(data (i32.const 4096) "{\"decision\":\"deny\"}")
        (func (export "inspect") (param i32) (call $say))
        (func (export "evaluate") (param $length i32)
          (if (i32.gt_u (local.get $length) (i32.const 2000))
            (then (call $write (i32.const 4096) (i32.const 19)))
            (else (call $allow))))"#;
    let site = Site::new("audit: {arguments: full}\nplugins: [{name: once, path: once.wat, may: [state]}]")
        .with("once.wat", guest::module(&verdict, hooks));
    let session = site.serve();
    assert_eq!(session.outcomes(&["read"; 2]), ["allowed", "denied"]);
    assert_unchanged(&site, 2);
}

#[test]
fn another_policy_is_reported_by_rule() {
    let site = Site::new("audit: {arguments: full}\ntools: {delete: {action: deny}}");
    let session = site.serve();
    for amount in [5, 50, 500] {
        assert_eq!(session.judge("pay", json!({"amount": amount})), "allowed");
    }
    assert_eq!(session.judge("delete", json!({})), "denied");
    let rule = "{name: small, conditions: [{path: args.amount, op: lte, value: 10}]}";
    site.write("next.yaml", policy(&format!("tools: {{pay: {{rules: [{rule}]}}}}")));

    let report = replay(&site, "next.yaml", &[]);
    assert_eq!(changes(&report), json!([["small", "allow", "deny", 2], ["delete", "deny", "allow", 1]]));
    let words = ["small: 2 calls, allow → deny", r#"{"amount":50}"#, "3 of 4 calls would change"];
    assert_mentions(&site.run(&["replay", "-c", "next.yaml"]).exited(0), &words);
}

#[test]
fn calls_whose_arguments_were_not_recorded_are_counted_apart() {
    let site = Site::new("");
    assert_eq!(site.serve().outcomes(&["pay", "read", "delete"]), ["allowed"; 3]);
    let rules = r#"{rules: [{name: small, conditions: [{path: args.amount, op: lte, value: 10}]}]}"#;
    site.write("next.yaml", policy(&format!("hide: [delete]\ntools: {{\"{{pay,delete}}\": {rules}}}")));

    let report = replay(&site, "next.yaml", &[]);
    assert_eq!(changes(&report), json!([["hide", "allow", "deny", 1]]));
    assert_eq!((&report["without_arguments"], &report["unchanged"]), (&json!(1), &json!(1)));
    assert_mentions(&site.run(&["replay", "-c", "next.yaml"]).exited(0), &["arguments were not recorded"]);
}

#[test]
fn counters_are_kept_by_prefix_and_filled_by_calls_before_since() {
    let site = Site::new("tools: {read: {rate_limit: {max: 1, window: 1h, per: global}}}");
    let [a, b] = ["a", "b"].map(|prefix| site.scripted_with(&["--state-prefix", prefix]).echoing());
    assert_eq!([&a, &b].map(|session| session.judge("read", json!({}))), ["allowed"; 2]);
    assert_eq!(site.decisions().len(), 2);
    assert_eq!(a.judge("read", json!({})), "rate_limited");
    assert_unchanged(&site, 3);
    assert_eq!(replay(&site, "policy.yaml", &["--state-prefix", "b"])["calls"], 1);

    let last = site.decisions().pop().unwrap();
    let report = replay(&site, "policy.yaml", &["--since", last["time"].as_str().unwrap()]);
    assert_eq!((&report["calls"], &report["unchanged"]), (&json!(1), &json!(1)), "{report}");
}

#[test]
fn monitored_traffic_is_compared_by_what_would_have_happened() {
    let site = Site::new(LIVE);
    let session = site.scripted_with(&["--monitor"]).echoing();
    assert_eq!(session.outcomes(&["read", "read", "read", "send", "write", "write"]), ["allowed"; 6]);
    assert_unchanged(&site, 6);
}

#[test]
fn monitored_and_enforced_traffic_under_one_prefix_replay_unchanged() {
    let site = Site::new(LIVE);
    let monitoring = site.scripted_with(&["--monitor"]).echoing();
    assert_eq!(monitoring.outcomes(&["read"; 3]), ["allowed"; 3]);
    let enforcing = site.serve();
    assert_eq!(enforcing.outcomes(&["read"; 3]), ["allowed", "allowed", "rate_limited"]);
    assert_unchanged(&site, 6);
}

#[test]
fn resources_prompts_and_unknown_methods_are_replayed_as_what_they_were() {
    let site = Site::new(
        "audit: {arguments: full}
resources: {'docs://*': {rate_limit: {max: 1, window: 1h, per: global}}}
prompts: {greet: {rate_limit: {max: 1, window: 1h, per: global}}}",
    );
    let session = site.serve();
    let completion =
        json!({"ref": {"type": "ref/prompt", "name": "greet"}, "argument": {"name": "to", "value": ""}});
    // The subscription and the completion take no limits, so only the second read is over its limit.
    for (method, params, is_allowed) in [
        ("resources/subscribe", json!({"uri": "docs://a"}), true),
        ("resources/read", json!({"uri": "docs://a"}), true),
        ("resources/read", json!({"uri": "docs://a"}), false),
        ("completion/complete", completion, true),
        ("prompts/get", json!({"name": "greet", "arguments": {"to": "ann"}}), true),
        ("vendor/refresh", json!({"all": true}), true),
    ] {
        let reply = session.ask(request(1, method, params));
        assert_eq!(reply["result"]["served"] == method, is_allowed, "{reply}");
    }
    assert_unchanged(&site, 6);

    site.write("next.yaml", policy("default: deny\nprompts: {greet: {}}"));
    let report = replay(&site, "next.yaml", &[]);
    assert_eq!(changes(&report), json!([["default", "allow", "deny", 3]]));
    let example = &report["changes"][0]["examples"][0];
    assert_eq!([&example["kind"], &example["tool"]], ["resource", "docs://a"]);
    assert_mentions(&site.run(&["replay", "-c", "next.yaml"]).exited(0), &["method  vendor/refresh"]);
}

#[test]
fn a_long_uri_is_judged_whole_and_a_name_that_was_cut_is_not_judged() {
    let site = Site::new("audit: {arguments: full}");
    let session = site.serve();
    session.ask(request(1, "resources/read", json!({"uri": format!("docs://a/{}.key", "x".repeat(16_000))})));
    assert_eq!(session.judge(&"t".repeat(300), json!({})), "allowed");
    site.write(
        "next.yaml",
        policy("resources: {'docs://a/*.key': {rules: [{name: no keys, action: deny}]}}"),
    );

    let report = replay(&site, "next.yaml", &[]);
    assert_eq!(changes(&report), json!([["no keys", "allow", "deny", 1]]));
    assert_eq!(report["not_comparable"], json!({"truncated": 1}));
}
