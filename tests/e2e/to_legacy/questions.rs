//! A legacy server's own requests, as `input_required`.

use serde_json::{Value, json};

use super::{Pair, capable, expect, refuse_probe, shake_hands};
use crate::harness::{Client, Gateway, Mock, Peer, Site, answer, call, modern, outcome, read, request, text};

fn elicit(id: &str) -> Value {
    request(id, "elicitation/create", json!({"message": id, "requestedSchema": {"type": "object"}}))
}

fn done(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

/// The key and the entry of each input request in a reply.
#[track_caller]
fn inputs(reply: &Value) -> Vec<(&String, &Value)> {
    assert_eq!(reply["result"]["resultType"], "input_required", "{reply}");
    reply["result"]["inputRequests"].as_object().unwrap().iter().collect()
}

/// The call again, accepting all that `reply` asks.
#[track_caller]
fn retry(call: &Value, reply: &Value) -> Value {
    let mut retry = capable(call.clone());
    retry["params"]["requestState"] = reply["result"]["requestState"].clone();
    for (key, _) in inputs(reply) {
        retry["params"]["inputResponses"][key] = json!({"action": "accept"});
    }
    retry
}

/// Makes a call that the server asks about. Returns the call as the server got it, and the client's reply.
fn asked(pair: &Pair) -> (Value, Value) {
    pair.client.send(capable(read()));
    let open = expect(&pair.server, "tools/call");
    pair.server.send(elicit("first"));
    (open, pair.client.recv())
}

#[test]
fn a_call_runs_once_and_pays_once_through_several_questions() {
    let pair = Pair::discovered("tools: {read: {rate_limit: {max: 1, window: 1h}}}");
    let (open, first) = asked(&pair);
    assert_eq!(
        *inputs(&first)[0].1,
        json!({"method": "elicitation/create", "params": elicit("first")["params"]})
    );
    pair.client.send(retry(&read(), &first));
    assert_eq!(pair.server.recv(), answer(&elicit("first"), json!({"action": "accept"})));

    pair.server.send(request(7, "sampling/createMessage", json!({"messages": []})));
    let second = pair.client.recv();
    assert_eq!(inputs(&second)[0].1["method"], "sampling/createMessage");
    pair.client.send(retry(&read(), &second));
    assert_eq!(pair.server.recv()["id"], 7);
    pair.server.answer(&open, done("both"));
    assert_eq!(text(&pair.client.recv()), "both");
    pair.assert_quiet();
}

#[test]
fn a_state_works_once_and_only_for_its_call() {
    let pair = Pair::discovered("");
    let (open, reply) = asked(&pair);
    let mut forged = retry(&read(), &reply);
    forged["params"]["requestState"] = json!("callgate-input.00");
    for wrong in [
        forged,
        retry(&call(1, "read", json!({"n": 2})), &reply),
        retry(&call(1, "other", json!({})), &reply),
    ] {
        pair.client.send(wrong);
        assert_eq!(pair.client.recv()["error"]["code"], -32602);
    }
    pair.client.send(retry(&read(), &reply));
    pair.server.recv();
    pair.server.answer(&open, done("once"));
    assert_eq!(text(&pair.client.recv()), "once");
    pair.client.send(retry(&read(), &reply));
    assert_eq!(pair.client.recv()["error"]["code"], -32602);
    pair.assert_quiet();
}

#[test]
fn a_retry_that_lacks_an_answer_is_asked_again() {
    let pair = Pair::discovered("");
    let (_, first) = asked(&pair);
    let mut empty = retry(&read(), &first);
    empty["params"]["inputResponses"] = json!({"unknown": 1});
    pair.client.send(empty);
    assert_eq!(inputs(&pair.client.recv()), inputs(&first));
    pair.assert_quiet();
}

#[test]
fn a_call_that_ends_while_it_waits_holds_up_no_other_and_keeps_its_result() {
    let pair = Pair::discovered("");
    let (open, reply) = asked(&pair);
    pair.server.answer(&open, done("gave up"));
    pair.assert_quiet();
    pair.client.send(retry(&read(), &reply));
    assert_eq!(text(&pair.client.recv()), "gave up");
}

#[test]
fn a_client_is_not_asked_for_what_its_request_did_not_declare() {
    let Pair { client, server, .. } = &Pair::discovered("");
    client.send(modern(read()));
    let open = expect(server, "tools/call");
    server.send(elicit("first"));
    assert_eq!(server.recv()["error"]["code"], -32601);
    server.answer(&open, done("unasked"));
    assert_eq!(text(&client.recv()), "unasked");
}

#[test]
fn an_error_that_names_a_link_becomes_a_url_elicitation() {
    let Pair { client, server, .. } = &Pair::discovered("");
    client.send(capable(read()));
    let link = json!({"mode": "url", "url": "https://example.com/", "message": "Go", "elicitationId": "e"});
    let error = json!({"code": -32042, "message": "Sign in", "data": {"elicitations": [link]}});
    server.send(json!({"jsonrpc": "2.0", "id": server.recv()["id"], "error": error}));
    let reply = client.recv();
    assert_eq!(
        inputs(&reply)[0].1["params"],
        json!({"mode": "url", "url": "https://example.com/", "message": "Go"})
    );
}

/// A gateway whose one child has served a first call.
fn gateway_with_child() -> (Gateway, Peer) {
    let (gateway, puppet) = Site::new("").listen_for_children(&[]);
    let pending = gateway.client.announcing(&read()).start(&capable(read()));
    let child = puppet.bare_peer();
    refuse_probe(&child);
    shake_hands(&child);
    child.answer(&expect(&child, "tools/list"), json!({"tools": [{"name": "read"}]}));
    child.answer(&expect(&child, "tools/call"), done("first"));
    assert_eq!(text(&pending.response().reply()), "first");
    (gateway, child)
}

/// Starts a call, and checks whether the child's next question reaches its client.
#[track_caller]
fn assert_asked(gateway: &Gateway, child: &Peer, call: &Value, is_asked: bool) {
    let pending = gateway.client.announcing(&read()).start(call);
    let open = expect(child, "tools/call");
    child.send(elicit("private"));
    if !is_asked {
        assert_eq!(outcome(&child.recv()), "error");
        child.answer(&open, done("unasked"));
    }
    assert_eq!(pending.response().reply()["result"]["resultType"] == "input_required", is_asked);
}

#[test]
fn an_anonymous_call_is_asked_while_it_is_alone_and_no_other_gets_its_further_questions() {
    let (gateway, child) = gateway_with_child();
    assert_asked(&gateway, &child, &capable(read()), true);
    assert_asked(&gateway, &child, &capable(read()), false);
}

#[test]
fn a_late_question_does_not_reach_the_anonymous_call_that_is_left() {
    for ending in 0..2 {
        let (gateway, child) = gateway_with_child();
        let start =
            |_| (gateway.client.announcing(&read()).start(&capable(read())), expect(&child, "tools/call"));
        let mut calls: Vec<_> = (0..2).map(start).collect();
        let ((ended, first), (left, second)) = (calls.remove(ending), calls.remove(0));
        child.answer(&first, done("first"));
        assert_eq!(text(&ended.response().reply()), "first");
        child.send(elicit("private"));
        assert_eq!(outcome(&child.recv()), "error");
        child.answer(&second, done("unasked"));
        assert_eq!(text(&left.response().reply()), "unasked");
    }
}

#[test]
fn a_late_question_does_not_reach_the_next_call_of_another_kind_of_client() {
    let (gateway, child) = gateway_with_child();
    let mut other = capable(read());
    other["params"]["_meta"]["io.modelcontextprotocol/clientInfo"] = json!({"name": "other", "version": "1"});
    assert_asked(&gateway, &child, &other, false);
}

#[test]
fn a_server_that_has_asked_late_reaches_no_anonymous_client_again() {
    let (gateway, child) = gateway_with_child();
    child.send(elicit("late"));
    assert_eq!(outcome(&child.recv()), "error");
    assert_asked(&gateway, &child, &capable(read()), false);
}

#[test]
fn a_question_that_may_be_for_a_cancelled_call_reaches_no_other_anonymous_client() {
    let (gateway, child) = gateway_with_child();
    let start = || (gateway.client.announcing(&read()).start(&capable(read())), expect(&child, "tools/call"));
    let ((leaving, _), (staying, open)) = (start(), start());
    drop(leaving);
    expect(&child, "notifications/cancelled");
    child.send(elicit("private"));
    assert_eq!(outcome(&child.recv()), "error");
    child.answer(&open, done("unasked"));
    assert_eq!(text(&staying.response().reply()), "unasked");
}

#[test]
fn over_http_a_question_goes_to_its_own_call_and_its_state_works_for_no_other_caller() {
    let server = Mock::new(|http| match http.request.method.as_str() {
        "server/discover" => http.respond(400, "", ""),
        "tools/call" => {
            http.stream();
            http.event(&elicit(http.request.message["params"]["arguments"]["who"].as_str().unwrap()));
            http.linger();
        }
        _ => http.serve(),
    });
    let policy = "callers: {ann: {token: token-of-ann-0123456789}, bob: {token: token-of-bob-0123456789}}";
    let gateway = Site::new(policy).listen_for(&server, &[]);
    let client = |who: &str| -> Client {
        gateway.client.bearing(&format!("token-of-{who}-0123456789")).announcing(&read())
    };
    let call_of = |who: &str| call(1, "read", json!({"who": who}));
    let [ann, bob] = ["ann", "bob"].map(|who| client(who).ask(&capable(call_of(who))));
    assert_eq!(inputs(&ann)[0].1["params"]["message"], "ann");
    assert_eq!(inputs(&bob)[0].1["params"]["message"], "bob");

    assert_eq!(client("bob").ask(&retry(&call_of("ann"), &ann))["error"]["code"], -32602);
    let _pending = client("ann").start(&retry(&call_of("ann"), &ann));
    let response = server.first("POST");
    assert_eq!(
        (&response.message["id"], response.head.get("Mcp-Session-Id")),
        (&json!("ann"), Some("upstream-0"))
    );
    assert_eq!(server.got("tools/call").len(), 2);
}
