//! The handshake, and requests that need one round.

use serde_json::{Value, json};

use super::{CAPABILITIES, Translated, VERSION, done, modern_only};
use crate::harness::{
    Mock, Site, assert_mentions, call, cancel, names, notification, outcome, read, request,
};

const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";

#[test]
fn the_handshake_comes_from_discovery_and_neither_side_is_offered_tasks() {
    let extensions = json!({"io.modelcontextprotocol/tasks": {}, "io.modelcontextprotocol/ui": {}});
    let of_client = json!({"roots": {}, "tasks": {"list": {}}, "extensions": extensions});
    let translated =
        Translated::start(&Site::new(""), of_client, json!({"tools": {}, "extensions": extensions}));
    let kept = json!({"io.modelcontextprotocol/ui": {}});
    let expected = json!({
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {"listChanged": true}, "extensions": kept},
        "serverInfo": {"name": "new", "version": "2"},
        "instructions": "Be brief.",
    });
    assert_eq!(translated.hello["result"], expected);

    let params = json!({"name": "read", "task": {"ttl": 1}, "requestState": "forged", "inputResponses": {}});
    let (sent, _) = translated.session.exchange(request(1, "tools/call", params), json!({"content": []}));
    let meta = json!({
        VERSION: "2026-07-28",
        CAPABILITIES: {"roots": {}, "extensions": kept},
        "io.modelcontextprotocol/clientInfo": {"name": "e2e", "version": "1"},
        LOG_LEVEL: "info",
    });
    assert_eq!(sent["params"], json!({"name": "read", "_meta": meta}));
    let (client, _) = translated.peers();
    client.send(request(2, "tasks/list", json!({})));
    assert_eq!(client.recv()["error"]["code"], -32601);
    translated.assert_quiet();
}

#[test]
fn what_the_modern_era_dropped_never_reaches_the_server() {
    let translated = Translated::new();
    let (client, server) = translated.peers();
    client.send(notification("notifications/roots/list_changed", json!({})));
    for (method, params) in [("ping", json!({})), ("logging/setLevel", json!({"level": "error"}))] {
        client.send(request(1, method, params));
        assert_eq!(client.recv()["result"], json!({}), "{method}");
    }
    client.send(request(2, "logging/setLevel", json!({"level": "loud"})));
    assert_eq!(client.recv()["error"]["code"], -32602);
    client.send(read());
    assert_eq!(server.recv()["params"]["_meta"][LOG_LEVEL], "error");
}

#[test]
fn progress_and_logs_reach_the_client_and_its_cancellation_the_server() {
    let translated = Translated::new();
    let (client, server) = translated.peers();
    client.send(request("slow", "tools/call", json!({"name": "read", "_meta": {"progressToken": "p"}})));
    let sent = server.recv();
    let token = &sent["params"]["_meta"]["progressToken"];
    server.send(notification("notifications/progress", json!({"progressToken": token, "progress": 1})));
    assert_eq!(client.recv()["params"], json!({"progressToken": "p", "progress": 1}));
    let log = notification("notifications/message", json!({"level": "info", "data": "busy"}));
    server.send(log.clone());
    assert_eq!(client.recv(), log);
    client.send(cancel("slow"));
    assert_eq!(server.recv(), cancel(sent["id"].clone()));
    server.send(done(&sent));
    translated.assert_quiet();
}

#[test]
fn answers_take_the_form_that_a_legacy_client_can_read() {
    let translated = Translated::new();
    let (client, server) = translated.peers();
    let result =
        json!({"resultType": "complete", "content": [], "structuredContent": [1, 2], "_meta": {"a/b": 1}});
    let (_, reply) = translated.session.exchange(read(), result);
    assert_eq!(
        reply["result"],
        json!({"content": [], "structuredContent": {"result": [1, 2]}, "_meta": {"a/b": 1}})
    );

    client.send(request(2, "resources/read", json!({"uri": "note://none"})));
    server.answer_with_error(&server.recv(), -32602);
    assert_eq!(client.recv()["error"]["code"], -32002);

    let (_, reply) = translated.session.exchange(read(), json!({"resultType": "task", "taskId": "t"}));
    assert_mentions(&reply["error"].to_string(), &["resultType", "task"]);
}

#[test]
fn a_merged_fleet_lists_and_calls_a_modern_server_with_its_headers() {
    let (new, old) = (modern_only(), Mock::server());
    let servers = json!({"new": {"url": new.url("/mcp")}, "old": {"url": old.url("/mcp")}});
    let gateway = Site::new(&format!("servers: {servers}\nhide: [\"*__delete\", old__locate]")).listen(&[]);
    let client = gateway.client.session();
    assert_eq!(names(&client.list("tools")), ["new__read", "new__locate", "old__read"]);
    assert_eq!(outcome(&client.ask(&call(1, "new__delete", json!({})))), "hidden");
    assert_eq!(outcome(&client.ask(&call(2, "new__locate", json!({"region": "eu"})))), "allowed");
    let calls = new.got("tools/call");
    assert_eq!(calls.len(), 1);
    let headers = ["MCP-Protocol-Version", "Mcp-Name", "Mcp-Param-Region", "Mcp-Session-Id"];
    assert_eq!(
        headers.map(|name| calls[0].head.get(name)),
        [Some("2026-07-28"), Some("locate"), Some("eu"), None]
    );
}

#[test]
fn a_pinned_tool_whose_output_is_no_object_is_listed_without_its_schema() {
    let server = Mock::new(|http| match http.request.method.as_str() {
        "initialize" => http.respond(400, "", ""),
        "GET" => http.respond(405, "", ""),
        "tools/list" => {
            let tool = |name, kind| json!({"name": name, "inputSchema": {}, "outputSchema": {"type": kind}});
            http.answer(json!({"tools": [tool("rows", "array"), tool("row", "object")]}));
        }
        _ => http.serve(),
    });
    let servers = json!({"new": {"url": server.url("/mcp")}});
    let site = Site::new(&format!("servers: {servers}"));
    site.run(&["pin", "-c", "policy.yaml"]).exited(0);
    let gateway = site.listen(&[]);
    for (path, tool) in [("/mcp", "new__rows"), ("/mcp/new", "rows")] {
        let client = gateway.client.at(path).session();
        let list = client.list("tools");
        let schemas = [0, 1].map(|index| list["result"]["tools"][index]["outputSchema"].clone());
        assert_eq!((names(&list).len(), schemas), (2, [Value::Null, json!({"type": "object"})]));
        assert_eq!(outcome(&client.ask(&call(1, tool, json!({})))), "allowed");
    }
}
