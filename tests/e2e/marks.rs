//! `callgate marks`, with which a person ends what flow-guard remembers.

use serde_json::{Value, json};

use crate::harness::{Site, assert_mentions, text};

fn guarded(state: &str) -> Site {
    Site::new(&format!(
        "plugins: [{{builtin: flow-guard, state: {state}, settings: {{sources: [read], sinks: [run], otherwise: deny}}}}]"
    ))
}

fn marks(site: &Site) -> Vec<Value> {
    serde_json::from_str(&site.run(&["marks", "list", "--json"]).exited(0)).unwrap()
}

#[test]
fn the_command_in_the_reason_clears_the_mark_in_a_running_proxy() {
    for per in ["caller", "session", "global"] {
        let site = guarded(&format!("{{per: {per}}}"));
        let session = site.serve();
        assert_eq!(session.outcomes(&["read"]), ["allowed"]);
        assert_mentions(text(&session.call("run", json!({}))), &["callgate marks clear"]);
        let listed = marks(&site);
        assert_eq!((listed.len(), &listed[0]["source"]), (1, &json!("read")), "{per}");
        assert!(listed[0]["expires_ms"].is_u64(), "{listed:?}");

        assert_mentions(&site.run(&["marks", "clear"]).exited(0), &["cleared", "anonymous"]);
        assert_eq!(session.outcomes(&["run", "read", "run"]), ["allowed", "allowed", "denied"], "{per}");
    }
}

#[test]
fn several_marks_are_cleared_only_by_name_or_with_all() {
    let site = guarded("{per: session}");
    let sessions = [site.serve(), site.serve()];
    for clear in [["marks", "clear", "anonymous"], ["marks", "clear", "--all"]] {
        for session in &sessions {
            assert_eq!(session.outcomes(&["read"]), ["allowed"]);
        }
        assert_mentions(&site.run(&["marks", "clear"]).exited(1), &["2 marks", "--all"]);
        assert_mentions(&site.run(&["marks", "clear", "ann"]).exited(1), &["not marked"]);
        assert_eq!(marks(&site).len(), 2);
        site.run(&clear).exited(0);
        assert_mentions(&site.run(&["marks", "list"]).exited(0), &["No caller is marked"]);
    }
}

#[test]
fn the_log_says_who_cleared_a_mark() {
    let site = guarded("{per: caller}");
    let session = site.serve();
    assert_eq!(session.outcomes(&["read"]), ["allowed"]);
    site.run(&["marks", "clear"]).exited(0);
    assert_mentions(&site.run(&["log"]).exited(0), &["mark cleared", "anonymous had read read", "by admin"]);
}
