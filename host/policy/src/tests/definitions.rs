use callgate_mcp::{Json, Strictness};

use crate::Definition;

fn listed(text: &str) -> Definition {
    Definition::new(Json::parse_with(text.into(), Strictness::Lenient, Json::MAX_DEPTH).unwrap())
}

#[test]
fn plugins_get_only_a_definition_that_is_strict_json() {
    let plain = listed(r#"{"name":"t","_meta":{"a":1}}"#);
    assert_eq!(plain.for_plugins(), Some(plain.json()));
    for text in [r#"{"name":"t","name":"u"}"#, r#"{"name":"\ud800"}"#] {
        assert_eq!(listed(text).for_plugins(), None, "{text}");
    }
}

#[test]
fn plugins_get_no_definition_that_is_over_64_levels_deep() {
    let nested = |depth: usize| listed(&format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth)));
    assert!(nested(64).for_plugins().is_some());
    assert_eq!(nested(65).for_plugins(), None);
}
