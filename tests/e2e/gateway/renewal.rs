//! Renewing a session that a server has forgotten, and the headers of what Callgate sends on its own.

use serde_json::json;

use super::error_message;
use crate::harness::{Gateway, Mock, Site, assert_mentions, call, eventually, outcome, read};

const TOKEN: &str = "X-Token";

/// A gateway that forwards the token to one server, whose alias is `sessions`.
fn forwarding(server: &Mock) -> Gateway {
    let url = server.url("/mcp");
    Site::new(&format!("servers: {{sessions: {{url: '{url}', forward_headers: [{TOKEN}]}}}}")).listen(&[])
}

/// Whether a server that restarts after its first handshake refuses a request.
pub(super) fn is_forgotten(method: &str, session: Option<&str>) -> bool {
    session == Some("upstream-0") && !["notifications/initialized", "GET"].contains(&method)
}

/// A server that forgets its first session.
pub(super) fn forgetful() -> Mock {
    Mock::new(|http| {
        if is_forgotten(&http.request.method, http.request.head.get("Mcp-Session-Id")) {
            return http.respond(404, "", "");
        }
        http.serve();
    })
}

/// The token of each request with this method.
fn tokens(server: &Mock, method: &str) -> Vec<String> {
    server.got(method).iter().map(|request| request.head.get(TOKEN).unwrap_or("none").to_owned()).collect()
}

#[test]
fn a_bare_400_is_not_resent_though_the_servers_alias_mentions_a_session() {
    let server = Mock::on("tools/call", |http| http.respond(400, "", ""));
    let gateway = forwarding(&server);
    let reply = gateway.client.at("/mcp/sessions").session().ask(&read());
    assert_mentions(error_message(&reply), &["sessions answered HTTP 400"]);
    assert_eq!([server.got("tools/call").len(), server.got("initialize").len()], [1, 1]);
}

#[test]
fn a_400_in_which_the_server_itself_blames_the_session_renews_it() {
    let server = Mock::new(|http| {
        if !is_forgotten(&http.request.method, http.request.head.get("Mcp-Session-Id")) {
            return http.serve();
        }
        let error = json!({"code": -32000, "message": "No valid session ID"});
        let reply = json!({"jsonrpc": "2.0", "id": null, "error": error});
        http.respond(400, "Content-Type: application/json\r\n", &reply.to_string());
    });
    let gateway = forwarding(&server);
    assert_eq!(outcome(&gateway.client.at("/mcp/sessions").session().ask(&read())), "allowed");
    assert_eq!(server.got("tools/call")[1].head.get("Mcp-Session-Id"), Some("upstream-1"));
}

#[test]
fn a_session_is_renewed_with_the_current_requests_token() {
    let server = forgetful();
    let gateway = forwarding(&server);
    let client = gateway.client.at("/mcp/sessions").with(TOKEN, "old").session();
    server.first("notifications/initialized");
    assert_eq!(outcome(&client.with(TOKEN, "new").ask(&read())), "allowed");
    assert_eq!(tokens(&server, "initialize"), ["old", "new"]);
    assert_eq!(tokens(&server, "notifications/initialized"), ["old", "new"]);
    assert_eq!(tokens(&server, "tools/call"), ["new", "new"]);
}

#[test]
fn the_get_stream_and_the_delete_use_the_newest_token() {
    let server = Mock::on("GET", |http| {
        if http.request.head.get(TOKEN) == Some("old") {
            return http.respond(401, "", "");
        }
        http.stream();
        http.linger();
    });
    let gateway = forwarding(&server);
    let client = gateway.client.at("/mcp/sessions").with(TOKEN, "old").session();
    server.first("GET");

    let client = client.with(TOKEN, "new");
    assert_eq!(outcome(&client.ask(&read())), "allowed");
    eventually("the stream to reconnect", || tokens(&server, "GET") == ["old", "new"]);
    client.delete();
    assert_eq!(server.first("DELETE").head.get(TOKEN), Some("new"));
}

#[test]
fn a_server_that_refused_an_expired_token_joins_with_the_next_one() {
    let server = Mock::new(|http| {
        if http.request.head.get(TOKEN) != Some("new") {
            return http.respond(401, "", "");
        }
        http.serve();
    });
    let gateway = forwarding(&server);
    // At the merged endpoint, Callgate makes the handshake with the server and repeats it with each new token.
    let client = gateway.client.with(TOKEN, "old").session().with(TOKEN, "new");
    assert_eq!(server.first("initialize").head.get(TOKEN), Some("old"));
    eventually("the server to join", || {
        outcome(&client.ask(&call(1, "sessions__read", json!({})))) == "allowed"
    });
    assert_eq!(tokens(&server, "initialize").last().unwrap(), "new");
}
