//! `--monitor` enforces nothing, and records what it would have done.

use serde_json::{Value, json};

use crate::harness::{Echo, Session, Site, assert_mentions, guest, names, request};

const ONCE: &str = "tools: {read: {rules: [{name: once, rate_limit: {max: 1, window: 1d, per: global}}]}}";

fn monitoring(site: &Site) -> Session<Echo> {
    site.scripted_with(&["--monitor"]).echoing()
}

/// What each call would have met, once all have proved to be recorded as allowed.
fn would(site: &Site) -> Vec<Value> {
    let decisions = site.decisions();
    assert!(decisions.iter().all(|record| record["decision"] == "allow"), "{decisions:?}");
    decisions.iter().map(|record| record["context"]["would"].clone()).collect()
}

#[test]
fn every_call_runs_and_the_log_has_the_objections() {
    let site = Site::new(
        "default: deny
tools: {read: {}, write: {action: require_approval}, delete: {action: deny, reason: Too final}, send: {}}
plugins: [{name: censor, path: censor.wat, tools: [send]}]",
    )
    .with("censor.wat", guest::denying("Not today"));
    let session = monitoring(&site);
    assert_eq!(session.outcomes(&["read", "write", "delete", "send", "unlisted"]), ["allowed"; 5]);
    assert_eq!(session.server.calls().len(), 5);
    assert_eq!(json!(would(&site)), json!([null, "require_approval", "deny", "deny", "deny"]));
    let decisions = site.decisions();
    assert_mentions(&decisions[2]["monitored"].to_string(), &["Too final"]);
    assert_mentions(&decisions[3]["monitored"].to_string(), &["censor", "Not today"]);
}

#[test]
fn nothing_is_hidden_or_withheld() {
    let site =
        Site::new("hide: [delete]\nresources: deny").with("policy.lock", r#"{"version": 1, "tools": {}}"#);
    let session = monitoring(&site);
    assert_eq!(names(&session.ask(request(1, "tools/list", json!({})))), ["read", "write", "delete"]);
    assert_eq!(session.outcomes(&["read", "delete"]), ["allowed"; 2]);
    let reply = session.ask(request(2, "resources/read", json!({"uri": "note://today"})));
    assert_eq!(reply["result"]["served"], "resources/read");
    assert_eq!(would(&site), ["deny"; 2]);
}

#[test]
fn limits_are_counted_apart_from_the_live_ones() {
    let site = Site::new(ONCE);
    assert_eq!(monitoring(&site).outcomes(&["read"; 2]), ["allowed"; 2]);
    assert_eq!(json!(would(&site)), json!([null, "deny"]));
    assert_eq!(site.serve().outcomes(&["read"; 2]), ["allowed", "rate_limited"]);
}
