use crate::{Decision, Otherwise, Verdict, json};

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
