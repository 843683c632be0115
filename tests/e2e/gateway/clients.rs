//! What an HTTP client sees: sessions, statuses and streams.

use serde_json::json;

use super::{gateway, progress, watched};
use crate::harness::{
    Identity, Mock, Site, call, initialize, modern, notification, outcome, read, request, serve_until, text,
};

#[test]
fn a_session_is_needed_known_and_ended_by_delete() {
    let (gateway, server) = gateway("", &[]);
    let client = gateway.client.session();
    assert_eq!(outcome(&client.ask(&read())), "allowed");
    gateway.client.post(&read()).refused(400);
    client.with("Mcp-Session-Id", "upstream-0").post(&read()).refused(404);

    assert_eq!(client.delete().status, 200);
    client.post(&read()).refused(404);
    assert_eq!(server.first("DELETE").head.get("Mcp-Session-Id"), Some("upstream-0"));
    assert_eq!(server.got("tools/call").len(), 1);
}

#[test]
fn each_session_has_its_own_limit_and_its_own_session_with_the_server() {
    let (gateway, server) = gateway("tools: {read: {rate_limit: {max: 1, window: 1h}}}", &[]);
    for client in [gateway.client.session(), gateway.client.session()] {
        assert_eq!(outcome(&client.ask(&read())), "allowed");
        assert_eq!(outcome(&client.ask(&read())), "rate_limited");
    }
    let calls = server.got("tools/call");
    assert_ne!(calls[0].head.get("Mcp-Session-Id"), calls[1].head.get("Mcp-Session-Id"));
}

#[test]
fn the_modern_era_has_no_session_no_get_and_no_delete() {
    let (gateway, _server) = gateway("", &[]);
    let client = gateway.client.announcing(&read());
    let mut response = client.post(&modern(read()));
    assert_eq!(response.head.get("Mcp-Session-Id"), None);
    assert_eq!(response.reply()["result"]["resultType"], "complete");
    assert_eq!([client.get().status, client.delete().status], [405, 405]);
}

#[test]
fn a_modern_error_has_the_status_of_its_code() {
    let server = Mock::on("prompts/list", |http| {
        let error = json!({"code": http.request.message["params"]["code"], "message": "no"});
        let reply = json!({"jsonrpc": "2.0", "id": http.request.message["id"], "error": error});
        let status = if error["code"] == -32601 { 404 } else { 400 };
        http.respond(status, "Content-Type: application/json\r\n", &reply.to_string());
    });
    let gateway = Site::new("").listen_for(&server, &[]);
    for (code, status) in [(-32601, 404), (-32021, 400), (-32022, 400)] {
        let list = modern(request(1, "prompts/list", json!({"code": code})));
        assert_eq!(gateway.client.announcing(&list).post(&list).refused(status)["code"], code);
    }
}

#[test]
fn a_policy_decision_is_http_200_in_both_eras() {
    let (gateway, server) = gateway("default: deny", &[]);
    let legacy = gateway.client.session().post(&read());
    for mut response in [legacy, gateway.client.announcing(&read()).post(&modern(read()))] {
        assert_eq!(response.status, 200);
        assert_eq!(outcome(&response.reply()), "unlisted");
    }
    assert!(server.got("tools/call").is_empty());
}

#[test]
fn a_bad_body_or_content_type_is_refused() {
    let (gateway, server) = gateway("", &[]);
    let client = gateway.client.session();
    client.with("Content-Type", "text/plain").post(&read()).refused(415);
    let twins = r#"{"jsonrpc":"2.0","id":1,"method":"ping","method":"tools/call"}"#;
    for body in ["", "{oops", twins, &format!("{}\n{}", read(), read())] {
        client.send("POST", body).response().refused(400);
    }
    assert!(server.got("tools/call").is_empty());
}

#[test]
fn a_call_between_line_feeds_stays_inside_its_message() {
    let (gateway, server) = gateway("", &[]);
    let inner = format!("\n{}\n", read());
    let body = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"ping","params":{{"x":{inner}}}}}"#);
    assert_eq!(gateway.client.session().send("POST", &body).response().reply()["id"], 1);
    assert!(!server.first("ping").body.contains('\n'));
}

