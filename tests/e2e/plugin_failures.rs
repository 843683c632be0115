//! However a plugin fails, that call is denied with the plugin's name and the cause, and no other is.

use serde_json::json;

use crate::harness::{Site, assert_mentions, call, denial, guest, outcome, text};

#[track_caller]
fn assert_fails(module: String, cause: &str) {
    let session = Site::new("plugins: [{name: moody, path: moody.wat}]").with("moody.wat", module).serve();
    for _ in 0..2 {
        let reply = session.call("read", guest::provoking());
        assert_eq!(outcome(&reply), "plugin_failed", "{reply}");
        assert_eq!(denial(&reply)["plugin"], "moody");
        assert_mentions(text(&reply), &["moody", cause]);
        assert_eq!(session.judge("read", json!({})), "allowed");
    }
    assert_eq!(session.server.calls().len(), 2);
}

#[track_caller]
fn assert_code_fails(code: &str, cause: &str) {
    assert_fails(guest::when_provoked("", code), cause);
}

#[track_caller]
fn assert_verdict_fails(verdict: &str, cause: &str) {
    assert_fails(guest::when_provoked(verdict, "(call $say)"), cause);
}

#[test]
fn a_trap() {
    assert_code_fails("(unreachable)", "unreachable");
}

#[test]
fn a_trap_after_a_verdict_that_allows() {
    assert_code_fails("(call $allow) (unreachable)", "unreachable");
}

#[test]
fn an_endless_loop() {
    assert_code_fails("(loop $again (br $again))", "time budget");
}

#[test]
fn exhausted_memory() {
    let grow = "(loop $again (br_if $again (i32.ne (memory.grow (i32.const 256)) (i32.const -1))))";
    assert_code_fails(&format!("{grow} (unreachable)"), "memory budget");
}

#[test]
fn endless_recursion() {
    assert_code_fails("(call $evaluate (local.get $length)) (call $allow)", "stack");
}

#[test]
fn a_load_outside_memory() {
    assert_code_fails("(drop (i32.load (i32.const -8)))", "out of bounds");
}

#[test]
fn output_from_outside_memory() {
    assert_code_fails("(call $write (i32.const 65530) (i32.const 20))", "out of bounds");
}

#[test]
fn input_to_outside_memory() {
    assert_code_fails("(call $read (i32.const 65530))", "out of bounds");
}

#[test]
fn no_verdict() {
    assert_code_fails("(nop)", "no verdict");
}

#[test]
fn two_verdicts() {
    assert_code_fails("(call $allow) (call $allow)", "more than once");
}

#[test]
fn a_malformed_verdict() {
    for verdict in ["allow", "{}", r#"{"decision":"maybe"}"#, r#"{"decision":"deny","decision":"allow"}"#] {
        assert_verdict_fails(verdict, "verdict");
    }
}

#[test]
fn an_unknown_key() {
    assert_verdict_fails(r#"{"decision":"allow","resaon":"typo"}"#, "unknown key");
}

#[test]
fn a_key_that_was_not_granted() {
    for member in [r#""arguments":{}"#, r#""state":1"#, r#""limits":[]"#] {
        assert_verdict_fails(&format!(r#"{{"decision":"allow",{member}}}"#), "grant");
    }
}

#[test]
fn a_memory_budget_can_be_lowered() {
    let body = "
plugins:
  - {name: roomy, path: grow.wat, tools: [read]}
  - {name: tight, path: grow.wat, tools: [write], budget: {memory_mb: 1}}
";
    let code = "(if (i32.eq (memory.grow (i32.const 64)) (i32.const -1)) (then (unreachable))) (call $allow)";
    let session = Site::new(body).with("grow.wat", guest::evaluating("", code)).serve();
    assert_eq!(session.outcomes(&["read", "write"]), ["allowed", "plugin_failed"]);
}

#[test]
fn a_spinning_plugin_stalls_no_other_tool() {
    let session = Site::new("plugins: [{name: moody, path: moody.wat, budget: {time_ms: 10000}}]")
        .with("moody.wat", guest::when_provoked("", "(loop $again (br $again))"))
        .serve();
    for tool in ["spin_a", "spin_b", "spin_c"] {
        session.client.send(call(tool, tool, guest::provoking()));
    }
    // A reply to a spinning call would fail this, by its id.
    assert_eq!(session.outcomes(&["read"; 3]), ["allowed"; 3]);
}
