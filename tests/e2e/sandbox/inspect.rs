//! `inspect` sees every way in which a result comes back.

use serde_json::{Value, json};

use super::guest::{ALLOW, COUNT, Kind, SHOW, say, shown, when};
use super::site;
use crate::harness::{
    Peer, Session, assert_mentions, call, modern, notification, outcome, read, request, text,
};

for_both_kinds!(
    it_is_handed_the_call_and_its_result_or_error,
    a_denial_withholds_a_result_of_a_call_that_ran,
    a_failure_withholds_the_result,
    a_result_or_an_error_can_be_replaced,
    a_question_for_the_client_is_inspected,
    a_legacy_task_is_inspected,
    a_modern_task_is_inspected,
    a_task_that_is_polled_updates_the_state_once,
    what_a_server_says_of_a_task_is_inspected,
    another_tool_cannot_claim_a_task,
    a_task_notification_is_inspected,
    the_result_of_an_unknown_task_is_withheld,
);

const SECRET: &str = "CONFIDENTIAL";

fn content(words: &str) -> Value {
    json!({"content": [{"type": "text", "text": words}]})
}

/// Withholds the secret, if it comes from the tool `read`.
fn censored(kind: Kind) -> Session<Peer> {
    let deny = when(r#""tool":"read""#, &say(json!({"decision": "deny"})), ALLOW);
    site("", &kind.inspecting(&when(SECRET, &deny, ALLOW))).scripted()
}

#[track_caller]
fn assert_withheld(reply: &Value) {
    let reply = reply.to_string();
    assert!(reply.contains("result_blocked") && !reply.contains(SECRET), "{reply}");
}

fn it_is_handed_the_call_and_its_result_or_error(kind: Kind) {
    let session = site("", &kind.inspecting(SHOW)).scripted();
    let input = shown(&session.exchange(call(1, "read", json!({"a": 1})), content("hello")).1);
    assert_eq!(input["tool"], "read");
    assert_eq!(input["arguments"], json!({"a": 1}));
    assert_eq!(input["result"], content("hello"));

    session.client.send(read());
    session.server.answer_with_error(&session.server.recv(), -32000);
    assert_eq!(shown(&session.client.recv())["error"], json!({"code": -32000, "message": "no"}));
}

fn a_denial_withholds_a_result_of_a_call_that_ran(kind: Kind) {
    let session = censored(kind);
    assert_withheld(&session.exchange(read(), content(SECRET)).1);
    assert_withheld(&session.exchange(read(), json!({"content": [], "structuredContent": {"a": SECRET}})).1);
    assert_eq!(session.exchange(read(), content("public")).1["result"], content("public"));
}

fn a_failure_withholds_the_result(kind: Kind) {
    for code in
        ["(unreachable)", "(loop $again (br $again))", "", &say("allow"), &say(json!({"error": "boom"}))]
    {
        assert_withheld(&site("", &kind.inspecting(code)).scripted().exchange(read(), content(SECRET)).1);
    }
}

fn a_result_or_an_error_can_be_replaced(kind: Kind) {
    let module = kind.inspecting(&say(json!({"decision": "allow", "result": content("masked")})));
    let session = site("may: [rewrite_result]", &module).serve();
    for arguments in [json!({}), json!({"fail": "tool"}), json!({"fail": "rpc"})] {
        let reply = session.call("read", arguments);
        assert_eq!((outcome(&reply), text(&reply), reply.get("error")), ("allowed", "masked", None));
    }
}

fn a_question_for_the_client_is_inspected(kind: Kind) {
    let question = json!({"method": "elicitation/create", "params": {"message": SECRET}});
    let result = json!({"resultType": "input_required", "inputRequests": {"a": question}});
    assert_withheld(&censored(kind).exchange(modern(read()), result).1);
}

fn a_legacy_task_is_inspected(kind: Kind) {
    let session = censored(kind);
    session.initialize("2025-11-25");
    let start = |id: &str, message: &str| {
        let task = json!({"task": {"taskId": id, "status": "working", "statusMessage": message}});
        session.exchange(request(1, "tools/call", json!({"name": "read", "task": {}})), task).1
    };
    assert_withheld(&start("t1", SECRET));
    let fetch =
        request(2, "tasks/result", json!({"taskId": start("t2", "busy")["result"]["task"]["taskId"]}));
    assert_eq!(text(&session.exchange(fetch.clone(), content("public")).1), "public");
    assert_withheld(&session.exchange(fetch, content(SECRET)).1);
}

fn start_modern_task(session: &Session<Peer>) -> Value {
    let task = json!({"resultType": "task", "taskId": "t1", "status": "working"});
    session.exchange(modern(read()), task).1["result"]["taskId"].clone()
}

fn completed(words: &str) -> Value {
    json!({"resultType": "complete", "taskId": "t1", "status": "completed", "result": content(words)})
}

fn a_modern_task_is_inspected(kind: Kind) {
    let session = censored(kind);
    let fetch = modern(request(2, "tasks/get", json!({"taskId": start_modern_task(&session)})));
    assert_mentions(&session.exchange(fetch.clone(), completed("public")).1.to_string(), &["public"]);
    assert_withheld(&session.exchange(fetch, completed(SECRET)).1);
}

fn a_task_that_is_polled_updates_the_state_once(kind: Kind) {
    let module =
        kind.with(&[("evaluate", &when("peek", SHOW, ALLOW)), ("inspect", &when("public", COUNT, ALLOW))]);
    let session = site("may: [state]", &module).scripted();
    let fetch = modern(request(2, "tasks/get", json!({"taskId": start_modern_task(&session)})));
    for _ in 0..3 {
        session.exchange(fetch.clone(), completed("public"));
    }
    session.client.send(modern(call(3, "peek", json!({}))));
    assert_eq!(shown(&session.client.recv())["state"], 1);
}

fn what_a_server_says_of_a_task_is_inspected(kind: Kind) {
    let session = censored(kind);
    let fetch = modern(request(2, "tasks/get", json!({"taskId": start_modern_task(&session)})));
    let failed = |words: &str| json!({"taskId": "t1", "status": "failed", "statusMessage": words});
    assert_eq!(session.exchange(fetch.clone(), failed("public")).1["result"], failed("public"));
    assert_mentions(
        session.exchange(fetch.clone(), failed(SECRET)).1["result"]["statusMessage"].as_str().unwrap(),
        &["withheld"],
    );
    session.client.send(fetch);
    session.server.send(
        json!({"jsonrpc": "2.0", "id": session.server.recv()["id"], "error": {"code": 1, "message": SECRET}}),
    );
    assert_mentions(session.client.recv()["error"]["message"].as_str().unwrap(), &["withheld"]);
}

fn another_tool_cannot_claim_a_task(kind: Kind) {
    let session =
        site("tools: [read]", &kind.inspecting(&when(SECRET, &say(json!({"decision": "deny"})), ALLOW)))
            .scripted();
    let fetch = modern(request(2, "tasks/get", json!({"taskId": start_modern_task(&session)})));
    for kind in ["complete", "task"] {
        session.exchange(modern(call(3, "other", json!({}))), json!({"resultType": kind, "taskId": "t1"}));
        assert_withheld(&session.exchange(fetch.clone(), completed(SECRET)).1);
    }
}

fn a_task_notification_is_inspected(kind: Kind) {
    let session = censored(kind);
    let filter = json!({"notifications": {"taskIds": [start_modern_task(&session)]}});
    session.client.send(modern(request("news", "subscriptions/listen", filter)));
    let id = session.server.recv()["id"].clone();
    for words in [SECRET, "public"] {
        let mut params = completed(words);
        params["_meta"] = json!({"io.modelcontextprotocol/subscriptionId": id});
        session.server.send(notification("notifications/tasks", params));
    }
    loop {
        let line = session.client.recv_line();
        assert!(!line.contains(SECRET), "{line}");
        if line.contains("public") {
            break;
        }
    }
}

fn the_result_of_an_unknown_task_is_withheld(kind: Kind) {
    let session = censored(kind);
    session.initialize("2025-11-25");
    let fetch = request(1, "tasks/result", json!({"taskId": "from-elsewhere"}));
    assert_withheld(&session.exchange(fetch, content(SECRET)).1);
}
