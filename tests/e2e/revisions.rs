//! What each revision of MCP asks of a proxy.

use serde_json::{Value, json};

use crate::harness::{Peer, Session, Site, call, cancel, notification, outcome, request};

const POLICY: &str = "
tools:
  delete: {action: deny}
  once: {rate_limit: {max: 1, window: 1h}}
  pay:
    rules: [{name: small, conditions: [{path: args.amount, op: lte, value: 10}]}]
";

fn session() -> Session<Peer> {
    Site::new(POLICY).scripted()
}

fn claiming(revision: &str, mut request: Value) -> Value {
    request["params"]["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": revision,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    request
}

fn modern_call(tool: &str, arguments: Value) -> Value {
    claiming("2026-07-28", call(1, tool, arguments))
}

fn retry(tool: &str, arguments: Value, state: &Value) -> Value {
    let mut call = modern_call(tool, arguments);
    call["params"]["requestState"] = state.clone();
    call["params"]["inputResponses"] = json!({"sure": {"action": "accept"}});
    call
}

/// Makes a call that the server answers with a question. Returns the state that the client is given.
fn ask_for_input(session: &Session<Peer>, tool: &str, arguments: Value) -> Value {
    let question = json!({"resultType": "input_required", "requestState": "the server's"});
    let (_, reply) = session.exchange(modern_call(tool, arguments), question);
    reply["result"]["requestState"].clone()
}

#[test]
fn every_legacy_revision_shakes_hands_and_is_judged() {
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let session = session();
        let result = &session.initialize(revision)["result"];
        assert_eq!(result["protocolVersion"], revision);
        assert_eq!(result["capabilities"]["tools"]["listChanged"], true);
        assert_eq!(outcome(&session.stopped(call(1, "delete", json!({})).to_string())), "denied");
    }
}

#[test]
fn a_call_before_initialize_or_under_any_claimed_version_is_judged() {
    let session = session();
    let delete = call(1, "delete", json!({}));
    assert_eq!(outcome(&session.stopped(delete.to_string())), "denied");
    for revision in ["2026-07-28", "2024-11-05", "1999-01-01"] {
        assert_eq!(outcome(&session.stopped(claiming(revision, delete.clone()).to_string())), "denied");
    }
}

#[test]
fn only_a_modern_denial_has_a_result_type() {
    let session = session();
    let modern = session.stopped(modern_call("delete", json!({})).to_string());
    assert_eq!(modern["result"]["resultType"], "complete");
    let legacy = session.stopped(call(1, "delete", json!({})).to_string());
    assert_eq!(legacy["result"].get("resultType"), None);
}

#[test]
fn a_modern_list_keeps_its_cache_fields_when_filtered() {
    let session = Site::new("hide: [delete]").scripted();
    let list =
        |tools: Value| json!({"resultType": "complete", "tools": tools, "ttlMs": 0, "cacheScope": "private"});
    let request = claiming("2026-07-28", request(1, "tools/list", json!({})));
    let (_, reply) = session.exchange(request, list(json!([{"name": "delete"}, {"name": "read"}])));
    assert_eq!(reply["result"], list(json!([{"name": "read"}])));
}

#[test]
fn a_batch_under_2025_03_26_is_judged_by_member_and_regrouped() {
    let session = session();
    session.initialize("2025-03-26");
    let batch = [call(1, "read", json!({})), call(2, "delete", json!({})), call(3, "write", json!({}))];
    session.client.send(json!(batch));
    for _ in 0..2 {
        let received = session.server.recv();
        assert!(matches!(received["params"]["name"].as_str(), Some("read" | "write")), "{received}");
        session.server.answer(&received, json!({"content": []}));
    }

    let mut replies: Vec<Value> = serde_json::from_value(session.client.recv()).unwrap();
    replies.sort_by_key(|reply| reply["id"].as_u64());
    assert_eq!(replies.iter().map(outcome).collect::<Vec<_>>(), ["allowed", "denied", "allowed"]);
    session.assert_quiet();
}

