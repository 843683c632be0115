//! Rules that read data files and the time, on live calls.

use serde_json::{Value, json};

use crate::harness::{Echo, Session, Site, assert_mentions, eventually, guest, names, policy, request};

const KEPT: &str = "keeping the last good policy";

fn listing(op: &str) -> String {
    format!(
        "tools:
  refund:
    rules:
      - name: listed
        conditions: [{{path: args.customer, op: {op}, value_from: lists/customers.csv, column: id}}]"
    )
}

fn refund(session: &Session<Echo>, customer: impl Into<Value>) -> String {
    session.judge("refund", json!({"customer": customer.into()}))
}

#[test]
fn only_customers_in_a_spreadsheets_large_export_get_refunds() {
    let rows: String = (1..=50_000).map(|id| format!("{id};\"Customer; {id}\";\r\n")).collect();
    let export = format!("\u{feff}Customers;;\r\n;;\r\nid;name;\r\n{rows}");
    let site = Site::new(&listing("in")).with("lists/customers.csv", export);
    let session = site.serve();
    assert_eq!([refund(&session, "1"), refund(&session, 50_000)], ["allowed"; 2]);
    assert_eq!([refund(&session, 50_001), refund(&session, "id"), refund(&session, "")], ["denied"; 3]);
    assert_eq!(session.server.calls().len(), 2);
}

#[test]
fn a_denial_tells_the_agent_nothing_of_the_list() {
    let site = Site::new(&listing("in")).with("lists/customers.csv", "id,name\ncus_1,Acme\n");
    let reply = site.serve().call("refund", json!({"customer": "cus_2"})).to_string();
    assert_mentions(&reply, &["listed"]);
    assert!(!["cus_1", "Acme", "customers.csv"].iter().any(|word| reply.contains(word)), "{reply}");
}

#[test]
fn a_saved_file_applies_to_the_next_calls() {
    let site = Site::new(&listing("in")).with("lists/customers.csv", "id\nfirst\n");
    let session = site.serve();
    assert_eq!([refund(&session, "first"), refund(&session, "second")], ["allowed", "denied"]);

    site.replace("lists/customers.csv", "id\nsecond\n");
    eventually("the renamed file", || refund(&session, "second") == "allowed");
    assert_eq!(refund(&session, "first"), "denied");

    site.write("lists/customers.csv", "name,id\nAcme,third\n");
    eventually("the file written in place", || refund(&session, "third") == "allowed");
    assert_eq!(refund(&session, "second"), "denied");
}

#[test]
fn a_broken_file_keeps_the_last_good_deny_list() {
    let site = Site::new(&listing("not_in")).with("lists/customers.csv", "id,name\na,Acme\nb,Borealis\n");
    let session = site.serve();
    for (content, cause) in [
        (&b""[..], "customers.csv:1:1: the file is empty"),
        (b"id,name\n", "customers.csv:1:1: the file has a header but no rows"),
        (b"id,name\na,Acme\nc", "customers.csv:3:1: this row has 1 cell,"),
        (b"id,name\na,\"Acme\nb,Borealis\n", "customers.csv:2:3: this quote is never closed"),
        (b"id,name\na,Caf\xe9\n", "customers.csv:2:1: the file is not text"),
        (b"<html>Please sign in</html>\n", "customers.csv:1:1: the file is an HTML or XML page"),
    ] {
        site.replace("lists/customers.csv", content);
        session.proxy.wait_for_log(cause);
        assert_eq!([refund(&session, "b"), refund(&session, "c")], ["denied", "allowed"], "{cause}");
    }
    session.proxy.wait_for_log(KEPT);

    site.replace("lists/customers.csv", "id,name\nc,Corvid\n");
    eventually("the repaired file", || refund(&session, "c") == "denied");
    assert_eq!(refund(&session, "b"), "allowed");
}

#[test]
fn the_first_chunk_of_a_changed_export_leaves_the_deny_list_in_force() {
    let site = Site::new(&listing("not_in")).with("lists/customers.csv", "id\nold\nsecond\nlast\n");
    let session = site.serve();
    site.write("lists/customers.csv", "id\nnew\n");
    session.proxy.wait_for_log("a large part of lists/customers.csv has gone; it stays in force");
    assert_eq!(refund(&session, "last"), "denied");

    site.write("lists/customers.csv", "id\nnew\nsecond\nlast\n");
    eventually("the whole file", || refund(&session, "new") == "denied");
    assert_eq!([refund(&session, "last"), refund(&session, "old")], ["denied", "allowed"]);
}

#[test]
fn a_missing_or_broken_file_stops_the_start() {
    let site = Site::new(&listing("not_in"));
    assert_mentions(&site.start_up(&[]).stderr, &["cannot read", "lists/customers.csv"]);
    site.write("lists/customers.csv", "id,id\n1,2\n");
    let run = site.start_up(&[]);
    assert_ne!(run.code, Some(0));
    assert_mentions(&run.stderr, &["customers.csv:1:1", "two columns are called `id`"]);
}

#[test]
fn a_plugin_gets_its_data_as_settings_and_again_after_a_save() {
    // The plugin's verdict is its settings, so the data file supplies the reason.
    let repeating = guest::module(
        "",
        r#"(global $length (mut i32) (i32.const 0))
  (func (export "configure") (param $given i32)
    (global.set $length (local.get $given)) (call $read (i32.const 4096)) (call $done))
  (func (export "evaluate") (param i32) (call $write (i32.const 4096) (global.get $length)))"#,
    );
    let site =
        Site::new("plugins: [{path: repeat.wat, settings: {decision: deny}, data: {reason: why.yaml}}]")
            .with("repeat.wat", repeating)
            .with("why.yaml", "closed on Monday");
    let session = site.serve();
    assert_mentions(&session.call("read", json!({})).to_string(), &["closed on Monday"]);
    site.replace("why.yaml", "closed on Tuesday");
    eventually("the new data", || session.call("read", json!({})).to_string().contains("closed on Tuesday"));
}

#[test]
fn rules_on_the_time_use_the_real_clock_and_replay_without_arguments() {
    let since = |date: &str| {
        format!(
            "timezone: Asia/Tokyo
hide_denied: true
tools:
  read: {{rules: [{{name: open, conditions: [{{path: time.date, op: gte, value: {date}}}]}}]}}
  write: {{rules: [{{name: frozen, when: [{{path: time.date, op: gte, value: 2020-01-01}}], action: deny}}]}}"
        )
    };
    let site = Site::new(&since("2020-01-01")).with("later.yaml", policy(&since("9000-01-01")));
    let session = site.serve();
    assert_eq!(session.outcomes(&["read", "write"]), ["allowed", "denied"]);
    // Clients keep a list, so a tool that is denied only for now stays on it.
    assert!(names(&session.ask(request(9, "tools/list", json!({})))).contains(&"write"));

    let replay = |file: &str| -> Value {
        serde_json::from_str(&site.run(&["replay", "--json", "-c", file]).stdout).unwrap()
    };
    assert_eq!(replay("policy.yaml")["unchanged"], 2);
    let later = replay("later.yaml");
    assert_eq!((&later["unchanged"], &later["changes"][0]["rule"]), (&json!(1), &json!("open")), "{later}");
}
