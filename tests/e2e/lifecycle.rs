//! How a session ends, and what is left afterwards.

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use serde_json::json;

use crate::harness::{Peer, Puppet, Session, Site, assert_mentions, call, eventually, outcome};

/// A session whose server is a shell script, in which `"$@"` runs the puppet.
fn wrapped(script: &str) -> Session<Peer> {
    let site = Site::new("");
    let session = Session::start(&site, site.proxy(&[]).args(["sh", "-c", script, "sh"]));
    session.assert_quiet();
    session
}

/// A session whose server has started a second process, which outlasts both its closed input and SIGTERM.
fn with_straggler() -> (Session<Peer>, TcpStream) {
    let straggler = Puppet::new();
    let [_, port] = straggler.command();
    let session = wrapped(&format!(r#"trap '' TERM; "$1" {port} </dev/null >/dev/null 2>&1 & "$@""#));
    (session, straggler.socket())
}

#[track_caller]
fn assert_ends(mut straggler: TcpStream) {
    eventually("the server's process group to end", || straggler.write_all(b"\n").is_err());
}

fn open_call(session: &Session<Peer>, id: u32) {
    session.client.send(call(id, "read", json!({})));
    assert_eq!(session.server.recv()["method"], "tools/call");
}

#[test]
fn the_exit_status_is_the_servers() {
    for (script, code) in [(r#""$@""#, 0), (r#""$@"; exit 7"#, 7), (r#""$@"; kill -9 $$"#, 128 + 9)] {
        let session = wrapped(script);
        session.server.close();
        assert_eq!(session.proxy.exit_code(), Some(code), "{script}");
        assert_eq!(session.client.next_line(), None);
    }
}

#[test]
fn every_open_call_gets_an_error_when_the_server_dies() {
    let session = wrapped(r#""$@"; exit 3"#);
    open_call(&session, 1);
    open_call(&session, 2);
    session.server.close();

    let mut replies = [session.client.recv(), session.client.recv()];
    replies.sort_by_key(|reply| reply["id"].as_u64());
    for (reply, id) in replies.iter().zip([1, 2]) {
        assert_eq!(reply["id"], id);
        assert_eq!(outcome(reply), "error");
    }
    assert_eq!(session.proxy.exit_code(), Some(3));
}

#[test]
fn an_open_call_gets_an_error_when_the_server_closes_its_output_and_lives_on() {
    let session = wrapped(r#""$@"; exec cat >/dev/null"#);
    open_call(&session, 1);
    session.server.close();
    assert_eq!(outcome(&session.client.recv()), "error");
}

#[test]
fn a_lost_call_is_refunded_only_if_it_was_never_sent() {
    let site = Site::new("tools: {read: {rate_limit: {max: 1, window: 1h, per: global}}}");
    let check = || site.run(&["check", "-c", "policy.yaml", "read"]);

    // The input is closed before the puppet starts, and so before the call is made.
    let deaf = Session::start(&site, site.proxy(&[]).args(["sh", "-c", r#"exec "$@" </dev/null"#, "sh"]));
    deaf.client.send(call(1, "read", json!({})));
    assert_mentions(&deaf.client.recv().to_string(), &["did not run"]);
    check().exited(0);

    let dying = site.scripted();
    open_call(&dying, 1);
    dying.server.close();
    assert_mentions(&dying.client.recv().to_string(), &["may have run"]);
    check().exited(1);
}

#[test]
fn the_servers_last_reply_is_delivered() {
    let session = Site::new("").scripted();
    session.client.send(call(1, "read", json!({})));
    session.server.answer(&session.server.recv(), json!({"value": "x".repeat(1 << 20)}));
    session.server.close();
    assert_eq!(outcome(&session.client.recv()), "allowed");
}

#[test]
fn calls_in_flight_are_answered_after_the_client_closes_its_input() {
    let session = Site::new("").serve();
    for id in 0..20 {
        session.client.send(call(id, "read", json!({})));
    }
    session.client.close();
    for _ in 0..20 {
        assert_eq!(outcome(&session.client.recv()), "allowed");
    }
    assert_eq!(session.proxy.exit_code(), Some(0));
}

#[test]
fn the_process_group_ends_when_the_client_leaves() {
    let (session, straggler) = with_straggler();
    session.client.close();
    assert_eq!(session.server.next_line(), None);
    assert_ends(straggler);
    assert_eq!(session.proxy.exit_code(), Some(128 + 9));
}

#[test]
fn the_process_group_ends_when_its_leader_exits() {
    let (session, straggler) = with_straggler();
    session.server.close();
    assert_eq!(session.proxy.exit_code(), Some(0));
    assert_ends(straggler);
}

#[test]
fn the_process_group_ends_when_the_proxy_is_terminated() {
    let (session, straggler) = with_straggler();
    session.proxy.signal("TERM");
    assert_ends(straggler);
    assert_eq!(session.client.next_line(), None);
}

#[test]
fn the_session_ends_when_the_proxys_launcher_dies() {
    let site = Site::new("");
    let proxy = site.proxy(&[]);
    let mut launcher = Command::new("sh");
    // The `exit` keeps the shell from replacing itself with the proxy.
    launcher.args(["-c", r#""$@"; exit"#, "sh"]).arg(proxy.get_program()).args(proxy.get_args());
    let session = Session::start(&site, launcher.current_dir(site.path("")));
    session.assert_quiet();

    session.proxy.kill();
    assert_eq!(session.server.next_line(), None);
    assert_eq!(session.client.next_line(), None);
}

#[test]
fn the_servers_standard_error_reaches_the_user() {
    wrapped(r#"echo 'warming up' >&2; "$@""#).proxy.wait_for_log("warming up");
}

#[test]
fn a_server_that_cannot_be_started_is_named() {
    let site = Site::new("");
    let output = site.proxy(&[]).arg("./no-such-server").output().unwrap();
    assert!(!output.status.success());
    assert!(output.stdout.is_empty());
    assert_mentions(&String::from_utf8_lossy(&output.stderr), &["no-such-server"]);
}
