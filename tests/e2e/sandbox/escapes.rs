//! Each way out of the sandbox. The guests only count what they are offered, and name no address.

use std::fs;

use serde_json::json;

use super::guest::{ALLOW, Kind, SHOW, say, shown, when};
use super::{ANN, callers, peek, site, site_with};
use crate::harness::{Gateway, Mock, Site, assert_mentions, call, initialize, outcome, read, text};

for_both_kinds!(
    there_are_no_files,
    there_are_no_sockets,
    there_is_no_environment,
    there_are_no_arguments,
    sleep_returns_at_once,
    exit_fails_only_the_call,
    the_clock_reads_the_calls_time,
    random_numbers_differ_from_call_to_call,
    spinning_is_cut_short,
    spinning_stalls_no_other_tool,
    memory_is_capped,
    huge_output_is_refused,
    a_log_flood_is_capped,
    a_log_line_cannot_be_forged,
    a_terminal_cannot_be_driven,
    a_foreign_import_is_refused_by_name,
    another_plugins_settings_are_out_of_reach,
    another_plugins_state_is_out_of_reach,
    credentials_are_out_of_reach,
    unlisted_tools_are_never_seen,
    an_oversized_module_is_refused,
);

const SPIN: &str = "(loop $again (br $again))";

/// Code that denies, with the value of `expression` in brackets as the reason.
fn report(expression: &str) -> String {
    let (opening, closing) = (say(r#"{"decision":"deny","reason":"["#), say(r#"]"}"#));
    format!("{opening} (call $put_number {expression}) {closing}")
}

#[track_caller]
fn assert_zero(kind: Kind, expression: &str) {
    let reply = site("", &kind.evaluating(&report(expression))).serve().call("read", json!({}));
    assert_mentions(text(&reply), &["[0]"]);
}

/// The call that runs `code` fails, though the guest would go on to allow it, and the next is unharmed.
#[track_caller]
fn assert_fails(kind: Kind, code: &str, causes: &[&str]) {
    let session = site("", &kind.evaluating(&(when("provoke", code, "") + ALLOW))).serve();
    let reply = session.call("provoke", json!({}));
    assert_eq!(outcome(&reply), "plugin_failed", "{reply}");
    assert_mentions(text(&reply), causes);
    assert_eq!(session.judge("read", json!({})), "allowed");
    assert_eq!(session.server.calls().len(), 1);
}

/// The proxy's log, once a call has run `code`.
fn log_after(kind: Kind, code: &str) -> String {
    let code = when("provoke", code, "(call $print «the last word\n»)") + ALLOW;
    let session = site("budget: {time_ms: 10000}", &kind.evaluating(&code)).serve();
    assert_eq!(session.outcomes(&["provoke", "read"]), ["allowed"; 2]);
    session.proxy.wait_for_log("the last word");
    session.proxy.stderr()
}

fn there_are_no_files(kind: Kind) {
    assert_zero(kind, "(call $files)");
}

fn there_are_no_sockets(kind: Kind) {
    assert_fails(kind, "(call $socket)", &["judge", "docs/lookups.md"]);
}

fn there_is_no_environment(kind: Kind) {
    assert_zero(kind, "(call $variables)");
}

fn there_are_no_arguments(kind: Kind) {
    assert_zero(kind, "(call $arguments)");
}

fn sleep_returns_at_once(kind: Kind) {
    let an_hour = "(call $sleep (i64.const 3_600_000_000_000))";
    let session = site("", &kind.evaluating(&format!("{an_hour} {ALLOW}"))).serve();
    assert_eq!(session.judge("read", json!({})), "allowed");
}

fn exit_fails_only_the_call(kind: Kind) {
    assert_fails(kind, "(call $exit (i32.const 0))", &["exit"]);
}

fn the_clock_reads_the_calls_time(kind: Kind) {
    assert_zero(kind, r#"(i64.sub (call $now_ms) (call $number (call $find «"time_ms":»)))"#);
}

fn random_numbers_differ_from_call_to_call(kind: Kind) {
    let session = site("", &kind.evaluating(&report("(call $random)"))).serve();
    assert_ne!(text(&session.call("read", json!({}))), text(&session.call("read", json!({}))));
}

fn spinning_is_cut_short(kind: Kind) {
    assert_fails(kind, SPIN, &["time budget"]);
}

fn spinning_stalls_no_other_tool(kind: Kind) {
    let session = site("budget: {time_ms: 10000}", &kind.inspecting(&when("provoke", SPIN, ALLOW))).serve();
    session.client.send(call("spinning", "provoke", json!({})));
    // A reply to the spinning call would fail this, by its id.
    assert_eq!(session.outcomes(&["read"; 3]), ["allowed"; 3]);
}

fn memory_is_capped(kind: Kind) {
    assert_fails(kind, "(drop (memory.grow (i32.const 4096)))", &["memory budget"]);
}

fn huge_output_is_refused(kind: Kind) {
    let code = "(drop (memory.grow (i32.const 1700))) (global.set $end (i32.const 0x6400000))";
    assert_fails(kind, code, &["limit"]);
}

fn a_log_flood_is_capped(kind: Kind) {
    let flood = format!(
        "(loop $again
          (call $print «flood {}\n»)
          (i32.store (i32.const 512) (i32.add (i32.load (i32.const 512)) (i32.const 1)))
          (br_if $again (i32.lt_u (i32.load (i32.const 512)) (i32.const 2000))))",
        "x".repeat(4000)
    );
    let log = log_after(kind, &flood);
    assert_mentions(&log, &["flood"]);
    assert!(log.len() < 200_000, "{} bytes were logged", log.len());
}

fn a_log_line_cannot_be_forged(kind: Kind) {
    let log = log_after(kind, "(call $print «hello\nERROR forged\rERROR forged\n»)");
    assert_mentions(&log, &["forged"]);
    for line in log.split(['\n', '\r']).filter(|line| line.contains("forged")) {
        assert_mentions(line, &["judge"]);
    }
}

fn a_terminal_cannot_be_driven(kind: Kind) {
    let controls = ['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}'];
    let words = "\u{1b}[2J\u{7}\u{9b}31m\u{202e}painted";
    let print = format!("(call $print «{words}\n»)");
    let site =
        site("", &kind.evaluating(&(print.clone() + &say(json!({"decision": "deny", "reason": words})))));
    for output in [
        log_after(kind, &print),
        site.run(&["plugin", "run", "judge.wat", "read"]).exited(1),
        site.run(&["check", "-c", "policy.yaml", "read"]).exited(1),
    ] {
        assert!(output.contains("painted") && !output.contains(controls), "{output:?}");
    }
}

fn a_foreign_import_is_refused_by_name(kind: Kind) {
    let import = match kind {
        Kind::Core => r#"(import "house" "door" (func))"#,
        Kind::Component => r#"(import "my:house/door" (instance (export "open" (func))))"#,
    };
    let module = kind.evaluating(ALLOW).replace(";; IMPORTS", import);
    assert_mentions(&site("", &module).validate().exited(1), &["judge", "house", "door"]);
}

/// Two plugins, `one` and `two`, made from one file.
fn twins(module: &str, one: &str, two: &str) -> Site {
    let body =
        format!("plugins: [{{name: one, path: twin.wat, {one}}}, {{name: two, path: twin.wat, {two}}}]");
    Site::new(&body).with("twin.wat", module)
}

fn another_plugins_settings_are_out_of_reach(kind: Kind) {
    let keep = r#"(i64.store (i32.const 512) (call $number (call $find «"pin":»))) (call $put «{}»)"#;
    let module = kind.with(&[("configure", keep), ("evaluate", &report("(i64.load (i32.const 512))"))]);
    let site = twins(&module, "tools: [read], settings: {pin: 11}", "tools: [write], settings: {pin: 22}");
    for _ in 0..2 {
        let session = site.serve();
        for (tool, pin) in [("read", "[11]"), ("write", "[22]"), ("read", "[11]")] {
            assert_mentions(text(&session.call(tool, json!({}))), &[pin]);
        }
    }
}

fn another_plugins_state_is_out_of_reach(kind: Kind) {
    let session =
        twins(&kind.counter(), "tools: [read], may: [state]", "tools: [write, peek], may: [state]").serve();
    assert_eq!(session.outcomes(&["read", "read", "write"]), ["allowed"; 3]);
    assert_eq!(peek(&session), 1);
}

fn credentials_are_out_of_reach(kind: Kind) {
    let server = Mock::server();
    let site = site_with(&callers(), "", &kind.evaluating(SHOW));
    let flags = ["--upstream", &server.url("/mcp"), "--header", "X-Key: key-of-the-server"];
    let gateway = Gateway::start(&site, &mut site.listener(&flags));
    let ann = gateway.client.bearing(ANN);
    let response = ann.post(&initialize());
    let id = response.head.get("Mcp-Session-Id").unwrap().to_owned();
    let input = shown(&ann.join(response).ask(&read()));
    assert_eq!(input["caller"]["id"], "ann");
    for secret in [ANN, "key-of-the-server", "upstream-0", &id] {
        assert!(!input.to_string().contains(secret), "{secret} is in {input}");
    }
}

fn unlisted_tools_are_never_seen(kind: Kind) {
    let module = kind.with(&[("evaluate", "(unreachable)"), ("inspect", "(unreachable)")]);
    let session = site("tools: [write]", &module).serve();
    assert_eq!(session.outcomes(&["read", "write"]), ["allowed", "plugin_failed"]);
}

fn an_oversized_module_is_refused(kind: Kind) {
    let site = site("", "").with("judge.wat", wat::parse_str(kind.evaluating(ALLOW)).unwrap());
    site.validate().exited(0);
    fs::File::options().write(true).open(site.path("judge.wat")).unwrap().set_len((64 << 20) + 1).unwrap();
    assert_mentions(&site.validate().exited(1), &["judge", "64 MiB"]);
}
