//! Where two JSON values differ.

use std::collections::BTreeSet;

use callgate_mcp::{Json, Kind};
use serde::Serialize;

const MAX_DIFFERENCES: usize = 20;

/// One place at which a value is not as expected. A side that has nothing there is `None`.
#[derive(Serialize)]
pub(super) struct Difference {
    pub(super) path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) expected: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) got: Option<Json>,
}

/// Adds the innermost places under `path` at which the values differ, until the list is full.
pub(super) fn collect(path: String, expected: Option<Json>, got: Option<Json>, list: &mut Vec<Difference>) {
    if list.len() >= MAX_DIFFERENCES {
        return;
    }
    match (&expected, &got) {
        (Some(expected), Some(got)) if expected.same_value(got) => {}
        (Some(expected), Some(got)) if expected.kind() == Kind::Object && got.kind() == Kind::Object => {
            let members = expected.members().chain(got.members());
            let keys: BTreeSet<String> =
                members.filter_map(|(key, _)| key.as_str().map(String::from)).collect();
            for key in keys {
                collect(member_path(&path, &key), expected.get(&key), got.get(&key), list);
            }
        }
        (Some(expected), Some(got)) if expected.kind() == Kind::Array && got.kind() == Kind::Array => {
            let length = expected.elements().count().max(got.elements().count());
            let (mut expected, mut got) = (expected.elements(), got.elements());
            for index in 0..length {
                collect(format!("{path}[{index}]"), expected.next(), got.next(), list);
            }
        }
        _ => list.push(Difference { path, expected, got }),
    }
}

fn member_path(path: &str, key: &str) -> String {
    if !key.is_empty() && key.chars().all(|letter| letter.is_alphanumeric() || matches!(letter, '_' | '-')) {
        format!("{path}.{key}")
    } else {
        format!("{path}[{}]", Json::string(key))
    }
}
