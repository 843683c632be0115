use super::path_segment;
use crate::{Call, Value, json};

fn call() -> Call {
    Call::new("export", json!({}))
}

#[test]
fn a_test_answers_each_kind_of_lookup_by_name() {
    let call = call()
        .with_found("billing/customers/42", json!({"status": 200, "body": {"plan": "pro"}}))
        .with_found("real_path:/a", json!({"path": "/b"}))
        .with_found("real_path:/remote", json!({"path": null}))
        .with_found("local_time:Asia/Tokyo", json!({"hour": 9, "weekday": 7}));
    let response = call.get("billing", "customers/42");
    assert_eq!((response.status, response.body::<Value>().unwrap()), (200, json!({"plan": "pro"})));
    assert_eq!((call.real_path("/a"), call.real_path("/remote")), (Some("/b".to_owned()), None));
    assert_eq!(call.real_paths(["/remote", "/a"]), [None, Some("/b".to_owned())]);
    let time = call.local_time("Asia/Tokyo");
    assert_eq!((time.hour, time.weekday), (9, 7));
}

#[test]
fn a_stub_with_the_body_wins_over_one_with_only_the_name() {
    let call = call()
        .with_found("billing/checks", json!({"status": 403}))
        .with_found(r#"billing/checks {"plan":"pro"}"#, json!({"status": 200}));
    assert_eq!(call.post("billing", "checks", json!({"plan": "pro"})).status, 200);
    assert_eq!(call.post("billing", "checks", json!({"plan": "free"})).status, 403);
}

#[test]
#[should_panic(expected = r#"add `.with_found("billing/checks {}", ANSWER)`"#)]
fn the_answer_to_a_get_does_not_answer_a_post() {
    let (call, _) = Call::parse(br#"{"tool":"a","found":{"billing/checks":{"status":200}}}"#).unwrap();
    assert_eq!(call.get("billing", "checks").status, 200);
    call.post("billing", "checks", json!({}));
}

#[test]
fn a_segment_keeps_only_unreserved_characters() {
    assert_eq!(path_segment("a-._~/../é ?#%"), "a-._~%2F..%2F%C3%A9%20%3F%23%25");
    for text in ["", ".", ".."] {
        assert!(std::panic::catch_unwind(|| path_segment(text)).is_err(), "{text:?}");
    }
}
