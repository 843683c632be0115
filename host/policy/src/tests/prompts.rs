use callgate_mcp::ItemKind::{Prompt, Tool};

use super::{caller, item, judge_item, load, request, verdict};
use crate::Trace;

#[test]
fn the_default_decides_unless_prompts_is_one_word() {
    for (body, expected) in [
        ("", "allow"),
        ("default: deny", "unlisted by default"),
        ("default: deny\ntools: {review: {}}", "unlisted by default"),
        ("default: deny\nprompts: {'*': {}}", "allow"),
        ("default: deny\nprompts: {'*': {rate_limit: 1/day}}", "unlisted by default"),
        ("default: deny\nprompts: {'rev*': {}}", "allow"),
        ("default: deny\nprompts: allow", "allow"),
        ("default: require_approval", "approval_pending by default"),
        ("prompts: deny", "denied by prompts"),
        ("prompts: {review: {action: deny}}", "denied by review"),
        ("hide: [review]\ntools: {'*': {action: deny}}", "allow"),
    ] {
        assert_eq!(verdict(request(&load(body), Prompt, "review")), expected, "{body}");
    }
}

#[test]
fn an_entry_judges_the_caller_and_the_arguments() {
    let policy = load(
        "default: deny
prompts:
  review:
    for: ['group:sales']
    except: [eve]
    rules: [{name: short, conditions: [{path: args.style, op: eq, value: short}], otherwise: require_approval}]",
    );
    let get = |id, groups: &[&str], arguments| {
        judge_item(&policy, &caller(id, groups), item(Prompt, "review"), arguments, &mut Trace::off())
    };
    let short = r#"{"style":"short"}"#;
    assert_eq!(get("ann", &["sales"], short).holds, []);
    assert_eq!(verdict(get("ann", &["sales"], short)), "allow");
    assert_eq!(get("ann", &["sales"], r#"{"style":"long"}"#).holds[0].rule, "short");
    assert_eq!(verdict(get("eve", &["sales"], short)), "unlisted by default");
    assert_eq!(verdict(get("bob", &[], short)), "unlisted by default");
}

#[test]
fn a_prompt_and_a_tool_share_a_counter_only_through_a_key() {
    let state =
        "{rules: [{state: {counter: n, window: day}, conditions: [{path: state.a.n, op: lte, value: 5}]}]}";
    for (entry, is_shared) in
        [("{rate_limit: 1/day}", false), (state, false), ("{rate_limit: {max: 1, window: 5, key: k}}", true)]
    {
        let policy = load(&format!("tools: {{a: {entry}}}\nprompts: {{a: {entry}}}"));
        let counter = |kind| request(&policy, kind, "a").charges.remove(0).counter;
        assert_eq!(counter(Tool) == counter(Prompt), is_shared, "{entry}");
    }
}
