//! Loading plugins, and what their verdicts do.

use serde_json::{Value, json};

use crate::harness::{Site, assert_mentions, denial, guest, outcome, policy, text};

/// A site with one plugin, `judge`, whose entry also has `keys`.
fn site(keys: &str, module: impl AsRef<[u8]>) -> Site {
    Site::new(&entry(keys)).with("judge.wasm", module)
}

fn entry(keys: &str) -> String {
    format!("plugins:\n  - name: judge\n    path: judge.wasm\n    {keys}")
}

#[test]
fn a_plugin_denies_as_text_or_as_a_binary() {
    let module = guest::denying("Not today");
    for content in [wat::parse_str(&module).unwrap(), module.into_bytes()] {
        let session = site("", content).serve();
        let reply = session.call("read", json!({}));
        assert_eq!(outcome(&reply), "denied");
        assert_eq!(denial(&reply)["plugin"], "judge");
        assert_mentions(text(&reply), &["Not today"]);
        assert!(session.server.calls().is_empty());
    }
}

#[test]
fn a_plugin_is_handed_the_call() {
    // Denies with its input as the reason, each double quote made a single one.
    let opening = r#"{"decision":"deny","reason":""#;
    let start = 64 + opening.len();
    let code = format!(
        "(local $at i32)
        (call $read (i32.const {start}))
        (loop $next
          (if (i32.eq (i32.load8_u offset={start} (local.get $at)) (i32.const 34))
            (then (i32.store8 offset={start} (local.get $at) (i32.const 39))))
          (local.set $at (i32.add (local.get $at) (i32.const 1)))
          (br_if $next (i32.lt_u (local.get $at) (local.get $length))))
        (i32.store16 offset={start} (local.get $length) (i32.const 0x7d22))
        (call $write (i32.const 64) (i32.add (local.get $length) (i32.const {})))",
        opening.len() + 2
    );
    let reply = site("", guest::evaluating(opening, &code)).serve().call("read", json!({"path": "a"}));
    let reason = text(&reply).replace('\'', "\"");
    let input = &reason[reason.find('{').unwrap()..=reason.rfind('}').unwrap()];
    let input: Value = serde_json::from_str(input).unwrap();

    assert_eq!(input["tool"], "read");
    assert_eq!(input["server_tool"], "read");
    assert_eq!(input["category"], "read");
    assert_eq!(input["arguments"], json!({"path": "a"}));
    assert!(input["time_ms"].is_u64(), "{input}");
    for key in ["call_id", "server", "session", "caller", "state"] {
        assert!(input.get(key).is_some(), "no {key} in {input}");
    }
}

#[test]
fn nothing_that_a_call_leaves_behind_reaches_the_next() {
    let items = r#"
        (global $used (mut i32) (i32.const 0))
        (func (export "evaluate") (param i32)
          (if (i32.or (global.get $used) (i32.load (i32.const 4096))) (then (unreachable)))
          (if (i32.ne (memory.grow (i32.const 1)) (i32.const 1)) (then (unreachable)))
          (if (i32.load (i32.const 70000)) (then (unreachable)))
          (global.set $used (i32.const 1))
          (i32.store (i32.const 4096) (i32.const 1))
          (i32.store (i32.const 70000) (i32.const 1))
          (call $allow))"#;
    assert_eq!(site("", guest::module("", items)).serve().outcomes(&["read"; 100]), ["allowed"; 100]);
}

#[test]
fn every_call_sees_the_settings() {
    // Its verdict is its settings.
    let items = r#"
        (global $length (mut i32) (i32.const 0))
        (func (export "configure") (param i32)
          (global.set $length (local.get 0)) (call $read (i32.const 4096)) (call $done))
        (func (export "evaluate") (param i32) (call $write (i32.const 4096) (global.get $length)))"#;
    let session = site("settings: {decision: deny, reason: As configured}", guest::module("", items)).serve();
    for _ in 0..2 {
        assert_mentions(text(&session.call("read", json!({}))), &["As configured"]);
    }
}

