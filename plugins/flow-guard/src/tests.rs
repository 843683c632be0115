use callgate_sdk::Decision::{Allow, Deny, RequireApproval};
use callgate_sdk::{Call, Decision, Value, Verdict, json};

use crate::{Settings, evaluate};

fn usual() -> Value {
    json!({"sources": ["files__read_*", "query", "browse"], "sinks": ["mail__*", "*_post?", "browse"]})
}

/// The verdict on the last of a caller's calls, with state carried as Callgate carries it.
fn last(settings: Value, tools: &[&str]) -> Verdict {
    let settings: Settings = serde_json::from_value(settings).unwrap();
    let (mut state, mut verdict) = (Value::Null, Verdict::allow());
    for tool in tools {
        let mut call = Call::new(*tool, json!({})).with_state(&state);
        call.server_tool = tool.rsplit("__").next().unwrap().into();
        verdict = evaluate(&call, &settings);
        state = json!(verdict).get("state").cloned().unwrap_or(state);
    }
    verdict
}

fn decision(tools: &[&str]) -> Decision {
    last(usual(), tools).decision()
}

#[test]
fn ordinary_work_passes() {
    assert_eq!(decision(&["files__list", "mail__send"]), Allow);
    assert_eq!(decision(&["mail__send", "files__read_file"]), Allow);
    for tool in ["query", "files__write_file", "email__send", "blog_post", "blog_posts2"] {
        assert_eq!(decision(&["query", tool]), Allow, "{tool}");
    }
}

#[test]
fn a_sink_on_another_server_needs_approval_after_a_source() {
    let verdict = last(usual(), &["files__read_file", "mail__send"]);
    assert_eq!(verdict.decision(), RequireApproval);
    assert!(verdict.reason().unwrap().contains("`files__read_file`"));
    assert_eq!(decision(&["db__query", "a_post_b_posts"]), RequireApproval);
}

#[test]
fn neither_other_calls_nor_a_retry_clear_the_mark() {
    assert_eq!(decision(&["query", "files__list", "query", "mail__send", "mail__send"]), RequireApproval);
}

#[test]
fn another_spelling_is_the_same_tool() {
    assert_eq!(decision(&["QUERY ", "Mail__Send"]), RequireApproval);
    assert_eq!(decision(&["query\0", "brow\u{17f}e"]), RequireApproval);
}

#[test]
fn a_tool_that_is_both_runs_freely_once() {
    assert_eq!(decision(&["browse"]), Allow);
    assert_eq!(decision(&["browse", "browse"]), RequireApproval);
}

#[test]
fn a_huge_name_still_leaves_a_small_mark() {
    let name = format!("files__read_{}", "x".repeat(70_000));
    assert!(json!(last(usual(), &[&name]))["state"].to_string().len() < 200);
    assert_eq!(decision(&[&name, "mail__send"]), RequireApproval);
}

#[test]
fn unreadable_state_counts_as_a_mark() {
    let call = Call::new("mail__send", json!({})).with_state(7);
    assert_eq!(evaluate(&call, &serde_json::from_value(usual()).unwrap()).decision(), RequireApproval);
}

#[test]
fn otherwise_can_deny() {
    let settings = json!({"sources": ["a"], "sinks": ["b"], "otherwise": "deny"});
    assert_eq!(last(settings, &["a", "b"]).decision(), Deny);
}

#[test]
fn settings_that_would_guard_nothing_are_refused() {
    for (settings, cause) in [
        (json!({"sources": ["a"]}), "missing field `sinks`"),
        (json!({"sources": [], "sinks": ["b"]}), "empty"),
        (json!({"sources": ["{a,b}"], "sinks": ["b"]}), "only * and ?"),
        (json!({"sources": ["a"], "sink": ["b"]}), "unknown field `sink`"),
    ] {
        let error = serde_json::from_value::<Settings>(settings).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
