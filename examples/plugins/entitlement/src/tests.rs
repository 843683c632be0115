use callgate_sdk::{Call, Value, Verdict, json};

use super::{Settings, evaluate};

fn export(answer: Value) -> Verdict {
    let call = Call::new("export_report", json!({"customer": "eu/42"}));
    let call = call.with_found("billing/customers/eu%2F42/plan", answer);
    evaluate(&call, &Settings { feature: "exports".into() })
}

#[test]
fn allows_what_the_plan_includes() {
    assert!(export(json!({"status": 200, "body": {"features": ["exports"]}})).is_allowed());
}

#[test]
fn denies_on_every_other_answer() {
    for (status, body, reason) in [
        (200, json!({"features": []}), "this customer's plan does not include exports"),
        (404, json!(""), "there is no such customer"),
        (503, json!({"features": ["exports"]}), "the billing service gave no plan (HTTP 503)"),
    ] {
        assert_eq!(export(json!({"status": status, "body": body})), Verdict::deny(reason));
    }
}

#[test]
fn denies_what_cannot_be_an_id_without_asking() {
    for customer in [json!(""), json!("."), json!(".."), json!(42), json!(null)] {
        let call = Call::new("export_report", json!({"customer": customer}));
        let verdict = evaluate(&call, &Settings { feature: "exports".into() });
        assert_eq!(verdict, Verdict::deny("`customer` must be a customer's id"), "{customer}");
    }
}
