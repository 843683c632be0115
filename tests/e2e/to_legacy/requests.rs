//! Results, errors, progress, logs, cancellation and subscriptions.

use serde_json::json;

use super::{Pair, capable, expect};
use crate::harness::{call, cancel, modern, names, notification, outcome, read, request};

const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

#[test]
fn the_policy_applies_and_a_list_says_how_to_cache_it() {
    let pair = Pair::discovered("hide: [delete]");
    pair.client.send(modern(call(1, "delete", json!({}))));
    assert_eq!(outcome(&pair.client.recv()), "hidden");
    pair.client.send(modern(request(2, "tools/list", json!({}))));
    let tools = json!({"tools": [{"name": "read"}, {"name": "delete"}]});
    pair.server.answer(&expect(&pair.server, "tools/list"), tools);
    let list = pair.client.recv();
    assert_eq!(names(&list), ["read"]);
    assert_eq!((&list["result"]["ttlMs"], &list["result"]["cacheScope"]), (&json!(0), &json!("private")));
}

#[test]
fn what_the_modern_era_lacks_is_refused_or_renamed() {
    let pair = Pair::discovered("");
    let mut future = modern(read());
    future["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!("2099-01-01");
    let task = modern(request(1, "tasks/get", json!({"taskId": "t"})));
    for (request, code) in [(future, -32022), (task, -32601), (modern(request(1, "ping", json!({}))), -32601)]
    {
        pair.client.send(request);
        assert_eq!(pair.client.recv()["error"]["code"], code);
    }
    pair.client.send(modern(request(1, "resources/read", json!({"uri": "note://a"}))));
    pair.server.answer_with_error(&expect(&pair.server, "resources/read"), -32002);
    assert_eq!(pair.client.recv()["error"]["code"], -32602);

    pair.client.send(modern(request(1, "tools/call", json!({"name": "read", "task": {}}))));
    assert_eq!(pair.server.recv()["params"], json!({"name": "read"}));
}

#[test]
fn progress_and_the_logs_that_were_asked_for_reach_the_call_and_its_cancellation_the_server() {
    let Pair { client, server, .. } = &Pair::discovered("");
    let mut watched = modern(call("mine", "read", json!({})));
    watched["params"]["_meta"]["progressToken"] = json!("p");
    watched["params"]["_meta"]["io.modelcontextprotocol/logLevel"] = json!("warning");
    client.send(watched);
    server.answer(&expect(server, "logging/setLevel"), json!({}));
    let received = expect(server, "tools/call");
    assert_eq!(received["params"]["_meta"], json!({"progressToken": "p"}));
    for level in ["info", "error"] {
        server.send(notification("notifications/message", json!({"level": level, "data": "x"})));
    }
    assert_eq!(expect(client, "notifications/message")["params"]["level"], "error");
    server.send(notification("notifications/progress", json!({"progressToken": "p", "progress": 1})));
    assert_eq!(expect(client, "notifications/progress")["params"]["progressToken"], "p");
    client.send(cancel("mine"));
    assert_eq!(expect(server, "notifications/cancelled")["params"]["requestId"], received["id"]);
}

#[test]
fn a_ping_is_answered_and_nothing_unasked_reaches_the_client() {
    let pair = Pair::discovered("");
    pair.server.send(notification("notifications/message", json!({"level": "error", "data": "x"})));
    pair.server.send(notification("notifications/tools/list_changed", json!({})));
    pair.server.send(request("p", "ping", json!({})));
    assert_eq!(pair.server.recv(), json!({"jsonrpc": "2.0", "id": "p", "result": {}}));
    pair.server.send(request("s", "sampling/createMessage", json!({})));
    assert_eq!(pair.server.recv()["error"]["code"], -32600);
    pair.assert_quiet();
}

#[test]
fn a_subscription_gets_what_it_asked_for_and_the_server_offers() {
    let Pair { client, server, .. } = &Pair::discovered("");
    let uris = ["note://a", "note://refused"];
    let filter =
        json!({"resourcesListChanged": true, "promptsListChanged": true, "resourceSubscriptions": uris});
    client.send(capable(request("news", "subscriptions/listen", json!({"notifications": filter}))));
    server.answer(&expect(server, "resources/subscribe"), json!({}));
    server.answer_with_error(&expect(server, "resources/subscribe"), -32602);
    assert_eq!(
        expect(client, "notifications/subscriptions/acknowledged")["params"]["notifications"],
        json!({"resourcesListChanged": true, "resourceSubscriptions": ["note://a"]})
    );

    server.send(notification("notifications/tools/list_changed", json!({})));
    for uri in ["note://ab", "note://a/part"] {
        server.send(notification("notifications/resources/updated", json!({"uri": uri})));
    }
    server.send(notification("notifications/resources/list_changed", json!({})));
    let updated = expect(client, "notifications/resources/updated");
    assert_eq!(updated["params"], json!({"uri": "note://a/part", "_meta": {SUBSCRIPTION: "news"}}));
    expect(client, "notifications/resources/list_changed");

    client.send(cancel("news"));
    assert_eq!(expect(server, "resources/unsubscribe")["params"]["uri"], "note://a");
}

#[test]
fn an_open_call_gets_an_error_when_the_server_dies() {
    let Pair { client, server, .. } = &Pair::discovered("");
    client.send(modern(read()));
    expect(server, "tools/call");
    server.close();
    assert!(client.recv()["error"]["message"].as_str().unwrap().contains("may have run"));
}
