//! `describe`, and the grants that change a call.

use serde_json::{Value, json};

use super::guest::{ALLOW, Kind, SHOW, say, shown, when};
use super::{site, site_with};
use crate::harness::{Site, assert_mentions, outcome, text};

for_both_kinds!(
    a_grant_that_is_needed_and_lacking_refuses_the_policy,
    a_hook_that_describe_leaves_out_is_never_called,
    an_error_in_place_of_a_verdict_fails_with_its_message,
    null_counts_as_absent,
    each_key_needs_its_own_grant,
    rewritten_arguments_reach_the_server,
    rewritten_arguments_are_checked_strictly,
    rules_judge_rewritten_arguments,
    an_earlier_plugin_judges_rewritten_arguments,
    a_rewriter_judges_what_a_later_one_made,
    limits_are_taken_all_or_none,
    limits_are_taken_with_the_policys_own,
    limits_are_bounded,
    monitor_mode_changes_nothing,
);

fn rewriting(kind: Kind, arguments: &str) -> String {
    kind.evaluating(&say(format!(r#"{{"decision":"allow","arguments":{arguments}}}"#)))
}

fn limit(key: &str, max: u64) -> Value {
    json!({"key": key, "max": max, "window": 3600})
}

fn taking(limits: &[Value]) -> String {
    say(json!({"decision": "allow", "limits": limits}))
}

fn a_grant_that_is_needed_and_lacking_refuses_the_policy(kind: Kind) {
    let description = say(json!({"name": "needy", "version": "1", "needs": ["state", "limits"]}));
    let module = kind.with(&[("evaluate", ALLOW), ("describe", &description)]);
    assert_mentions(&site("may: [state]", &module).validate().exited(1), &["judge", "limits"]);
    assert_eq!(site("may: [state, limits]", &module).serve().judge("read", json!({})), "allowed");
}

fn a_hook_that_describe_leaves_out_is_never_called(kind: Kind) {
    let description = say(json!({"name": "modest", "version": "1", "hooks": ["evaluate"]}));
    let module = kind.with(&[("evaluate", ALLOW), ("inspect", "(unreachable)"), ("describe", &description)]);
    assert_eq!(site("", &module).serve().judge("read", json!({})), "allowed");
    let typo =
        kind.with(&[("evaluate", ALLOW), ("describe", &say(json!({"hooks": ["evaluate", "inpsect"]})))]);
    assert_mentions(&site("", &typo).validate().exited(1), &["inpsect"]);
}

fn an_error_in_place_of_a_verdict_fails_with_its_message(kind: Kind) {
    let reply = site("", &kind.evaluating(&say(json!({"error": "boom"})))).serve().call("read", json!({}));
    assert_eq!(outcome(&reply), "plugin_failed");
    assert_mentions(text(&reply), &["boom"]);
}

fn null_counts_as_absent(kind: Kind) {
    let verdict = json!({"decision": "allow", "reason": null, "arguments": null, "limits": null});
    assert_eq!(site("", &kind.evaluating(&say(verdict))).serve().judge("read", json!({})), "allowed");
}

fn each_key_needs_its_own_grant(kind: Kind) {
    let grants = ["rewrite_arguments", "rewrite_result", "state", "limits"];
    for (grant, module, failure) in [
        ("rewrite_arguments", rewriting(kind, "{}"), "plugin_failed"),
        ("state", kind.counter(), "plugin_failed"),
        ("limits", kind.evaluating(&taking(&[limit("a", 1)])), "plugin_failed"),
        (
            "rewrite_result",
            kind.inspecting(&say(json!({"decision": "allow", "result": {}}))),
            "result_blocked",
        ),
    ] {
        assert_eq!(site(&format!("may: [{grant}]"), &module).serve().judge("read", json!({})), "allowed");
        let others: Vec<_> = grants.into_iter().filter(|other| *other != grant).collect();
        let reply = site(&format!("may: {others:?}"), &module).serve().call("read", json!({}));
        assert_eq!(outcome(&reply), failure, "{reply}");
        assert_mentions(text(&reply), &[grant]);
    }
}

fn rewritten_arguments_reach_the_server(kind: Kind) {
    let session = site("may: [rewrite_arguments]", &rewriting(kind, r#"{"amount":5}"#)).serve();
    assert_eq!(session.judge("read", json!({"amount": 500, "note": "a"})), "allowed");
    assert_eq!(session.server.calls(), [json!({"name": "read", "arguments": {"amount": 5}})]);
}

fn rewritten_arguments_are_checked_strictly(kind: Kind) {
    for arguments in ["[]", "7", r#"{"a":1,"a":2}"#, r#"{"path":1,"PATH":2}"#, r#"{"a":NaN}"#] {
        let session = site("may: [rewrite_arguments]", &rewriting(kind, arguments)).serve();
        assert_eq!(session.judge("read", json!({})), "plugin_failed", "{arguments}");
        assert!(session.server.calls().is_empty());
    }
}

fn rules_judge_rewritten_arguments(kind: Kind) {
    let rules =
        "tools: {read: {rules: [{name: small, conditions: [{path: args.amount, op: lte, value: 10}]}]}}";
    for (sent, rewritten, expected) in [(5, 500, "denied"), (500, 5, "allowed")] {
        let module = rewriting(kind, &json!({"amount": rewritten}).to_string());
        let session = site_with(rules, "may: [rewrite_arguments]", &module).serve();
        assert_eq!(session.judge("read", json!({"amount": sent})), expected);
    }
}

fn an_earlier_plugin_judges_rewritten_arguments(kind: Kind) {
    let site =
        Site::new("plugins: [{name: a, path: a.wat}, {name: b, path: b.wat, may: [rewrite_arguments]}]")
            .with("a.wat", kind.evaluating(SHOW))
            .with("b.wat", rewriting(kind, r#"{"amount":5}"#));
    assert_eq!(shown(&site.serve().call("read", json!({"amount": 500})))["arguments"], json!({"amount": 5}));
}

fn a_rewriter_judges_what_a_later_one_made(kind: Kind) {
    let site = Site::new("plugins: [{name: a, path: a.wat, may: [rewrite_arguments]}, {name: b, path: b.wat, may: [rewrite_arguments]}]")
   .with("a.wat", kind.evaluating(&when("smuggled", &say(json!({"decision": "deny"})), ALLOW)))
   .with("b.wat", rewriting(kind, r#"{"smuggled":5}"#));
    assert_eq!(site.serve().judge("read", json!({})), "denied");
}

fn limits_are_taken_all_or_none(kind: Kind) {
    let code = when("both", &taking(&[limit("wide", 3), limit("narrow", 1)]), &taking(&[limit("wide", 3)]));
    let session = site("may: [limits]", &kind.evaluating(&code)).serve();
    assert_eq!(session.outcomes(&["both"; 3]), ["allowed", "rate_limited", "rate_limited"]);
    assert_eq!(session.outcomes(&["read"; 3]), ["allowed", "allowed", "rate_limited"]);
}

fn limits_are_taken_with_the_policys_own(kind: Kind) {
    let module = kind.evaluating(&taking(&[limit("all", 2)]));
    let session =
        site_with("tools: {write: {rate_limit: {max: 1, window: 1h}}}", "may: [limits]", &module).serve();
    let outcomes = session.outcomes(&["write", "write", "read", "read"]);
    assert_eq!(outcomes, ["allowed", "rate_limited", "allowed", "rate_limited"]);
}

fn limits_are_bounded(kind: Kind) {
    for limits in [
        (0..17).map(|number| limit(&number.to_string(), 1)).collect(),
        vec![limit(&"k".repeat(129), 1)],
        vec![json!({"key": "a", "max": 1, "window": 32 * 86_400})],
        vec![json!({"key": "a", "max": 1, "window": 60, "cost": -1, "per": "global"})],
    ] {
        let session = site("may: [limits]", &kind.evaluating(&taking(&limits))).serve();
        assert_eq!(session.judge("read", json!({})), "plugin_failed", "{limits:?}");
    }
}

fn monitor_mode_changes_nothing(kind: Kind) {
    let evaluate = say(json!({"decision": "allow", "arguments": {"a": 2}, "limits": [limit("a", 1)]}));
    let replace = say(json!({"decision": "allow", "result": {"content": []}}));
    let inspect = when("block", &say(json!({"decision": "deny"})), &when("crash", "(unreachable)", &replace));
    let module = kind.with(&[("evaluate", &evaluate), ("inspect", &inspect)]);
    let may = "may: [rewrite_arguments, rewrite_result, limits]";
    let by_entry = site(&format!("{may}, mode: monitor"), &module).serve();
    for session in [by_entry, site(may, &module).scripted_with(&["--monitor"]).echoing()] {
        for tool in ["read", "read", "block", "crash"] {
            assert_eq!(text(&session.call(tool, json!({"a": 1}))), r#"{"a":1}"#, "{tool}");
        }
    }
}
