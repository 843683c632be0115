//! What the listener refuses by default, and its limits.

use serde_json::json;

use super::{error_message, gateway};
use crate::harness::{Mock, Site, assert_mentions, call, eventually, initialize, outcome, read};

#[test]
fn a_foreign_host_or_origin_is_refused() {
    let (gateway, server) = gateway("", &[]);
    for (name, value) in [
        ("Host", "other.invalid"),
        ("Host", "localhost.invalid"),
        ("Origin", "http://other.invalid"),
        ("Origin", "null"),
    ] {
        assert_mentions(
            &gateway.client.with(name, value).post(&initialize()).refused(403).to_string(),
            &[&name.to_lowercase()],
        );
    }
    assert!(server.requests().is_empty());
    assert_eq!(gateway.client.with("Origin", &gateway.origin).post(&initialize()).status, 200);
}

#[test]
fn a_host_and_an_origin_can_be_allowed() {
    let (gateway, _server) =
        gateway("", &["--allow-host", "gate.invalid", "--allow-origin", "https://app.invalid"]);
    let client = gateway.client.with("Host", "gate.invalid");
    assert_eq!(client.with("Origin", "https://app.invalid").post(&initialize()).status, 200);
    client.with("Origin", "http://app.invalid").post(&initialize()).refused(403);
}

#[test]
fn binding_beyond_loopback_with_no_callers_is_refused() {
    // An address kept for documentation: were the check missing, there would still be nothing to listen on.
    let run = Site::new("").start_up(&["--port", "0", "--bind", "192.0.2.1"]);
    assert!(matches!(run.code, Some(1 | 2)), "{run:?}");
    assert_mentions(&run.stderr, &["--allow-anonymous"]);
}

#[test]
fn sessions_are_limited() {
    let (gateway, _server) = gateway("", &["--max-sessions", "1"]);
    let client = gateway.client.session();
    assert_mentions(&gateway.client.post(&initialize()).refused(503).to_string(), &["sessions"]);
    assert_eq!(client.delete().status, 200);
    eventually("room for a session", || gateway.client.post(&initialize()).status == 200);
}

#[test]
fn children_are_limited() {
    let (gateway, puppet) = Site::new("").listen_for_children(&["--max-children", "1"]);
    let _first = gateway.session_with(&puppet);
    assert_mentions(error_message(&gateway.client.ask(&initialize())), &["children"]);
}

#[test]
fn connections_are_limited() {
    let (gateway, _server) = gateway("", &["--max-connections", "1"]);
    let health = gateway.client.at("/healthz");
    let held = health.get();
    assert_eq!(held.status, 200);
    assert_eq!(gateway.client.get().status, 503);
    drop(held);
    eventually("room for a connection", || health.get().status == 200);
}

#[test]
fn a_body_over_the_limit_is_refused() {
    let (gateway, _server) = gateway("", &["--max-message-bytes", "2000"]);
    let client = gateway.client.session();
    let refusal = client.post(&call(1, "read", json!({"text": "x".repeat(2000)}))).refused(413);
    assert_mentions(&refusal.to_string(), &["2000"]);
    assert_eq!(outcome(&client.ask(&read())), "allowed");
}

#[test]
fn a_result_over_the_limit_fails_that_call_alone() {
    let server = Mock::on("tools/call", |http| {
        http.answer(json!({"content": [], "padding": "x".repeat(if http.earlier == 0 { 3000 } else { 0 })}));
    });
    let gateway = Site::new("").listen_for(&server, &["--max-message-bytes", "2000"]);
    let client = gateway.client.session();
    assert_mentions(error_message(&client.ask(&read())), &["2000"]);
    assert_eq!(outcome(&client.ask(&read())), "allowed");
}

#[test]
fn stalled_headers_and_bodies_are_cut_off() {
    let (gateway, _server) = gateway("", &["--header-timeout", "1"]);
    let client = &gateway.client;
    for mut pending in [client.send_raw("POST /mcp HTTP/1.1\r\n"), client.send_raw(&client.head("POST", 100))]
    {
        assert!(pending.is_cut_off());
    }
}

#[test]
fn an_idle_session_is_reaped_with_its_child_unless_it_has_a_stream_open() {
    let (gateway, puppet) = Site::new("").listen_for_children(&["--session-idle", "2"]);
    let (listener, listeners_child) = gateway.session_with(&puppet);
    let _stream = listener.get();
    let (idler, idlers_child) = gateway.session_with(&puppet);
    assert_eq!(idlers_child.next_line(), None);
    idler.post(&read()).refused(404);
    let _pending = listener.start(&read());
    assert_eq!(listeners_child.recv()["method"], "tools/call");
}