#[test]
fn a_batch_under_any_other_revision_is_refused() {
    let session = session();
    let batch = json!([call(1, "read", json!({}))]).to_string();
    assert_eq!(session.stopped(&batch)["error"]["code"], -32600);
    session.initialize("2025-06-18");
    assert_eq!(session.stopped(&batch)["error"]["code"], -32600);
}

#[test]
fn a_retry_is_judged_again() {
    let session = session();
    let state = ask_for_input(&session, "pay", json!({"amount": 1}));
    let reply = session.stopped(retry("pay", json!({"amount": 999}), &state).to_string());
    assert_eq!(outcome(&reply), "denied");
}

#[test]
fn a_ticket_frees_one_retry_from_limits() {
    let session = session();
    let ticket = ask_for_input(&session, "once", json!({}));
    assert_ne!(ticket, "the server's");

    let retry = retry("once", json!({}), &ticket);
    let (received, _) = session.exchange(retry.clone(), json!({"resultType": "complete", "content": []}));
    assert_eq!(received["params"]["requestState"], "the server's");
    assert_eq!(received["params"]["inputResponses"], retry["params"]["inputResponses"]);
    assert_ne!(outcome(&session.stopped(retry.to_string())), "allowed");
}

#[test]
fn a_ticket_is_bound_to_its_call() {
    let session = session();
    let ticket = ask_for_input(&session, "once", json!({"n": 1}));
    assert_ne!(outcome(&session.stopped(retry("once", json!({"n": 2}), &ticket).to_string())), "allowed");
}

#[test]
fn a_retry_without_a_ticket_is_limited() {
    let session = session();
    ask_for_input(&session, "once", json!({}));
    let reply = session.stopped(retry("once", json!({}), &json!("the server's")).to_string());
    assert_eq!(outcome(&reply), "rate_limited");
}

#[test]
fn a_call_for_a_task_is_judged_and_denied_with_an_error() {
    let session = session();
    session.initialize("2025-11-25");
    let as_task = |tool: &str| request(1, "tools/call", json!({"name": tool, "task": {"ttl": 1000}}));
    let reply = session.stopped(as_task("delete").to_string());
    assert_eq!(reply["error"]["data"]["callgate/denial"]["code"], "denied");

    let task = json!({"task": {"taskId": "t1", "status": "working"}});
    let (received, reply) = session.exchange(as_task("read"), task.clone());
    assert_eq!(received["params"]["task"]["ttl"], 1000);
    assert_eq!(reply["result"], task);
}

#[test]
fn the_server_can_ask_the_client_under_an_id_that_a_call_is_using() {
    let Session { client, server, .. } = &session();
    client.send(call(1, "read", json!({})));
    let open = server.recv();

    server.send(request(open["id"].clone(), "roots/list", json!({})));
    let question = client.recv();
    assert_eq!(question["method"], "roots/list");
    client.answer(&question, json!({"roots": []}));
    assert_eq!(server.recv(), json!({"jsonrpc": "2.0", "id": open["id"], "result": {"roots": []}}));

    server.answer(&open, json!({"content": []}));
    assert_eq!(client.recv(), json!({"jsonrpc": "2.0", "id": 1, "result": {"content": []}}));
}

#[test]
fn a_subscription_is_known_to_each_side_by_its_own_id() {
    const KEY: &str = "io.modelcontextprotocol/subscriptionId";
    let Session { client, server, .. } = &session();
    let params = json!({"notifications": {"toolsListChanged": true}});
    client.send(claiming("2026-07-28", request("news", "subscriptions/listen", params)));
    let id = &server.recv()["id"];
    for method in ["notifications/subscriptions/acknowledged", "notifications/tools/list_changed"] {
        server.send(notification(method, json!({"_meta": {KEY: id}})));
        let news = client.recv();
        assert_eq!(news["method"], method);
        assert_eq!(news["params"]["_meta"][KEY], "news");
    }
    client.send(cancel("news"));
    assert_eq!(&server.recv()["params"]["requestId"], id);
}
