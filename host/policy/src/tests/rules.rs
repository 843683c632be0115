use callgate_mcp::ItemKind::Tool;

use super::{allows, caller, judge, judge_as, load, verdict};
use crate::{Caller, Outcome, Trace};

#[test]
fn default_deny_admits_only_listed_tools() {
    let policy =
        load("default: deny\ntools:\n  a: {}\n  b:\n  'list_*': {rules: []}\n  '*': {rate_limit: 5/day}\n");
    for tool in ["a", "b", "list_", "list_a/b\nc"] {
        assert!(allows(&policy, tool, "{}"), "{tool}");
    }
    for tool in ["A", "c", "*", "my_list_a"] {
        assert_eq!(verdict(judge(&policy, tool, "{}")), "unlisted by default");
    }
}

#[test]
fn a_denial_carries_its_reason() {
    let policy = load("tools: {kill: {action: deny, reason: Agents may not kill}}");
    let Outcome::Deny(denial) = judge(&policy, "kill", "{}").outcome else { panic!("allowed") };
    assert_eq!((denial.rule.as_str(), denial.reason.as_str()), ("kill", "Agents may not kill"));
}

#[test]
fn the_tool_comes_before_globs_and_globs_before_the_wildcard() {
    let policy = load("tools: {'*': {action: deny}, 'a*z': {action: deny}, abz: {action: deny}, acz: {}}");
    assert_eq!(verdict(judge(&policy, "abz", "{}")), "denied by abz");
    assert_eq!(verdict(judge(&policy, "acz", "{}")), "denied by a*z");
    assert_eq!(verdict(judge(&policy, "a/\nz", "{}")), "denied by a*z");
    assert_eq!(verdict(judge(&policy, "q", "{}")), "denied by *");
}

#[test]
fn for_other_callers_an_entry_is_not_there() {
    let policy = load("default: deny\ntools: {pay: {for: ['group:finance', bob], except: [eve]}}");
    for (who, expected) in [
        (caller("ann", &["finance"]), "allow"),
        (caller("bob", &[]), "allow"),
        (caller("eve", &["finance"]), "unlisted by default"),
        (caller("group:finance", &["bob"]), "unlisted by default"),
        (Caller::anonymous(), "unlisted by default"),
    ] {
        assert_eq!(verdict(judge_as(&policy, &who, "pay", "{}", &mut Trace::off())), expected, "{}", who.id);
    }
}

#[test]
fn a_monitored_rule_is_recorded_and_the_rest_still_run() {
    let policy =
        load("tools: {t: {rules: [{name: watch, action: deny, mode: monitor}, {rate_limit: 1/day}]}}");
    let judgement = judge(&policy, "t", "{}");
    assert_eq!(judgement.outcome, Outcome::Allow);
    assert_eq!(judgement.monitored[0].rule, "watch");
    assert_eq!(judgement.charges.len(), 1);
}

#[test]
fn hiding() {
    let policy = load("hide: [a, {tool: 'admin_*', except: ['group:ops']}]");
    assert_eq!(verdict(judge(&policy, "a", "{}")), "hidden by hide");
    assert!(policy.hides("admin_x", &Caller::anonymous()));
    assert!(!policy.hides("admin_x", &caller("bob", &["ops"])));
    assert!(policy.hides_anything() && policy.list_depends_on_caller(Tool));
    assert!(policy.lists_same_as(&load("hide: [{tool: 'admin_*', except: ['group:ops']}, a]"), Tool));
    assert!(!policy.lists_same_as(&load("hide: [a, 'admin_*']"), Tool));
    assert!(load("hide: ['*']").hides("anything", &Caller::anonymous()));
    assert!(!load("hide: []").hides_anything());
}

#[test]
fn shadowed_allows_and_unmatched_names_are_warned_about() {
    let policy = load("tools:\n  delete_tmp: {}\n  'delete_*': {action: deny}\n  raed_file: {}\n");
    let warnings = policy.warnings().lines();
    assert_eq!(warnings.len(), 1);
    assert!(warnings[0].starts_with("policy.yaml:3:3: `delete_tmp` is never allowed: `delete_*` on line 4"));
    assert_eq!(
        policy.unmatched_names(None, ["delete_tmp", "read_file"]).lines(),
        ["policy.yaml:5:3: `raed_file` matches no tool that the server offers; did you mean `read_file`?"]
    );
}

#[test]
fn ten_thousand_entries_load() {
    let entries: Vec<String> = (0..10_000).map(|n| format!("  tool_{n}: {{}}\n")).collect();
    let policy = load(&format!("default: deny\ntools:\n{}", entries.concat()));
    assert!(allows(&policy, "tool_9999", "{}") && !allows(&policy, "tool_10000", "{}"));
}

#[test]
fn other_servers_names_share_one_warning() {
    let policy = load("tools:\n  send_email: {}\n  list_inbox: {}\n  raed_file: {}\n");
    let lines = policy.unmatched_names(None, ["read_file"]).lines();
    assert_eq!(lines.len(), 2);
    assert!(lines[0].starts_with("policy.yaml:3:3: `send_email` and 1 more match no tool"), "{lines:?}");
    assert!(lines[1].ends_with("did you mean `read_file`?"), "{lines:?}");
}
