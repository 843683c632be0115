//! What a plugin keeps between calls.

use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::guest::{COUNT, Kind, SHOW, say, shown, when};
use super::{ANN, BOB, callers, peek, site, site_with};
use crate::harness::{Client, Echo, Mock, Session, Site, call, outcome, read};

for_both_kinds!(
    it_is_kept_for_a_session_a_caller_or_everyone,
    only_a_sessions_own_is_lost_in_a_restart,
    it_is_forgotten_after_its_ttl,
    it_survives_a_reload,
    it_is_stored_though_the_call_is_denied,
    each_hook_stores_its_update,
    null_clears_it,
    it_is_capped_at_64_kib,
    check_leaves_it_alone,
    two_hundred_concurrent_calls_count_to_200,
    two_hundred_calls_across_two_processes_count_to_200,
);

const GLOBAL: &str = "may: [state], state: {per: global}";

fn counting(kind: Kind, keys: &str) -> Session<Echo> {
    let session = site(keys, &kind.counter()).serve();
    assert_eq!(peek(&session), Value::Null);
    assert_eq!(session.outcomes(&["read"; 2]), ["allowed"; 2]);
    session
}

fn it_is_kept_for_a_session_a_caller_or_everyone(kind: Kind) {
    for (keys, expected) in [
        ("may: [state]", json!([1, null, null])),
        ("may: [state], state: {per: caller}", json!([1, 1, null])),
        (GLOBAL, json!([1, 1, 1])),
    ] {
        let gateway = site_with(&callers(), keys, &kind.counter()).listen_for(&Mock::server(), &[]);
        let clients = [ANN, ANN, BOB].map(|token| gateway.client.bearing(token).session());
        assert_eq!(outcome(&clients[0].ask(&read())), "allowed");
        let state = |client: Client| shown(&client.ask(&call(1, "peek", json!({}))))["state"].clone();
        assert_eq!(Value::from(clients.map(state).to_vec()), expected, "{keys}");
    }
}

fn only_a_sessions_own_is_lost_in_a_restart(kind: Kind) {
    for (keys, expected) in [("may: [state]", Value::Null), (GLOBAL, json!(2))] {
        let session = counting(kind, keys);
        session.proxy.kill();
        assert_eq!(peek(&session.site.serve()), expected, "{keys}");
    }
}

fn it_is_forgotten_after_its_ttl(kind: Kind) {
    let sessions = ["1s", "1h"].map(|ttl| counting(kind, &format!("may: [state], state: {{ttl: {ttl}}}")));
    // Polling would count as use.
    thread::sleep(Duration::from_millis(2100));
    assert_eq!(sessions.each_ref().map(peek), [Value::Null, json!(2)]);
}

fn it_survives_a_reload(kind: Kind) {
    let session = counting(kind, "may: [state]");
    session.site.write("judge.wat", kind.evaluating(SHOW));
    session.proxy.wait_for_log("policy reloaded");
    assert_eq!(shown(&session.call("read", json!({})))["state"], 2);
}

fn it_is_stored_though_the_call_is_denied(kind: Kind) {
    let body = "
tools: {read: {rate_limit: {max: 1, window: 1h}}}
plugins: [{name: judge, path: judge.wat, may: [state]}, {name: strict, path: strict.wat, tools: [write]}]";
    let code = when("delete", &COUNT.replace("allow", "deny"), &when("peek", SHOW, COUNT));
    let site =
        Site::new(body).with("judge.wat", kind.evaluating(&code)).with("strict.wat", kind.evaluating(SHOW));
    let session = site.serve();
    assert_eq!(
        session.outcomes(&["read", "read", "write", "delete"]),
        ["allowed", "rate_limited", "denied", "denied"]
    );
    assert_eq!(peek(&session), 4);
}

fn each_hook_stores_its_update(kind: Kind) {
    let module = kind.with(&[("evaluate", &when("peek", SHOW, COUNT)), ("inspect", COUNT)]);
    let session = site("may: [state]", &module).serve();
    assert_eq!(session.outcomes(&["read"; 3]), ["allowed"; 3]);
    assert_eq!(peek(&session), 6);
}

fn storing(state: impl Into<Value>) -> String {
    let state: Value = state.into();
    say(json!({"decision": "allow", "state": state}))
}

fn null_clears_it(kind: Kind) {
    let code = when("peek", SHOW, &when("clear", &storing(Value::Null), COUNT));
    let session = site("may: [state]", &kind.evaluating(&code)).serve();
    assert_eq!(session.outcomes(&["read", "read", "clear", "read"]), ["allowed"; 4]);
    assert_eq!(peek(&session), 1);
}

fn it_is_capped_at_64_kib(kind: Kind) {
    // The quotes are two of the bytes.
    let sized = |bytes: usize| storing("x".repeat(bytes - 2));
    let code = when("peek", SHOW, &when("over", &sized(65_537), &when("full", &sized(65_536), COUNT)));
    let session = site("may: [state]", &kind.evaluating(&code)).serve();
    assert_eq!(session.outcomes(&["read", "over"]), ["allowed", "plugin_failed"]);
    assert_eq!(peek(&session), 1);
    assert_eq!(session.judge("full", json!({})), "allowed");
}

fn check_leaves_it_alone(kind: Kind) {
    let session = counting(kind, GLOBAL);
    session.site.run(&["check", "-c", "policy.yaml", "read"]).exited(0);
    assert_eq!(peek(&session), 2);
}

#[track_caller]
fn assert_count_to_200(sessions: &[Session<Echo>]) {
    let share = 200 / sessions.len();
    for id in 0..share {
        for session in sessions {
            // Calls to one tool would wait for each other.
            session.client.send(call(id, &format!("tool_{id}"), json!({})));
        }
    }
    for session in sessions {
        for _ in 0..share {
            let reply = session.client.recv();
            assert_eq!(outcome(&reply), "allowed", "{reply}");
        }
    }
    assert_eq!(peek(&sessions[0]), 200);
}

fn two_hundred_concurrent_calls_count_to_200(kind: Kind) {
    for keys in ["may: [state]", GLOBAL] {
        assert_count_to_200(&[site(keys, &kind.counter()).serve()]);
    }
}

fn two_hundred_calls_across_two_processes_count_to_200(kind: Kind) {
    let site = site(GLOBAL, &kind.counter());
    assert_count_to_200(&[site.serve(), site.serve()]);
}
