use callgate_sdk::Decision::{Allow, Deny, RequireApproval};
use callgate_sdk::{Call, Decision, Value, Verdict, json};

use crate::{Settings, describe, evaluate};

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

/// The decisions on calls that are made at these times, when a state is kept for 100 ms.
fn timeline(mut state: Value, calls: &[(u64, &str)]) -> Vec<Decision> {
    let settings: Settings = serde_json::from_value(usual()).unwrap();
    let judge = |&(time_ms, tool): &(u64, &str)| {
        let mut call = Call::new(tool, json!({})).with_state(&state);
        (call.time_ms, call.state_ttl_ms) = (time_ms, Some(100));
        let verdict = evaluate(&call, &settings);
        state = json!(verdict).get("state").unwrap_or(&state).clone();
        verdict.decision()
    };
    calls.iter().map(judge).collect()
}

#[test]
fn only_a_source_renews_the_mark() {
    let retries =
        [(0, "query"), (60, "mail__send"), (80, "files__list"), (99, "mail__send"), (100, "mail__send")];
    assert_eq!(timeline(Value::Null, &retries), [Allow, RequireApproval, Allow, RequireApproval, Allow]);
    let reads = [(0, "query"), (60, "query"), (159, "mail__send"), (160, "mail__send")];
    assert_eq!(timeline(Value::Null, &reads), [Allow, Allow, RequireApproval, Allow]);
}

#[test]
fn a_mark_with_no_end_gets_one() {
    let calls = [(500, "mail__send"), (599, "mail__send"), (600, "mail__send")];
    assert_eq!(timeline(json!({"source": "query"}), &calls), [RequireApproval, RequireApproval, Allow]);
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
    assert!(json!(last(usual(), &[&name]))["state"].to_string().len() < 300);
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
        (json!({"sinks": ["b"]}), "no source"),
        (json!({"sources": [" "], "sinks": ["b"]}), "empty"),
        (json!({"sources": ["a"], "resource_sources": [], "sinks": ["b"]}), "empty"),
        (json!({"sources": ["a,b"], "sinks": ["b"]}), "comma"),
        (json!({"sources": ["{a,b"], "sinks": ["b"]}), "not a valid glob"),
        (json!({"sources": ["a"], "sink": ["b"]}), "unknown field `sink`"),
    ] {
        let error = serde_json::from_value::<Settings>(settings).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn globs_have_the_syntax_of_the_policy() {
    for (glob, tool, expected) in [
        ("{read,list}_file{,s}", "list_file", RequireApproval),
        ("{read,list}_file{,s}", "write_file", Allow),
        ("db[0-9]", "DB7", RequireApproval),
        ("a/**/b", "a/b", Allow),
        ("a*b", "a/x/b", RequireApproval),
        ("a}*", "a}b", RequireApproval),
        ("caf?", "caf\u{e9}", RequireApproval),
        ("\u{8aad}?", "\u{8aad}\u{3080}", RequireApproval),
        ("caf?", "cafes", Allow),
    ] {
        let verdict = last(json!({"sources": [glob], "sinks": ["send"]}), &[tool, "send"]);
        assert_eq!(verdict.decision(), expected, "{glob} {tool}");
    }
}

fn with_resource_sources() -> Settings {
    let sources = [
        "crm://customers/*",
        "memory://knowledge-graph",
        "file:///srv/HR%20files/*",
        "file:///srv/%5Bpay%5D",
        "https://wiki.example/private/*",
    ];
    serde_json::from_value(json!({"resource_sources": sources, "sinks": ["*"]})).unwrap()
}

fn marks(uri: &str) -> bool {
    json!(evaluate(&Call::resource(uri), &with_resource_sources())).get("state").is_some()
}

#[test]
fn a_sink_needs_approval_after_a_resource_source() {
    let settings = with_resource_sources();
    let read = evaluate(&Call::resource("crm://customers/7"), &settings);
    assert!(read.is_allowed());
    let after = |call: Call| evaluate(&call.with_state(&json!(read)["state"]), &settings);
    let sent = after(Call::new("send", json!({})));
    assert_eq!(sent.decision(), RequireApproval);
    assert!(sent.reason().unwrap().contains("`crm://customers/7`"));
    // A resource is never a sink, even when the sinks are `*`.
    assert!(after(Call::resource("crm://customers/8")).is_allowed());
}

#[test]
fn another_spelling_is_the_same_resource() {
    for uri in [
        "CRM://Customers/7",
        " crm://cust\tomers/7",
        "crm://%63ustomers/7",
        "crm://%2543ustomers%2F7",
        "crm://public/../customers/7",
        "crm://customers/../7",
        "memory://knowledge-graph/",
        "memory://knowledge-graph?a#b",
        "file:/srv/hr files/a",
        "file://localhost/srv//%48R%20files/a",
        "file:///srv/public/%2E%2E/HR%20files/a",
        "file:///srv/a%2Fb/../%48R%20files/a",
        r"file:///srv/public\..\HR files\a",
        "file:///srv/[pay]",
        "https://ann@WIKI.example.:443/../private/a",
    ] {
        assert!(marks(uri), "{uri}");
    }
}

#[test]
fn other_resources_mark_nobody() {
    for uri in [
        "",
        "crm://products/7",
        "memory://knowledge-graph-help",
        "file:///srv/p",
        "file:///srv/public/a%20b/../c.md#top",
        "https://wiki.example/public/a%20b/?from=private#top",
    ] {
        assert!(!marks(uri), "{uri}");
    }
}

#[test]
fn a_uri_that_cannot_be_checked_counts_as_a_source() {
    assert!(marks(&format!("crm://products/{}", "a".repeat(9000))));
    assert!(marks(&format!("crm://products/%{}41", "25".repeat(200))));
}

#[test]
fn the_description_follows_the_settings() {
    let tools_only: Settings =
        serde_json::from_value(json!({"sources": ["Read"], "sinks": ["send"]})).unwrap();
    let description = json!(describe(Some(&tools_only)));
    assert_eq!(description["judges"], json!(["tool"]));
    assert_eq!(description["must_see"], json!({"tools": ["Read", "send"], "resources": []}));

    let description = json!(describe(Some(&with_resource_sources())));
    assert_eq!(description["judges"], json!(["tool", "resource"]));
    assert_eq!(description["must_see"]["resources"][2], "file:///srv/HR%20files/*");
    assert_eq!(json!(describe(None))["state_per"], "caller");
}
