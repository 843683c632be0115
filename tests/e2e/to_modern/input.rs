//! `input_required` becomes the server's own requests.

use serde_json::{Value, json};

use super::{Translated, done};
use crate::harness::{Site, assert_mentions, call, cancel, outcome, read};

fn needs(questions: Value) -> Value {
    json!({"resultType": "input_required", "inputRequests": questions})
}

fn form() -> Value {
    json!({"method": "elicitation/create", "params": {"message": "Sure?", "requestedSchema": {}}})
}

/// Makes a call that the server answers with one question, and returns that as the client got it.
fn ask(translated: &Translated, id: u32) -> Value {
    let (client, server) = translated.peers();
    client.send(call(id, "read", json!({})));
    server.answer(&server.recv(), needs(json!({"sure": form()})));
    client.recv()
}

#[test]
fn each_retry_is_the_judged_call_with_the_last_rounds_state_and_answers() {
    let site = Site::new("tools: {pay: {rate_limit: 1/day}}");
    let translated = Translated::start(&site, json!({"elicitation": {"url": {}}, "roots": {}}), json!({}));
    let (client, server) = translated.peers();
    client.send(call("c", "pay", json!({"amount": 5})));
    let first = server.recv();
    let link = json!({"mode": "url", "message": "Pay", "url": "https://pay.example"});
    let mut result =
        needs(json!({"a": {"method": "elicitation/create", "params": link}, "b": {"method": "roots/list"}}));
    result["requestState"] = json!("one");
    server.answer(&first, result);

    let question = client.recv();
    assert_eq!(question["params"]["url"], link["url"]);
    assert!(question["params"]["elicitationId"].is_string(), "{question}");
    client.answer(&question, json!({"action": "accept"}));
    let question = client.recv();
    assert_eq!(question["method"], "roots/list");
    client.answer(&question, json!({"roots": []}));

    let (second, mut expected) = (server.recv(), first["params"].clone());
    expected["requestState"] = json!("one");
    expected["inputResponses"] = json!({"a": {"action": "accept"}, "b": {"roots": []}});
    assert_eq!(second["params"], expected);
    assert_ne!(second["id"], first["id"]);
    server.answer(&second, json!({"resultType": "input_required", "requestState": "two"}));

    let (third, mut expected) = (server.recv(), first["params"].clone());
    expected["requestState"] = json!("two");
    assert_eq!(third["params"], expected);
    server.send(done(&third));
    assert_eq!(client.recv(), json!({"jsonrpc": "2.0", "id": "c", "result": {"content": []}}));
    client.send(call("d", "pay", json!({})));
    assert_eq!(outcome(&client.recv()), "rate_limited");
}

#[test]
fn a_waiting_question_holds_up_no_other_call_and_each_answer_finds_its_own() {
    let translated = Translated::new();
    let (client, server) = translated.peers();
    let questions = [ask(&translated, 1), ask(&translated, 2)];
    for (id, action) in [(2, "decline"), (1, "accept")] {
        client.answer(&questions[id - 1], json!({"action": action}));
        let retry = server.recv();
        assert_eq!(retry["params"]["inputResponses"]["sure"]["action"], action);
        server.send(done(&retry));
        assert_eq!(client.recv()["id"], id);
    }
}

#[test]
fn a_cancelled_call_withdraws_its_question_and_is_not_retried() {
    let translated = Translated::new();
    let (client, _) = translated.peers();
    let question = ask(&translated, 1);
    client.send(cancel(1));
    assert_eq!(client.recv(), cancel(question["id"].clone()));
    client.answer(&question, json!({"action": "accept"}));
    translated.assert_quiet();
}

#[test]
fn a_question_that_the_client_refuses_ends_the_call() {
    let translated = Translated::new();
    let (client, _) = translated.peers();
    client.answer_with_error(&ask(&translated, 1), -1);
    assert_mentions(&client.recv()["error"].to_string(), &["elicitation", "refused"]);
    translated.assert_quiet();
}

#[test]
fn a_result_that_cannot_be_satisfied_ends_the_call_before_the_client_is_asked() {
    let translated = Translated::start(&Site::new(""), json!({"elicitation": {}}), json!({}));
    for (questions, cause) in [
        (json!({"a": form(), "b": {"method": "sampling/createMessage"}}), "needs sampling"),
        (json!({"a": {"method": "tools/call"}}), "no request that MCP defines"),
        (json!({}), "neither inputRequests nor requestState"),
    ] {
        let (_, reply) = translated.session.exchange(read(), needs(questions));
        assert_mentions(&reply["error"].to_string(), &[cause]);
    }
    translated.assert_quiet();
}

#[test]
fn a_server_that_never_stops_asking_is_given_up() {
    let translated = Translated::new();
    let (client, server) = translated.peers();
    client.send(read());
    for _ in 0..100 {
        server.answer(&server.recv(), needs(json!({"roots": {"method": "roots/list"}})));
        client.answer(&client.recv(), json!({"roots": []}));
    }
    assert_mentions(&client.recv()["error"].to_string(), &["100 rounds"]);
}

#[test]
fn a_server_that_exits_while_the_client_is_asked_fails_the_call() {
    let translated = Translated::new();
    let (client, server) = translated.peers();
    ask(&translated, 1);
    server.close();
    let reply = std::iter::repeat_with(|| client.recv()).find(|message| message["id"] == 1).unwrap();
    assert_eq!(reply["error"]["code"], -32603);
}