#[test]
fn a_result_of_many_megabytes_arrives_whole() {
    let (gateway, _server) = gateway("", &[]);
    let arguments = json!({"text": "é".repeat(2_000_000)});
    let reply = gateway.client.session().ask(&call(1, "read", arguments.clone()));
    assert!(text(&reply).bytes().eq(arguments.to_string().bytes()));
}

#[test]
fn a_broken_stream_is_no_cancellation_and_can_be_resumed() {
    let (gateway, puppet) = Site::new("").listen_for_children(&[]);
    let (client, child) = gateway.session_with(&puppet);
    let pending = client.start(&watched());
    let open = child.recv();
    child.send(progress(&open));
    let mut stream = pending.response();
    assert_eq!(stream.message()["params"]["progressToken"], "mine");
    let last_id = stream.last_id.clone().expect("the event has no id");
    drop(stream);

    assert_eq!(client.post(&notification("notifications/roots/list_changed", json!({}))).status, 202);
    assert_eq!(child.recv()["method"], "notifications/roots/list_changed");
    child.answer(&open, json!({"content": []}));
    let resumed = client.with("Last-Event-ID", &last_id).get().message();
    assert_eq!(resumed, json!({"jsonrpc": "2.0", "id": 1, "result": {"content": []}}));
}

#[test]
fn the_get_stream_carries_notifications_and_no_replies() {
    let (gateway, puppet) = Site::new("").listen_for_children(&[]);
    let (client, child) = gateway.session_with(&puppet);
    let mut news = client.get();
    let pending = client.start(&read());
    child.answer(&child.recv(), json!({"content": []}));
    assert_eq!(pending.response().message()["id"], 1);
    child.send(notification("notifications/prompts/list_changed", json!({})));
    assert_eq!(news.message()["method"], "notifications/prompts/list_changed");
}

#[test]
fn a_2024_client_is_served_over_http_and_sse() {
    let (gateway, _server) = gateway("hide: [delete]", &[]);
    let mut stream = gateway.client.at("/sse").get();
    let (name, path) = stream.event().unwrap();
    assert_eq!(name, "endpoint");
    let exchanges =
        [(initialize(), "allowed"), (read(), "allowed"), (call(2, "delete", json!({})), "hidden")];
    for (request, expected) in exchanges {
        assert_eq!(gateway.client.at(&path).post(&request).status, 202);
        let reply = stream.reply();
        assert_eq!((&reply["id"], outcome(&reply)), (&request["id"], expected));
    }
}

#[test]
fn a_modern_subscription_stays_open_under_the_clients_id() {
    const KEY: &str = "io.modelcontextprotocol/subscriptionId";
    let (gateway, puppet) = Site::new("").listen_for_children(&[]);
    let listen =
        modern(request("news", "subscriptions/listen", json!({"notifications": {"toolsListChanged": true}})));
    let pending = gateway.client.announcing(&listen).start(&listen);
    let child = puppet.peer();
    let params = json!({"_meta": {KEY: serve_until(&child, "subscriptions/listen")["id"]}});
    child.send(notification("notifications/subscriptions/acknowledged", params.clone()));
    let mut stream = pending.response();
    assert_eq!(stream.message()["params"]["_meta"][KEY], "news");
    child.send(notification("notifications/tools/list_changed", params));
    assert_eq!(stream.message()["params"]["_meta"][KEY], "news");
}

#[test]
fn the_listener_takes_a_certificate_and_key() {
    let (identity, server) = (Identity::new(), Mock::server());
    let site = Site::new("").with("cert.pem", identity.certificate()).with("key.pem", identity.key());
    let gateway = site.listen_for(&server, &["--tls-cert", "cert.pem", "--tls-key", "key.pem"]);
    assert!(gateway.origin.starts_with("https://"));
    assert_eq!(outcome(&gateway.client.trusting(&identity).session().ask(&read())), "allowed");
}