#[test]
fn tools_narrows_a_plugin() {
    let session = site("tools: [delete, 'wr*']", guest::denying("No")).serve();
    assert_eq!(session.outcomes(&["read", "write", "delete"]), ["allowed", "denied", "denied"]);
}

#[test]
fn a_plugins_allow_lifts_no_objection() {
    let body = "
tools: {delete: {action: deny}}
plugins: [{name: lenient, path: allow.wat}, {name: strict, path: deny.wat, tools: [write]}]
";
    let site = Site::new(body).with("allow.wat", guest::allowing()).with("deny.wat", guest::denying("No"));
    assert_eq!(site.serve().outcomes(&["read", "write", "delete"]), ["allowed", "denied", "denied"]);
}

#[test]
fn a_folder_of_plugins_runs_by_file_name() {
    let site = Site::new("plugins: [{dir: plugins.d}]")
        .with("plugins.d/30-last.wat", guest::denying("The last"))
        .with("plugins.d/20-middle.wasm", wat::parse_str(guest::denying("The middle")).unwrap())
        .with("plugins.d/10-first.wat", guest::allowing())
        .with("plugins.d/00-notes.txt", "not a plugin");
    assert_mentions(text(&site.serve().call("read", json!({}))), &["The middle"]);
}

#[test]
fn paths_are_relative_to_the_policy_file() {
    let site = site("", guest::allowing())
        .with("team/policy.yaml", policy(&entry("")))
        .with("team/judge.wasm", guest::denying("No"));
    assert_eq!(site.scripted_with(&["-c", "team/policy.yaml"]).echoing().judge("read", json!({})), "denied");
}

#[test]
fn a_plugin_in_monitor_mode_is_recorded_but_not_applied() {
    for module in [guest::denying("No"), guest::evaluating("", "(unreachable)")] {
        let session = site("mode: monitor", module).serve();
        assert_eq!(session.judge("read", json!({})), "allowed");
        assert_mentions(&session.site.decisions()[0].to_string(), &["judge"]);
    }
}

#[test]
fn a_plugin_can_write_to_the_log() {
    let code = "(call $log (i32.const 3) (i32.const 64) (i32.const 12)) (call $allow)";
    let session = site("", guest::evaluating("hello, world", code)).serve();
    assert_eq!(session.judge("read", json!({})), "allowed");
    session.proxy.wait_for_log("hello, world");
}

#[test]
fn a_wrong_pin_prints_the_hash_that_would_be_right() {
    let wrong = "ab".repeat(32);
    let site = site(&format!("sha256: '{wrong}'"), guest::allowing());
    let output = site.validate().exited(1);
    let mut words = output.split(|letter: char| !letter.is_ascii_hexdigit());
    let actual = words.find(|word| word.len() == 64 && *word != wrong).expect(&output);

    site.write("policy.yaml", policy(&entry(&format!("sha256: '{actual}'"))));
    assert_eq!(site.serve().judge("read", json!({})), "allowed");
    site.write("judge.wasm", guest::denying("Swapped"));
    assert_mentions(&site.start_up(&[]).exited(1), &["judge"]);
}

#[test]
fn a_plugin_that_cannot_be_loaded_refuses_the_policy() {
    let with_evaluate = |output: &str, item: &str| {
        guest::module(output, &format!(r#"{item} (func (export "evaluate") (param i32) (call $allow))"#))
    };
    let importing = r#"(module (import "env" "open_door" (func))
        (memory (export "memory") 1) (func (export "evaluate") (param i32)))"#;
    let configure = r#"(func (export "configure") (param i32) (call $say))"#;
    for (module, cause) in [
        ("\0asm damaged".to_owned(), "judge"),
        (guest::module("", ""), "evaluate"),
        (importing.to_owned(), "open_door"),
        (with_evaluate(r#"{"error":"no_ceiling"}"#, configure), "no_ceiling"),
        (with_evaluate("", "(func $spin (loop $again (br $again))) (start $spin)"), "budget"),
    ] {
        assert_mentions(&site("", module).validate().exited(1), &["judge", cause]);
    }
    assert_mentions(&Site::new(&entry("")).validate().exited(1), &["judge.wasm"]);
}
