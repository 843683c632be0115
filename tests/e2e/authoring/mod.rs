//! The commands with which an author tries a plugin.

#[cfg(unix)]
mod build;
mod cases;
mod run;

use crate::harness::guest;

/// Makes this lookup, and allows the call once an answer of 2,000 bytes has made its input long.
fn looking_up(lookup: &serde_json::Value) -> String {
    let output = serde_json::json!({"lookup": lookup}).to_string();
    guest::when_provoked(&output, "(call $say)")
        .replace("(then (call $say)) (else (call $allow))", "(then (call $allow)) (else (call $say))")
}
