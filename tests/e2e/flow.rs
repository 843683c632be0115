//! Concurrency, order, backpressure and the size of messages.

use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Peer, Session, Site, call, cancel, guest, notification, outcome, request, wait_for};

const MIB: usize = 1 << 20;
/// How many messages it takes to test backpressure.
const COUNT: usize = 2048;

fn dawdling_site() -> Site {
    Site::new("plugins: [{name: slow, path: slow.wat, budget: {time_ms: 10000}}]")
        .with("slow.wat", guest::dawdling())
}

/// A call with id 7 and the text `value` as an argument, three levels down.
fn call_holding(value: &str) -> String {
    let params = format!(r#"{{"name":"read","arguments":{{"value":{value}}}}}"#);
    format!(r#"{{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{params}}}"#)
}

fn string_of(bytes: usize) -> String {
    format!("\"{}\"", "x".repeat(bytes))
}

fn nested(levels: usize) -> String {
    "[".repeat(levels) + &"]".repeat(levels)
}

#[test]
fn replies_may_come_in_any_order_and_ids_are_echoed_exactly() {
    let Session { client, server, .. } = &Site::new("").scripted();
    let ids = [json!(1), json!("1"), json!(9007199254740993_u64), json!(-1), json!("")];
    let open = ids.map(|id| {
        client.send(call(id.clone(), "read", json!({"id": id})));
        server.recv()
    });
    for received in open.iter().rev() {
        let arguments = &received["params"]["arguments"];
        server.answer(received, arguments.clone());
        assert_eq!(client.recv(), json!({"jsonrpc": "2.0", "id": arguments["id"], "result": arguments}));
    }
}

#[test]
fn concurrent_calls_with_one_id_each_get_a_reply() {
    let session = Site::new("").serve();
    for n in 0..5 {
        session.client.send(call(1, "read", json!({"n": n})));
    }
    for n in 0..5 {
        let reply = session.client.recv();
        assert_eq!(reply["id"], 1);
        assert_eq!(reply["result"]["content"][0]["text"], json!({"n": n}).to_string());
    }
}

#[test]
fn calls_to_one_tool_reach_the_server_in_the_order_sent() {
    let Session { client, server, .. } = &dawdling_site().scripted();
    for n in 0..50 {
        let mut arguments = if n % 25 == 0 { guest::provoking() } else { json!({}) };
        arguments["n"] = json!(n);
        client.send(call(n, "write", arguments));
    }
    for n in 0..50 {
        assert_eq!(server.recv()["params"]["arguments"]["n"], n);
    }
}

#[test]
fn a_call_cancelled_while_it_is_judged_never_runs() {
    let session = dawdling_site().serve();
    session.client.send_line(format!("{}\n{}", call(7, "write", guest::provoking()), cancel(7)));
    assert_eq!(session.judge("write", json!({})), "allowed");
    assert_eq!(session.server.calls(), [json!({"name": "write", "arguments": {}})]);
}

#[test]
fn a_cancellation_names_the_call_as_the_server_knows_it() {
    let Session { client, server, .. } = &Site::new("").scripted();
    client.send(call("mine", "read", json!({})));
    let received = server.recv();
    client.send(cancel("mine"));
    assert_eq!(server.recv(), cancel(received["id"].clone()));
}

#[test]
fn progress_is_passed_on_as_it_comes() {
    let Session { client, server, .. } = &Site::new("").scripted();
    client.send(request(1, "tools/call", json!({"name": "read", "_meta": {"progressToken": "p"}})));
    let received = server.recv();
    let progress = |token: &Value, step: u32| {
        notification("notifications/progress", json!({"progressToken": token, "progress": step}))
    };
    for step in 1..=3 {
        server.send(progress(&received["params"]["_meta"]["progressToken"], step));
        assert_eq!(client.recv(), progress(&json!("p"), step));
    }
    server.answer(&received, json!({"content": []}));
    assert_eq!(client.recv()["id"], 1);
}

/// Offers far more than any buffer on the way should hold, while the other end is not reading.
fn assert_stalls(from: &Peer, message: &str) {
    for _ in 0..COUNT {
        from.send_line(message);
    }
    let taken = wait_for("the sender to stall", || {
        let before = from.written();
        thread::sleep(Duration::from_millis(500));
        (before > 0 && from.written() == before).then_some(before)
    });
    assert!(taken < COUNT * message.len(), "the proxy took all {taken} bytes");
}

/// Stalls the sender, then reads all that it offered.
fn assert_pushes_back(from: &Peer, to: &Peer, message: &str) {
    assert_stalls(from, message);
    for _ in 0..COUNT {
        assert!(to.recv_line() == message);
    }
}

fn bulky_notification() -> String {
    notification("notifications/message", json!({"data": "x".repeat(MIB / 16)})).to_string()
}

#[test]
fn a_server_that_does_not_read_holds_the_client_back() {
    let session = Site::new("").scripted();
    assert_pushes_back(&session.client, &session.server, &bulky_notification());
}

#[test]
fn a_client_that_does_not_read_holds_the_server_back() {
    let session = Site::new("").scripted();
    assert_pushes_back(&session.server, &session.client, &bulky_notification());
}

#[test]
fn a_client_that_does_not_read_cannot_pile_up_batches() {
    let session = Site::new("audit: {arguments: none}\ntools: {delete: {action: deny}}").scripted();
    session.initialize("2025-03-26");
    let batch = [1, 2, 3, 4].map(|id| call(id, "delete", json!({"padding": "x".repeat(MIB / 64)})));
    assert_stalls(&session.client, &json!(batch).to_string());
    for _ in 0..COUNT {
        let replies = session.client.recv();
        assert_eq!(replies.as_array().unwrap().iter().map(outcome).collect::<Vec<_>>(), ["denied"; 4]);
    }
}

/// A session that allows `read` only with a `value`.
fn needing_a_value() -> Session<Peer> {
    let rule = "{name: valued, conditions: [{path: args.value, op: exists, value: true}]}";
    Site::new(&format!("audit: {{arguments: none}}\ntools: {{read: {{rules: [{rule}]}}}}")).scripted()
}

/// Calls to one tool keep their order, so a denial proves that those before it are sent on or cancelled.
#[track_caller]
fn await_earlier_calls(client: &Peer) {
    client.send(call("marker", "read", json!({})));
    assert_eq!(outcome(&client.recv()), "denied");
}

/// Leaves call 7, whose progress token is `p`, half written. A notification is ahead of it at the server.
fn stall_in_a_big_call(client: &Peer) {
    // The server reads one line ahead, and this is that line.
    client.send(notification("notifications/message", json!({})));
    let mut big = call(7, "read", json!({"value": "x".repeat(24 * MIB)}));
    big["params"]["_meta"] = json!({"progressToken": "p"});
    client.send(big);
    await_earlier_calls(client);
}

#[test]
fn a_cancellation_is_honoured_while_a_big_call_and_a_notification_wait_for_the_server() {
    let session = needing_a_value();
    let Session { client, server, .. } = &session;
    stall_in_a_big_call(client);
    client.send(notification("notifications/roots/list_changed", json!({})));
    client.send(call(8, "read", json!({"value": 1})));
    client.send(cancel(8));
    await_earlier_calls(client);

    assert_eq!(server.recv()["method"], "notifications/message");
    assert_eq!(server.recv()["id"], 7);
    assert_eq!(server.recv()["method"], "notifications/roots/list_changed");
    session.assert_quiet();
}

#[test]
fn progress_for_a_reused_token_passes_while_a_big_call_is_being_written() {
    let session = needing_a_value();
    let Session { client, server, .. } = &session;
    let params = json!({"name": "write", "_meta": {"progressToken": "p"}});
    session.exchange(request(1, "tools/call", params), json!({"content": []}));
    stall_in_a_big_call(client);
    for step in 1..=3 {
        let progress =
            notification("notifications/progress", json!({"progressToken": "p", "progress": step}));
        server.send(progress.clone());
        assert_eq!(client.recv(), progress);
    }

    assert_eq!(server.recv()["method"], "notifications/message");
    server.answer(&server.recv(), json!({}));
    assert_eq!(client.recv(), json!({"jsonrpc": "2.0", "id": 7, "result": {}}));
}

#[test]
fn a_log_line_that_quotes_a_message_neither_fails_a_call_nor_is_answered() {
    let session = Site::new("").scripted();
    let Session { client, server, .. } = &session;
    client.send(call(1, "read", json!({})));
    let received = server.recv();
    server.send_line(format!(r#"DEBUG sending {{"jsonrpc":"2.0","id":{},"result":{{}}}}"#, received["id"]));
    server.send_line(format!("DEBUG received {received}"));
    server.answer(&received, json!({"content": []}));
    assert_eq!(client.recv(), json!({"jsonrpc": "2.0", "id": 1, "result": {"content": []}}));
    session.assert_quiet();
}

#[test]
fn a_call_of_up_to_64_mib_arrives_whole_and_a_larger_one_is_refused() {
    let session = Site::new("audit: {arguments: none}").scripted();
    let value = string_of(64 * MIB - 200);
    session.client.send_line(call_holding(&value));
    assert!(session.server.recv()["params"]["arguments"]["value"] == value.trim_matches('"'));

    let reply = session.stopped(call_holding(&string_of(64 * MIB)));
    assert_eq!(reply["id"], 7);
    assert!(reply["error"].is_object(), "{reply}");
}

#[test]
fn a_result_of_up_to_64_mib_arrives_whole() {
    let session = Site::new("").scripted();
    session.client.send(call(1, "read", json!({})));
    let id = &session.server.recv()["id"];
    let value = string_of(64 * MIB - 200);
    session.server.send_line(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"value":{value}}}}}"#));
    assert!(session.client.recv()["result"]["value"] == value.trim_matches('"'));
}

#[test]
fn a_result_over_the_limit_fails_that_call_alone() {
    let session = Site::new("").scripted_with(&["--max-message-bytes", "5000"]);
    let Session { client, server, .. } = &session;
    let [first, second, bystander] = [1, 2, 3].map(|id| {
        client.send(call(id, "read", json!({})));
        server.recv()
    });

    // The Python SDK writes the id before the result, and the TypeScript SDK after it.
    let result = json!({"id": bystander["id"], "value": "x".repeat(200_000)});
    server.send(json!({"jsonrpc": "2.0", "id": first["id"], "result": result}));
    server.send(json!({"result": result, "jsonrpc": "2.0", "id": second["id"]}));
    for id in [1, 2] {
        let reply = client.recv();
        assert_eq!(reply["id"], id);
        assert!(reply["error"]["message"].as_str().unwrap().contains("5000"), "{reply}");
    }

    server.answer(&bystander, json!({}));
    assert_eq!(client.recv(), json!({"jsonrpc": "2.0", "id": 3, "result": {}}));
}

#[test]
fn a_call_of_128_levels_passes_and_a_deeper_one_is_refused() {
    let session = Site::new("").scripted();
    session.client.send_line(call_holding(&nested(125)));
    assert!(session.server.recv_line().contains(&nested(125)));
    for levels in [126, 100_000] {
        let reply = session.stopped(call_holding(&nested(levels)));
        assert_eq!(reply["id"], 7);
        assert!(reply["error"]["message"].as_str().unwrap().contains("128"), "{reply}");
    }
}

#[test]
fn the_depth_limit_can_be_set() {
    let session = Site::new("").scripted_with(&["--max-depth", "8"]);
    assert!(session.stopped(call_holding(&nested(6)))["error"].is_object());
    session.client.send_line(call_holding(&nested(5)));
    assert_eq!(session.server.recv()["params"]["name"], "read");
}
