use callgate_sdk::{Call, Value, Verdict, json};

use super::{Settings, evaluate};

fn refund(amount: Value) -> Verdict {
    evaluate(&Call::new("create_refund", json!({ "amount": amount })), &Settings { ceiling: 5000 })
}

#[test]
fn allows_up_to_the_ceiling() {
    assert!(refund(json!(5000)).is_allowed());
}

#[test]
fn denies_more_and_whatever_is_not_an_amount() {
    for amount in [json!(5001), json!(-1), json!("10"), json!(null)] {
        assert_eq!(refund(amount), Verdict::deny("`amount` must be a whole number from 0 to 5000"));
    }
}
