//! Small plugins in WAT.

use serde_json::{Value, json};

/// A module with the whole ABI imported, and `items` in it. `$allow` writes a verdict that allows, `$done`
/// writes `{}`, and `$say` writes `output`, which lies at address 64. Memory from 4096 up is free.
pub(crate) fn module(output: &str, items: &str) -> String {
    let length = output.len();
    let output = output.replace('\\', "\\\\").replace('"', "\\\"");
    format!(
        r#"(module
  (import "callgate_v1" "read_input" (func $read (param i32)))
  (import "callgate_v1" "write_output" (func $write (param i32 i32)))
  (import "callgate_v1" "log" (func $log (param i32 i32 i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "{{\"decision\":\"allow\"}}")
  (data (i32.const 32) "{{}}")
  (data (i32.const 64) "{output}")
  (func $allow (call $write (i32.const 0) (i32.const 20)))
  (func $done (call $write (i32.const 32) (i32.const 2)))
  (func $say (call $write (i32.const 64) (i32.const {length})))
  {items})"#
    )
}

/// A [`module`] whose `evaluate` runs `code`.
pub(crate) fn evaluating(output: &str, code: &str) -> String {
    module(output, &format!(r#"(func $evaluate (export "evaluate") (param $length i32) {code})"#))
}

pub(crate) fn allowing() -> String {
    evaluating("", "(call $allow)")
}

pub(crate) fn denying(reason: &str) -> String {
    evaluating(&json!({"decision": "deny", "reason": reason}).to_string(), "(call $say)")
}

/// Runs `code` for a call with [`provoking`] arguments, and allows any other.
pub(crate) fn when_provoked(output: &str, code: &str) -> String {
    let provoked = "(i32.gt_u (local.get $length) (i32.const 2000))";
    evaluating(output, &format!("(if {provoked} (then {code}) (else (call $allow)))"))
}

pub(crate) fn provoking() -> Value {
    json!({"padding": "x".repeat(2000)})
}

/// Allows every call, but counts to 200 million first when provoked.
pub(crate) fn dawdling() -> String {
    let count = "(loop $again
        (local.set $length (i32.add (local.get $length) (i32.const 1)))
        (br_if $again (i32.lt_u (local.get $length) (i32.const 200000000))))";
    when_provoked("", &format!("{count} (call $allow)"))
}
