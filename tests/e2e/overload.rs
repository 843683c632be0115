//! Too much at once: what is shed, what still gets in, and what is left for other callers.

use std::io::Write;
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{
    Client, Mock, Site, answer, assert_mentions, call, cancel, eventually, initialize, outcome, read, request,
};

const ANN: &str = "token-of-ann-0123456789";
const BOB: &str = "token-of-bob-0123456789";

fn with_callers() -> Site {
    Site::new(&format!("callers:\n  ann: {{token: {ANN}}}\n  bob: {{token: {BOB}}}\n"))
}

fn padded(bytes: usize) -> Value {
    call(1, "read", json!({"padding": "x".repeat(bytes)}))
}

/// Gives the error's id.
#[track_caller]
fn assert_shed(client: &Client, message: &Value, words: &[&str]) -> Value {
    let mut response = client.post(message);
    assert_eq!((response.status, response.head.get("Retry-After")), (503, Some("1")));
    let reply = response.message();
    assert_mentions(reply["error"]["message"].as_str().unwrap(), words);
    reply["id"].clone()
}

#[test]
fn a_request_past_the_limit_is_shed_while_answers_and_cancellations_get_in() {
    let (gateway, puppet) = Site::new("").listen_for_children(&["--max-requests", "2"]);
    let (client, child) = gateway.session_with(&puppet);
    // Asked before any call is open, or the question could go to the stream of a call that has hung up.
    let mut stream = client.get();
    child.send(request("roots", "roots/list", json!({})));
    let question = stream.message();
    // Hanging up cancels nothing, so it frees no place.
    for id in [1, 2] {
        let _pending = client.start(&call(id, "read", json!({})));
        assert_eq!(child.recv()["method"], "tools/call");
    }
    assert_eq!(assert_shed(&client, &call(3, "read", json!({})), &["--max-requests", "2"]), 3);

    assert_eq!(client.post(&answer(&question, json!({"roots": []}))).status, 202);
    assert_eq!(child.recv()["result"], json!({"roots": []}));

    assert_eq!(client.post(&cancel(1)).status, 202);
    assert_eq!(child.recv()["method"], "notifications/cancelled");
    eventually("a place", || client.post(&call(4, "delete", json!({}))).status == 200);
    assert_eq!(child.recv()["params"]["name"], "delete");
}

#[test]
fn one_caller_leaves_requests_for_another() {
    let server = Mock::on("tools/call", |http| http.linger());
    let gateway = with_callers().listen_for(&server, &["--max-requests", "4"]);
    let [ann, bob] = [ANN, BOB].map(|token| gateway.client.bearing(token).session());
    for _ in 0..2 {
        eventually("a place", || ann.post(&read()).status == 200);
    }
    assert_shed(&ann, &read(), &["share", "--max-requests"]);
    assert_eq!(outcome(&bob.list("tools")), "allowed");
}

#[test]
fn bodies_count_until_they_are_answered_and_small_ones_still_get_in() {
    let (gateway, puppet) = Site::new("").listen_for_children(&["--max-buffered-bytes", "50000"]);
    let (client, child) = gateway.session_with(&puppet);
    let first = client.start(&padded(40_000));
    let forwarded = child.recv();
    assert_shed(&client, &padded(17_000), &["--max-buffered-bytes", "50000"]);
    assert_eq!(client.post(&call(2, "delete", json!({}))).status, 200);
    assert_eq!(child.recv()["params"]["name"], "delete");

    child.answer(&forwarded, json!({"content": []}));
    assert_eq!(outcome(&first.response().reply()), "allowed");
    eventually("room", || client.post(&padded(17_000)).status == 200);
}

#[test]
fn one_caller_leaves_bytes_for_another() {
    let server = Mock::on("tools/call", |http| http.linger());
    let four_bodies = (4 * padded(18_000).to_string().len()).to_string();
    let gateway = with_callers().listen_for(&server, &["--max-buffered-bytes", &four_bodies]);
    let [ann, bob] = [ANN, BOB].map(|token| gateway.client.bearing(token).session());
    for _ in 0..2 {
        assert_eq!(ann.post(&padded(18_000)).status, 200);
    }
    assert_shed(&ann, &padded(18_000), &["share", "--max-buffered-bytes"]);
    assert_eq!(bob.post(&padded(18_000)).status, 200);
}

#[test]
fn one_caller_leaves_sessions_for_another() {
    let server = Mock::server();
    let gateway = with_callers().listen_for(&server, &["--max-sessions", "4"]);
    let ann = gateway.client.bearing(ANN);
    let (first, _second) = (ann.session(), ann.session());
    assert_eq!(assert_shed(&ann, &initialize(), &["share", "--max-sessions"]), 0);
    assert_eq!(outcome(&gateway.client.bearing(BOB).session().ask(&read())), "allowed");
    assert_eq!(first.delete().status, 200);
    eventually("room for a session", || ann.post(&initialize()).status == 200);
}

#[test]
fn one_caller_leaves_children_for_another() {
    let (mut gateway, puppet) = with_callers().listen_for_children(&["--max-children", "2"]);
    gateway.client = gateway.client.bearing(ANN);
    let _anns = gateway.session_with(&puppet);
    assert_shed(&gateway.client, &initialize(), &["share", "--max-children"]);
    gateway.client = gateway.client.bearing(BOB);
    gateway.session_with(&puppet);
}

#[test]
fn a_body_that_trickles_is_cut_off() {
    let server = Mock::server();
    let gateway = Site::new("").listen_for(&server, &["--header-timeout", "1"]);
    let mut socket = TcpStream::connect(gateway.origin.trim_start_matches("http://")).unwrap();
    socket.write_all(gateway.client.head("POST", 1_000_000).as_bytes()).unwrap();
    eventually("the proxy to hang up", || {
        thread::sleep(Duration::from_millis(50));
        socket.write_all(b" ").is_err()
    });
}

#[test]
fn a_client_that_reads_nothing_loses_its_connection() {
    let flags = ["--header-timeout", "1", "--session-idle", "2"];
    let (gateway, puppet) = Site::new("").listen_for_children(&flags);
    let (client, child) = gateway.session_with(&puppet);
    let _unread = client.post(&read());
    // More than the sockets' buffers take.
    child.answer(&child.recv(), json!({"content": [], "padding": "x".repeat(12 << 20)}));
    // An open stream would keep the session, and so its child.
    assert_eq!(child.next_line(), None);
}
