//! Rewrites the one thing that JSON has and the YAML parser refuses: surrogate pairs, as in `"\ud83d\ude00"`.

use std::borrow::Cow;

use regex::{Captures, Regex};
use serde_json::value::RawValue;

/// In valid JSON, this matches exactly the strings.
const STRING: &str = r#""(?:[^"\\]|\\.)*""#;

/// Every value stays at its line and column. Text that is not JSON is returned as it is.
pub(super) fn join_surrogates(text: &str) -> Cow<'_, str> {
    if !may_have_surrogate(text) || serde_json::from_str::<&RawValue>(text).is_err() {
        return text.into();
    }
    let Ok(strings) = Regex::new(STRING) else { return text.into() };
    strings.replace_all(text, |found: &Captures<'_>| {
        let written = found.get(0).map_or("", |string| string.as_str());
        match serde_json::from_str::<serde_json::Value>(written) {
            // serde_json writes such characters unescaped, and spaces make up for the shorter string.
            Ok(value) if may_have_surrogate(written) => {
                let joined = value.to_string();
                let padding = written.chars().count().saturating_sub(joined.chars().count());
                format!("{joined}{}", " ".repeat(padding))
            }
            _ => written.to_owned(),
        }
    })
}

fn may_have_surrogate(text: &str) -> bool {
    text.contains(r"\ud") || text.contains(r"\uD")
}
