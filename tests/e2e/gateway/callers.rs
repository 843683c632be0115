//! Callers with named tokens.

use serde_json::json;

use super::gateway;
use crate::harness::{Mock, Site, call, eventually, initialize, names, outcome, policy, read, request};

const ANN: &str = "token-of-ann-0123456789";
const BOB: &str = "token-of-bob-0123456789";

fn callers(rest: &str) -> String {
    format!("callers:\n  ann: {{token: {ANN}, groups: [finance]}}\n  bob: {{token: {BOB}}}\n{rest}")
}

#[test]
fn a_missing_or_wrong_token_gets_a_challenge() {
    let (gateway, server) = gateway(&callers(""), &[]);
    let client = &gateway.client;
    for stranger in [client.clone(), client.bearing(&ANN[1..]), client.with("Authorization", ANN)] {
        for mut response in [stranger.post(&initialize()), stranger.at("/sse").get()] {
            response.refused(401);
            assert!(response.head.get("WWW-Authenticate").unwrap().starts_with("Bearer"));
        }
    }
    assert!(server.requests().is_empty());
    assert_eq!(client.at("/healthz").get().status, 200);
}

#[test]
fn a_session_belongs_to_the_caller_who_opened_it() {
    let (gateway, _server) = gateway(&callers(""), &[]);
    let ann = gateway.client.bearing(ANN).session();
    let bob = ann.bearing(BOB);
    for mut response in [bob.post(&read()), bob.get(), bob.delete()] {
        response.refused(404);
    }
    assert_eq!(outcome(&ann.ask(&read())), "allowed");
}

#[test]
fn rules_select_callers_and_groups() {
    let rules = "tools:
  delete: {action: deny, except: ['group:finance']}
  read: {rules: [{name: only bob, conditions: [{path: caller.id, op: eq, value: bob}]}]}";
    let (gateway, _server) = gateway(&callers(rules), &[]);
    for (token, expected) in [(ANN, ["allowed", "denied"]), (BOB, ["denied", "allowed"])] {
        let client = gateway.client.bearing(token).session();
        let replies = ["delete", "read"].map(|tool| client.ask(&call(1, tool, json!({}))));
        assert_eq!(replies.each_ref().map(outcome), expected);
    }
}

#[test]
fn a_limit_per_caller_spans_sessions_and_eras() {
    let (gateway, _server) =
        gateway(&callers("tools: {read: {rate_limit: {max: 1, window: 1h, per: caller}}}"), &[]);
    for client in [gateway.client.bearing(ANN), gateway.client.bearing(BOB)] {
        assert_eq!(outcome(&client.session().ask(&read())), "allowed");
        assert_eq!(outcome(&client.session().ask(&read())), "rate_limited");
        assert_eq!(outcome(&client.ask_modern(&read())), "rate_limited");
    }
}

#[test]
fn a_list_that_is_filtered_by_caller_is_private() {
    let (gateway, _server) = gateway(&callers("hide: [{tool: delete, for: [bob]}]"), &[]);
    for (token, shown) in [(ANN, true), (BOB, false)] {
        let list = gateway.client.bearing(token).ask_modern(&request(1, "tools/list", json!({})));
        assert_eq!(names(&list).contains(&"delete"), shown);
        assert_eq!(list["result"]["cacheScope"], "private");
    }
}

#[test]
fn only_named_headers_are_forwarded_and_never_the_callers_token() {
    let server = Mock::server();
    let servers = format!("servers: {{a: {{url: '{}', forward_headers: [X-Team]}}}}", server.url("/mcp"));
    let gateway = Site::new(&callers(&servers)).listen(&[]);
    let client = gateway.client.at("/mcp/a").bearing(ANN).with("X-Team", "red").with("Cookie", "a=b");
    assert_eq!(outcome(&client.session().ask(&read())), "allowed");
    let head = server.first("tools/call").head;
    assert_eq!([head.get("X-Team"), head.get("Cookie")], [Some("red"), None]);
    assert!(!format!("{:?}", server.requests()).contains(ANN));
}

#[test]
fn editing_callers_takes_effect_in_open_sessions() {
    let (gateway, _server) = gateway(&callers(""), &[]);
    let [ann, bob] = [ANN, BOB].map(|token| gateway.client.bearing(token).session());
    let rotated = "new-token-for-bob-0123456789";
    gateway.site.write("policy.yaml", policy(&callers("").replace(BOB, rotated)));
    eventually("the old token to be refused", || bob.post(&read()).status == 401);
    for client in [ann, gateway.client.bearing(rotated).session()] {
        assert_eq!(outcome(&client.ask(&read())), "allowed");
    }
}

#[test]
fn secrets_appear_in_no_log_and_no_error() {
    let server = Mock::new(|http| http.respond(401, "", ""));
    let url = server.url("/mcp?key=hush-query");
    let servers =
        format!("servers: {{vault: {{url: '{url}', headers: {{Authorization: Bearer hush-header}}}}}}");
    let gateway = Site::new(&callers(&servers)).listen(&["--log-level", "debug"]);
    let client = gateway.client.at("/mcp/vault");
    let refusal = client.bearing("hush-wrong").post(&initialize()).refused(401);
    let failure = client.bearing(ANN).ask(&initialize());
    assert!(super::error_message(&failure).contains("vault"), "{failure}");
    assert_eq!(server.first("initialize").head.get("Authorization"), Some("Bearer hush-header"));
    let seen = format!("{refusal}{failure}{}", gateway.proxy.stderr());
    assert!(!seen.contains("hush") && !seen.contains("token-of"), "{seen}");
}
