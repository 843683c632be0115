use std::time::Duration;

use crate::{Decision, Limit, Otherwise, Per, Verdict, json};

#[test]
fn a_verdict_has_only_the_keys_that_were_set() {
    assert_eq!(json!(Verdict::allow()), json!({"decision": "allow"}));
    assert_eq!(
        json!(Verdict::require_approval("large").with_meta(json!({"amount": 9}))),
        json!({"decision": "require_approval", "reason": "large", "meta": {"amount": 9}})
    );
}

#[test]
fn otherwise_denies_by_default_and_can_never_allow() {
    let parse = |text: &str| serde_json::from_value::<Otherwise>(json!(text));
    assert_eq!(Otherwise::default().verdict("no"), Verdict::deny("no"));
    assert_eq!(parse("require_approval").unwrap().verdict("no").decision(), Decision::RequireApproval);
    assert!(parse("allow").is_err());
}

#[test]
fn each_granted_key_is_written() {
    let verdict = Verdict::allow()
        .with_state(())
        .with_arguments(json!({"a": 1}))
        .with_result(json!({"content": []}))
        .with_limit(Limit::new("calls", 3, Duration::from_millis(1500)))
        .with_limit(Limit::new("spend", 50, Duration::from_secs(60)).cost(7_u64).per(Per::Caller));
    let expected = json!({
        "decision": "allow", "state": null, "arguments": {"a": 1}, "result": {"content": []},
        "limits": [
            {"key": "calls", "max": 3, "window": 2},
            {"key": "spend", "max": 50, "window": 60, "cost": 7, "per": "caller"},
        ],
    });
    assert_eq!(json!(verdict), expected);
}
