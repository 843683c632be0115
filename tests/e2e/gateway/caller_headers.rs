//! What a server's headers tell it about its callers.

use serde_json::json;

use super::error_message;
use super::server_access::{Company, lists_wiki, read_wiki};
use crate::harness::{Site, assert_mentions, call, denial, eventually, initialize, outcome, policy, text};
use crate::to_legacy::legacy_mock;
use crate::to_modern::modern_only;

#[test]
fn every_request_names_its_caller_whatever_the_client_sends() {
    let company = Company::new("headers: {X-User: '${caller.id}'}, forward_headers: [X-User]", &[]);
    for (id, expected) in
        [("ann", "ann"), ("ann\r\nX-Admin: yes", "ann%0D%0AX-Admin: yes"), ("ann ", "ann%20")]
    {
        let before = company.wiki.requests().len();
        let client = company.client(json!({"sub": id})).with("X-User", "root");
        let session = client.session();
        assert!(lists_wiki(&session.list("tools")));
        assert_eq!(
            [session.ask(&read_wiki()), client.ask_modern(&read_wiki())].each_ref().map(outcome),
            ["allowed"; 2]
        );
        session.delete();
        eventually("the session to end", || {
            company.sent("DELETE", "X-User").iter().any(|sent| sent == expected)
        });
        for request in &company.wiki.requests()[before..] {
            let headers = ["X-User", "X-Admin"].map(|name| request.head.get(name));
            assert_eq!(headers, [Some(expected), None], "{}", request.method);
        }
    }
}

#[test]
fn a_header_follows_the_claims_of_each_token_in_one_session() {
    let company = Company::new("headers: {X-Org: '${caller.claims.org}'}", &[]);
    let [red, blue] = ["red", "blue"].map(|org| company.issuer.token(json!({"org": org})));
    let session = company.gateway.client.bearing(&red).session();
    for token in [&red, &blue] {
        company.gateway.client.bearing(token).ask_modern(&read_wiki());
        session.bearing(token).ask(&read_wiki());
    }
    session.bearing(&blue).delete();
    assert_eq!(company.sent("tools/call", "X-Org"), ["red", "red", "blue", "blue"]);
    assert_eq!(company.sent("initialize", "X-Org"), ["red"]);
    assert_eq!(company.wiki.first("DELETE").head.get("X-Org"), Some("blue"));
}

#[test]
fn a_server_of_the_other_era_is_told_the_same() {
    for wiki in [legacy_mock(400), modern_only()] {
        let company = Company::with(wiki, "headers: {X-User: '${caller.claims.org}/${caller.id}'}", &[]);
        let mut expected = Vec::new();
        for id in ["ann", "bob"] {
            let session = company.client(json!({"sub": id, "org": "red"})).session();
            for org in ["red", "blue"] {
                let token = company.issuer.token(json!({"sub": id, "org": org}));
                let replies = [
                    session.bearing(&token).ask(&read_wiki()),
                    company.gateway.client.bearing(&token).ask_modern(&read_wiki()),
                ];
                assert_eq!(replies.each_ref().map(outcome), ["allowed"; 2], "{replies:?}");
                expected.extend([format!("{org}/{id}"), format!("{org}/{id}")]);
            }
        }
        assert_eq!(company.sent("tools/call", "X-User"), expected);
        for request in company.wiki.requests() {
            assert!(expected.iter().any(|user| request.head.get("X-User") == Some(user)), "{request:?}");
        }
    }
}

#[test]
fn a_missing_claim_denies_the_call_and_sends_nothing() {
    let company = Company::new("headers: {X-Org: '${caller.claims.org}'}", &[]);
    let client = company.client(json!({}));
    let session = client.session();
    assert!(!lists_wiki(&session.list("tools")));
    for reply in [session.ask(&read_wiki()), client.at("/mcp/wiki").ask_modern(&call(1, "read", json!({})))] {
        assert_eq!(outcome(&reply), "denied");
        assert_mentions(text(&reply), &["`X-Org`", "no claim `org`"]);
    }
    assert_mentions(error_message(&client.at("/mcp/wiki").ask(&initialize())), &["no claim `org`"]);
    assert!(company.wiki.requests().is_empty());
}

#[test]
fn an_approval_is_bound_to_the_claims_that_the_server_is_sent() {
    let company = Company::new("default: require_approval, headers: {X-Org: '${caller.claims.org}'}", &[]);
    let site = &company.gateway.site;
    site.write("policy.yaml", policy(&format!("{}\napprovals: {{hold: 0}}", company.body)));
    company.gateway.proxy.wait_for_log("policy reloaded");
    let [red, blue] = ["red", "blue"].map(|org| company.client(json!({"org": org})));
    let held = red.ask_modern(&read_wiki());
    site.run(&["approvals", "approve", denial(&held)["approval_id"].as_str().unwrap()]).exited(0);
    assert_eq!(outcome(&blue.ask_modern(&read_wiki())), "approval_pending");
    assert_eq!(outcome(&red.ask_modern(&read_wiki())), "allowed");
}

#[test]
fn pin_lists_a_server_as_the_caller_that_it_is_given() {
    let company = Company::new("headers: {X-Org: '${caller.claims.org}'}", &[]);
    let site = Site::new(&company.body);
    let refusal = site.run(&["pin", "-c", "policy.yaml"]);
    assert_ne!(refusal.code, Some(0));
    assert_mentions(&refusal.stderr, &["no claim `org`", "--caller"]);
    let pinned = site.run(&["pin", "-c", "policy.yaml", "--caller", r#"{"claims": {"org": "red"}}"#]);
    assert_mentions(&pinned.exited(0), &["wiki__read"]);
    assert_eq!(company.sent("tools/list", "X-Org"), ["red"]);
}
