//! Limits, costs and refunds, in one process and across many.

use std::thread;

use serde_json::json;

use crate::harness::{Site, call, cancel, denial, eventually, outcome};

fn shared_limit(max: u32) -> Site {
    Site::new(&format!("tools: {{read: {{rate_limit: {{max: {max}, window: 1h, per: global}}}}}}"))
}

#[test]
fn ten_calls_a_minute_are_allowed_in_each_session() {
    let site = Site::new("tools: {get_command_output: {rate_limit: {max: 10, window: 60}}}");
    for session in [site.serve(), site.serve()] {
        assert_eq!(session.outcomes(&["get_command_output"; 10]), ["allowed"; 10]);
        let reply = session.call("get_command_output", json!({}));
        assert_eq!(outcome(&reply), "rate_limited");
        assert_eq!(denial(&reply)["rule"], "get_command_output");
        assert!(matches!(denial(&reply)["retry_after_s"].as_u64(), Some(1..=61)), "{reply}");
        assert_eq!(session.server.calls().len(), 10);
    }
}

#[test]
fn a_limit_resets_by_itself() {
    let session = Site::new("tools: {read: {rate_limit: {max: 1, window: 1}}}").serve();
    for awaited in ["rate_limited", "allowed"] {
        eventually(awaited, || session.judge("read", json!({})) == awaited);
    }
}

#[test]
fn the_short_form_is_global() {
    let site = Site::new("tools: {read: {rate_limit: 2/day}}");
    assert_eq!(site.serve().outcomes(&["read"]), ["allowed"]);
    assert_eq!(site.serve().outcomes(&["read", "read"]), ["allowed", "rate_limited"]);
}

#[test]
fn a_counter_must_hold_after_its_increment() {
    let body = "
tools:
  pay:
    rules:
      - name: daily spend
        state: {counter: spent, window: day, increment_from: args.amount}
        conditions: [{path: state.pay.spent, op: lte, value: 100}]
";
    let session = Site::new(body).serve();
    let allowed = [60, 41, 40, 1].map(|amount| session.judge("pay", json!({"amount": amount})) == "allowed");
    assert_eq!(allowed, [true, false, true, false]);
}

#[test]
fn costs_add_up_and_a_bad_one_denies() {
    let session =
        Site::new("tools: {pay: {rate_limit: {max: 1, window: 1h, per: global, cost: args.amount}}}").serve();
    for arguments in [json!({}), json!({"amount": -1}), json!({"amount": "0.1"})] {
        assert_eq!(session.judge("pay", arguments), "denied");
    }
    let outcomes = [0.7, 0.4, 0.3, 1e-9].map(|amount| session.judge("pay", json!({"amount": amount})));
    assert_eq!(outcomes, ["allowed", "rate_limited", "allowed", "rate_limited"]);
}

#[test]
fn a_glob_or_a_key_is_one_pool() {
    let body = "
tools:
  'list_*': {rate_limit: {max: 1, window: 1h}}
  read: {rate_limit: {max: 1, window: 1h, key: disk}}
  write: {rate_limit: {max: 1, window: 1h, key: disk}}
";
    let session = Site::new(body).serve();
    assert_eq!(session.outcomes(&["list_a", "list_b"]), ["allowed", "rate_limited"]);
    assert_eq!(session.outcomes(&["read", "write"]), ["allowed", "rate_limited"]);
}

#[test]
fn a_call_takes_all_of_its_limits_or_none() {
    let body = "
tools:
  '*': {rate_limit: {max: 2, window: 1h}}
  read: {rate_limit: {max: 1, window: 1h}}
  delete: {action: deny}
";
    assert_eq!(
        Site::new(body).serve().outcomes(&["read", "read", "delete", "write", "write"]),
        ["allowed", "rate_limited", "denied", "allowed", "rate_limited"]
    );
}

#[test]
fn a_json_rpc_error_is_not_refunded_because_the_tool_may_have_acted() {
    let session = shared_limit(2).serve();
    let outcomes = [(); 3].map(|()| session.judge("read", json!({"fail": "rpc"})));
    assert_eq!(outcomes, ["error", "error", "rate_limited"]);
}

#[test]
fn an_is_error_result_is_not_refunded() {
    let session = shared_limit(1).serve();
    assert_eq!(session.judge("read", json!({"fail": "tool"})), "allowed");
    assert_eq!(session.judge("read", json!({})), "rate_limited");
}

#[test]
fn a_cancelled_call_is_not_refunded() {
    let session = shared_limit(1).scripted();
    session.client.send(call(1, "read", json!({})));
    let received = session.server.recv();
    session.client.send(cancel(1));
    assert_eq!(session.server.recv()["method"], "notifications/cancelled");

    // The Python SDK answers a cancelled call with an error, although the tool has begun to run.
    session.server.answer_with_error(&received, 0);
    session.server.send(json!({"jsonrpc": "2.0", "method": "notifications/message"}));
    while session.client.recv().get("method").is_none() {}
    assert_eq!(outcome(&session.stopped(call(2, "read", json!({})).to_string())), "rate_limited");
}

#[test]
fn a_lost_reply_is_not_refunded() {
    let site = shared_limit(1);
    let session = site.scripted();
    session.client.send(call(1, "read", json!({})));
    session.server.recv();
    session.server.close();
    assert_eq!(outcome(&session.client.recv()), "error");
    assert_eq!(site.serve().judge("read", json!({})), "rate_limited");
}

#[test]
fn many_processes_share_a_limit_exactly() {
    let site = shared_limit(100);
    // Started at once, so that they also race to create the store.
    let sessions = thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(|| site.serve())).map(|starting| starting.join().unwrap())
    });
    for id in 0..40 {
        for session in &sessions {
            session.client.send(call(id, "read", json!({})));
        }
    }

    let replies: Vec<_> =
        sessions.iter().flat_map(|session| (0..40).map(move |_| session.client.recv())).collect();
    let count = |wanted: &str| replies.iter().filter(|reply| outcome(reply) == wanted).count();
    assert_eq!((count("allowed"), count("rate_limited")), (100, 140));
    assert_eq!(sessions.iter().map(|session| session.server.calls().len()).sum::<usize>(), 100);
}

#[test]
fn a_call_in_flight_still_counts_after_kill_9() {
    let site = shared_limit(4);
    for _ in 0..3 {
        let session = site.scripted();
        session.client.send(call(1, "read", json!({})));
        session.server.recv();
        session.proxy.kill();
    }
    assert_eq!(site.serve().outcomes(&["read", "read"]), ["allowed", "rate_limited"]);
}

#[test]
fn only_processes_with_one_prefix_share_counters() {
    let site = shared_limit(1);
    let outcomes = ["a", "b", "a"]
        .map(|prefix| site.scripted_with(&["--state-prefix", prefix]).echoing().judge("read", json!({})));
    assert_eq!(outcomes, ["allowed", "allowed", "rate_limited"]);
}

#[test]
fn null_arguments_mean_none() {
    let session =
        Site::new("tools: {read: {rules: [{conditions: [{path: args.a, op: exists, value: false}]}]}}")
            .serve();
    assert_eq!(session.judge("read", json!(null)), "allowed");
}
