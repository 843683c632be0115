//! Data files on live calls: how they are loaded, reloaded and protected, and what a plugin may use to read them.

use std::fs;
use std::ops::Range;

use serde_json::json;

use crate::harness::{Echo, Session, Site, assert_mentions, eventually, guest, text};

const PLUGIN: &str = "plugins: [{path: customers.wat, data: {customers: customers.csv}}]";
const RULE: &str = "tools: {refund: {rules: [{name: known, conditions: [{path: args.customer, op: in, value_from: ids.txt}]}]}}";
/// As JSON, so many rows count as large settings.
const MANY: u32 = 10_000;

fn table(ids: Range<u32>) -> String {
    ids.fold("id,name\n".into(), |table, id| table + &format!("c{id},Customer {id}\n"))
}

fn with_plugin(ids: Range<u32>) -> Site {
    Site::new(PLUGIN)
        .with("customers.wat", include_str!("plugin_data/customers.wat"))
        .with("customers.csv", table(ids))
}

/// A site whose plugin gets a large table, and runs `configure` on it and `evaluate` on each call.
fn with_hooks(configure: &str, evaluate: &str) -> Site {
    with_plugin(0..MANY).with("customers.wat", hooks(configure, evaluate))
}

fn hooks(configure: &str, evaluate: &str) -> String {
    let items = format!(
        r#"(func (export "configure") (param $length i32) {configure})
        (func (export "evaluate") (param $length i32) {evaluate})"#
    );
    guest::module(r#"{"error":"no_such_column"}"#, &items)
}

fn refund(session: &Session<Echo>, id: u32) -> String {
    session.judge("refund", json!({"customer": format!("c{id}")}))
}

#[track_caller]
fn await_refund(session: &Session<Echo>, id: u32, outcome: &str) {
    eventually(&format!("c{id} to be {outcome}"), || refund(session, id) == outcome);
}

#[test]
fn half_a_million_rows_work_under_the_default_budget() {
    let site = with_plugin(0..500_000);
    let session = site.serve();
    assert_eq!([0, 499_999, 500_000].map(|id| refund(&session, id)), ["allowed", "allowed", "denied"]);
    site.run(&["check", "-c", "policy.yaml", "refund", r#"{"customer":"c7"}"#]).exited(0);
}

#[test]
fn a_replaced_file_applies_and_changes_the_digest() {
    for (site, name, next) in [
        (with_plugin(0..3), "customers.csv", table(3..6)),
        (with_plugin(0..3), "customers.csv", table(3..MANY)),
        (Site::new(RULE).with("ids.txt", "c0\n"), "ids.txt", "c3\n".into()),
    ] {
        let session = site.serve();
        assert_eq!([0, 3].map(|id| refund(&session, id)), ["allowed", "denied"]);
        site.replace(name, &next);
        await_refund(&session, 3, "allowed");
        assert_eq!(refund(&session, 0), "denied");
        let decisions = site.decisions();
        assert_ne!(decisions[0]["policy"], decisions.last().unwrap()["policy"]);
    }
}

#[test]
fn a_broken_or_missing_file_keeps_the_last_good_policy() {
    let session = with_plugin(0..3).serve();
    session.site.replace("customers.csv", "id,name\nc5,Eve\nc6,\"Mal\n");
    session.proxy.wait_for_log("customers.csv:3");
    assert_eq!([0, 5].map(|id| refund(&session, id)), ["allowed", "denied"]);

    fs::remove_file(session.site.path("customers.csv")).unwrap();
    session.proxy.wait_for_log("cannot read");
    assert_eq!(refund(&session, 0), "allowed");

    session.site.write("customers.csv", table(5..6));
    await_refund(&session, 5, "allowed");
}

#[test]
fn a_file_that_is_cut_short_waits() {
    let session = Site::new(RULE).with("ids.txt", "c0\nc1\nc2\n").serve();
    session.site.write("ids.txt", "c0\n");
    session.proxy.wait_for_log("the end of ids.txt from line 2 has gone; it stays in force");
    await_refund(&session, 1, "denied");
    session.proxy.wait_for_log("this reload removed the end of ids.txt from line 2");
    assert_eq!(session.proxy.logged("policy reloaded"), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_applies_only_once_it_is_closed() {
    use std::io::Write;

    let session = Site::new(RULE).with("ids.txt", "c0\n").serve();
    let mut writer = fs::File::create(session.site.path("ids.txt")).unwrap();
    writer.write_all(b"c1\n").unwrap();
    session.proxy.wait_for_log("ids.txt\" is still open for writing");
    assert_eq!([0, 1].map(|id| refund(&session, id)), ["allowed", "denied"]);
    drop(writer);
    await_refund(&session, 1, "allowed");
}

#[test]
fn the_guards_protect_data_files() {
    let site = Site::new(&format!("{RULE}\nplugins: [{{builtin: path-guard, settings: {{roots: [/]}}}}]"));
    let session = site.with("ids.txt", "c0\n").serve();
    let write = |name| session.judge("write_file", json!({"path": session.site.path(name)}));
    assert_eq!(["ids.txt", "notes.txt"].map(write), ["denied", "allowed"]);
}

#[test]
fn daily_replacements_leave_two_snapshots_in_the_cache() {
    let site = with_plugin(0..MANY);
    for day in 0..4 {
        site.write("customers.csv", table(day..MANY));
        site.validate().exited(0);
    }
    let entries = fs::read_dir(site.cache()).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(entries.filter(|path| path.extension().unwrap() == "code").count(), 2);
}

#[test]
fn the_memory_that_holds_data_is_not_taken_from_a_calls_budget() {
    let grow = |mib: u32| format!("(drop (memory.grow (i32.const {})))", mib * 16);
    let outcome = |mib| {
        let site = with_hooks(&format!("{} (call $done)", grow(16)), &format!("{} (call $allow)", grow(mib)));
        refund(&site.serve(), 0)
    };
    assert_eq!([127, 129].map(outcome), ["allowed", "plugin_failed"]);
}

#[test]
fn a_start_that_outlasts_a_calls_budget_happens_once() {
    let count = "(loop $again
        (local.set $length (i32.add (local.get $length) (i32.const 1)))
        (br_if $again (i32.lt_u (local.get $length) (i32.const 200000000))))";
    let site = Site::new("plugins: [{path: slow.wat, budget: {time_ms: 10}}]")
        .with("slow.wat", hooks(&format!("{count} (call $done)"), "(call $allow)"));
    site.run(&["check", "-c", "policy.yaml", "refund"]).exited(0);
    assert_eq!(refund(&site.serve(), 0), "allowed");
}

#[test]
fn a_plugin_that_cannot_start_with_its_data_is_refused_with_the_cause() {
    for (configure, cause) in [
        ("(call $say)", "refuses its settings: no_such_column"),
        ("(loop $again (br $again))", "time budget"),
        ("(drop (memory.grow (i32.const 8000)))", "memory budget"),
        ("(call $log (i32.const 3) (i32.const 74) (i32.const 14)) unreachable", "no_such_column"),
    ] {
        assert_mentions(&with_hooks(configure, "(call $allow)").validate().exited(1), &["customers", cause]);
    }
}

#[test]
fn a_plugin_that_wants_the_network_is_told_about_lookups() {
    let importing = |import: &str, code: &str| {
        let module = guest::evaluating("", code).replacen("(module", &format!("(module {import}"), 1);
        Site::new("plugins: [{path: online.wat}]").with("online.wat", module)
    };
    let refused = importing(r#"(import "env" "http_get" (func))"#, "").validate().exited(1);
    assert_mentions(&refused, &["env.http_get", "docs/lookups.md"]);

    let shutdown =
        r#"(import "wasi_snapshot_preview1" "sock_shutdown" (func $shutdown (param i32 i32) (result i32)))"#;
    let session =
        importing(shutdown, "(drop (call $shutdown (i32.const 3) (i32.const 0))) unreachable").serve();
    assert_mentions(text(&session.call("refund", json!({}))), &["a socket", "docs/lookups.md"]);
}
