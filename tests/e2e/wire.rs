//! The server runs exactly the call that was judged.

use serde_json::{Value, json};

use crate::harness::{Peer, Session, Site, assert_mentions, call, outcome, request};

const POLICY: &str = "
tools:
  delete: {action: deny}
  pay:
    rules: [{name: small, conditions: [{path: args.amount, op: lte, value: 10}]}]
";

fn session() -> Session<Peer> {
    Site::new(POLICY).scripted()
}

/// A call with id 7 and this text for its `params`.
fn call_with(params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{params}}}"#)
}

fn read_with(arguments: &str) -> String {
    call_with(&format!(r#"{{"name":"read","arguments":{arguments}}}"#))
}

#[track_caller]
fn assert_invalid(session: &Session<Peer>, line: &str) -> String {
    let reply = session.stopped(line);
    assert!(matches!(reply["error"]["code"].as_i64(), Some(-32600 | -32602)), "{line} got {reply}");
    assert_eq!(reply["id"], 7, "{line} got {reply}");
    reply["error"]["message"].as_str().unwrap().to_lowercase()
}

#[track_caller]
fn assert_not_json(line: impl AsRef<[u8]>) {
    let reply = session().stopped(line);
    assert_eq!(reply["error"]["code"], -32700, "{reply}");
}

#[test]
fn unknown_fields_key_order_and_number_text_are_kept() {
    let session = session();
    let params = r#"{"z":1,"name":"read","arguments":{"b":1.50,"a":1e400,"c":9007199254740993,"d":-0}}"#;
    session.client.send_line(call_with(&params.replace(',', " ,\t")));
    let line = session.server.recv_line();
    assert_mentions(&line, &[params]);
}

#[test]
fn a_result_keeps_unknown_fields_key_order_and_number_text() {
    let session = session();
    session.client.send(call(1, "read", json!({})));
    let id = &session.server.recv()["id"];
    let result = r#"{"z":1.50,"content":[],"a":123456789012345678901234567890}"#;
    session.server.send_line(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result},"extra":true}}"#));
    assert_mentions(&session.client.recv_line(), &[result, r#""extra":true"#]);
}

#[test]
fn a_call_between_bare_carriage_returns_stays_inside_its_message() {
    let session = session();
    let inner = call(9, "delete", json!({}));
    for head in [r#""id":1,"method":"ping""#, r#""method":"notifications/roots/list_changed""#] {
        session.client.send_line(format!("{{\"jsonrpc\":\"2.0\",{head},\"params\":{{\"x\":\r{inner}\r}}}}"));
        let line = session.server.recv_line();
        assert!(!line.contains('\r'), "{line:?}");
        assert_eq!(serde_json::from_str::<Value>(&line).unwrap()["params"]["x"], inner);
    }
    session.assert_quiet();
}

#[test]
fn a_line_may_end_in_crlf() {
    let session = session();
    session.client.send_line(read_with("{}") + "\r");
    assert_eq!(session.server.recv()["params"]["name"], "read");
}

#[test]
fn method_beside_result_or_error_is_refused() {
    let session = session();
    for extra in [r#""result":{}"#, r#""error":{"code":1,"message":""}"#, r#""result":null"#] {
        assert_invalid(&session, &call_with(&format!(r#"{{"name":"read"}},{extra}"#)));
    }
}

#[test]
fn nan_is_refused() {
    assert_not_json(read_with(r#"{"n":NaN}"#));
}

#[test]
fn bad_utf8_is_refused() {
    let line = read_with(r#"{"s":"?"}"#);
    assert_not_json(line.bytes().map(|byte| if byte == b'?' { 0xff } else { byte }).collect::<Vec<u8>>());
}

#[test]
fn a_second_value_on_the_line_is_refused() {
    assert_not_json(format!("{} {}", request(1, "ping", json!({})), call(2, "delete", json!({}))));
}

#[test]
fn duplicate_keys_are_refused_at_any_depth_and_in_any_spelling() {
    let session = session();
    for line in [
        call_with(r#"{"name":"read"},"method":"ping""#),
        call_with(r#"{"name":"delete","name":"read"}"#),
        call_with(r#"{"name":"read","n\u0061me":"delete"}"#),
        read_with(r#"{"a":[{"b":{"c":1,"c":2}}]}"#),
    ] {
        assert_mentions(&assert_invalid(&session, &line), &["duplicate"]);
    }
}

#[test]
fn look_alikes_of_protocol_keys_are_refused() {
    let session = session();
    for line in [
        r#"{"jsonrpc":"2.0","id":7,"method":"ping","Method":"tools/call","params":{"name":"delete"}}"#
            .to_owned(),
        r#"{"jsonrpc":"2.0","id":7,"METHOD":"tools/call","params":{"name":"delete"}}"#.to_owned(),
        call_with(r#"{"name":"read"},"param\u017f":{"name":"delete"}"#),
        call_with(r#"{"name":"read","Name":"delete"}"#),
        call_with(r#"{"name":"read","name\u0000":"delete"}"#),
        call_with(r#"{"name":"read","Arguments":{}}"#),
        call_with(r#"{"name":"read","argument\u017f":{}}"#),
    ] {
        assert_invalid(&session, &line);
    }
}

#[test]
fn twin_argument_keys_are_refused_at_the_top_level() {
    let session = session();
    for twins in [r#"{"path":1,"PATH":2}"#, r#"{"key":1,"\u212aey":2}"#, r#"{"a":1,"a\u0000":2}"#] {
        assert_invalid(&session, &read_with(twins));
    }
}

#[test]
fn twin_keys_deeper_down_are_honest_traffic() {
    let arguments = json!({"env": {"http_proxy": "a", "HTTP_PROXY": "b"}});
    let (received, _) = session().exchange(call(1, "read", arguments.clone()), json!({}));
    assert_eq!(received["params"]["arguments"], arguments);
}

#[test]
fn a_variant_of_a_key_that_a_rule_reads_makes_the_condition_unknown() {
    let rule = "{name: safe, conditions: [{path: args.how.force, op: eq, value: false, optional: true}]}";
    let session = Site::new(&format!("tools: {{push: {{rules: [{rule}]}}}}")).serve();
    assert_eq!(session.judge("push", json!({"how": {}})), "allowed");
    assert_eq!(session.judge("push", json!({"how": {"Force": true}})), "denied");
    assert_eq!(session.judge("push", json!({"how": {"force": false, "FORCE": true}})), "denied");
}

#[test]
fn a_number_in_a_string_makes_the_condition_unknown() {
    let session = Site::new(POLICY).serve();
    assert_eq!(session.judge("pay", json!({"amount": 8})), "allowed");
    assert_eq!(session.judge("pay", json!({"amount": "8"})), "denied");
}

#[test]
fn an_escaped_method_or_name_is_judged_by_what_it_spells() {
    let line = r#"{"jsonrpc":"2.0","id":7,"method":"tools\/c\u0061ll","params":{"name":"d\u0065lete"}}"#;
    assert_eq!(outcome(&session().stopped(line)), "denied");
}

#[test]
fn a_call_with_no_id_is_never_forwarded() {
    let session = session();
    session.client.send(json!({"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "read"}}));
    // Calls to one tool keep their order, so this one cannot overtake the first.
    let (received, _) = session.exchange(call(1, "read", json!({"second": true})), json!({}));
    assert_eq!(received["params"]["arguments"]["second"], true);
}

#[test]
fn a_name_that_is_no_string_is_never_forwarded() {
    let session = session();
    for params in [r#"{"name":["delete"]}"#, r#"{"name":7}"#, r#"{"name":null}"#, "{}", r#"["delete"]"#] {
        assert_invalid(&session, &call_with(params));
    }
}

#[test]
fn arguments_that_are_no_object_are_never_forwarded() {
    let session = session();
    for arguments in ["[]", r#""{}""#, "7", "true"] {
        assert_invalid(&session, &read_with(arguments));
    }
}

#[test]
fn a_response_to_a_request_that_no_server_made_is_dropped() {
    let session = session();
    session.client.answer(&json!({"id": 41}), json!({"roots": []}));
    session.assert_quiet();
}

#[test]
fn a_lone_surrogate_from_the_server_reaches_the_client() {
    let session = session();
    session.client.send(call("mine", "read", json!({})));
    let id = &session.server.recv()["id"];
    let result = r#"{"content":[{"type":"text","text":"cut short \ud83d"}]}"#;
    session.server.send_line(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#));
    assert_mentions(&session.client.recv_line(), &["cut short", r#""id":"mine""#]);
}

#[test]
fn a_character_split_over_two_reads_arrives_whole() {
    /// Sends a whole message and the first half of the crab in one write. Once the whole one has come
    /// out at the other end, the proxy has read that half.
    fn send_split(from: &Peer, to: &Peer, message: Value) -> Value {
        let bytes = format!("{}\n{message}\n", request("first", "ping", json!({}))).into_bytes();
        let (head, tail) = bytes.split_at(bytes.iter().position(|byte| !byte.is_ascii()).unwrap() + 2);
        from.send_bytes(head);
        assert_eq!(to.recv()["method"], "ping");
        from.send_bytes(tail);
        to.recv()
    }

    let Session { client, server, .. } = &session();
    let received = send_split(client, server, call(1, "read", json!({"text": "🦀"})));
    assert_eq!(received["params"]["arguments"]["text"], "🦀");
    let reply = json!({"jsonrpc": "2.0", "id": received["id"], "result": {"text": "🦀"}});
    assert_eq!(send_split(server, client, reply)["result"]["text"], "🦀");
}

#[test]
fn a_banner_on_the_servers_output_goes_to_the_log() {
    let session = session();
    session.server.send_line("Welcome to the puppet \x1b[31mshow");
    session.assert_quiet();
    session.proxy.wait_for_log("Welcome to the puppet");
    assert!(!session.proxy.stderr().contains("\x1b[31mshow"));
}
