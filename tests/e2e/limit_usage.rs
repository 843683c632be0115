//! `status` shows the limits that are enforced now, and whose they are.

use serde_json::{Value, json};

use crate::harness::{Site, assert_mentions, eventually, policy};

/// Each limit's rule, use and maximum, fullest first.
fn shown(site: &Site) -> Value {
    let status: Value = serde_json::from_str(&site.run(&["status", "--json"]).exited(0)).unwrap();
    status["limits"].as_array().unwrap().iter().map(|it| json!([it["rule"], it["used"], it["max"]])).collect()
}

fn limited(max: u32, per: &str) -> String {
    format!("tools: {{read: {{rate_limit: {{max: {max}, window: 1h, per: {per}}}}}}}")
}

#[test]
fn an_edited_limit_shows_its_new_maximum_and_a_removed_one_is_gone() {
    for per in ["caller", "[args.file]"] {
        let session = Site::new(&limited(2, per)).serve();
        assert_eq!(session.judge("read", json!({"file": "a"})), "allowed");
        assert_eq!(shown(&session.site), json!([["read", 1.0, 2.0]]));
        for (body, expected) in
            [(limited(9, per), json!([["read", 1.0, 9.0]])), ("tools: {}".into(), json!([]))]
        {
            session.site.write("policy.yaml", policy(&body));
            eventually(&body, || shown(&session.site) == expected);
        }
    }
}

#[test]
fn a_shared_key_shows_each_maximum_that_it_is_held_to() {
    let limit = |max| format!("{{rate_limit: {{max: {max}, window: 1h, per: global, key: all}}}}");
    let session = Site::new(&format!("tools: {{a: {}, b: {}, c: {}}}", limit(8), limit(2), limit(8))).serve();
    assert_eq!(session.outcomes(&["b", "a"]), ["allowed"; 2]);
    eventually("both maxima", || shown(&session.site) == json!([["b", 2.0, 2.0], ["a, c", 2.0, 8.0]]));
}

#[test]
fn the_fullest_counter_comes_first_however_many_were_charged_since() {
    let session = Site::new(&limited(3, "[args.file]")).serve();
    for file in [0, 0].into_iter().chain(0..=250) {
        assert_eq!(session.judge("read", json!({"file": file})), "allowed");
    }
    let status: Value = serde_json::from_str(&session.site.run(&["status", "--json"]).exited(0)).unwrap();
    assert_eq!((&status["limits"][0]["used"], &status["counters_left_off"]), (&json!(3.0), &json!(51)));
}

#[test]
fn a_callers_limit_names_the_caller() {
    let session = Site::new(&limited(2, "caller")).serve();
    assert_eq!(session.judge("read", json!({})), "allowed");
    assert_mentions(&session.site.run(&["status"]).exited(0), &["1 of 2 in 1 h  for the caller anonymous"]);
}
