//! The audit log under a flood of denials, and under a file-size limit.

use serde_json::{Value, json};

use crate::harness::{Mock, Site, assert_mentions, call, guest, outcome};

const DENYING: &str = "tools: {delete: {rules: [{name: keep it all, action: deny}]}}";
const FLOOD: u64 = 3000;

fn printed(site: &Site, args: &[&str]) -> Vec<Value> {
    let run = site.run(args);
    run.exited(0);
    run.json_lines().collect()
}

/// How many denials have records of their own, and how many are in counts.
fn whole_and_folded(site: &Site, flags: &[&str]) -> (u64, u64) {
    let records = printed(site, &[&["log", "--json", "--decision", "deny"], flags].concat());
    let (folded, whole): (Vec<_>, Vec<_>) = records.iter().partition(|record| record["event"] == "folded");
    (whole.len() as u64, folded.iter().map(|record| record["count"].as_u64().unwrap()).sum())
}

#[test]
fn a_flood_of_denials_is_counted_and_every_reader_understands_the_counts() {
    let site = Site::new(&format!("audit: {{arguments: full}}\n{DENYING}"));
    let session = site.serve();
    for _ in 0..FLOOD {
        assert_eq!(session.judge("delete", json!({})), "denied");
    }
    assert_eq!(session.judge("read", json!({})), "allowed");
    session.client.close();
    session.proxy.exit_code();

    let (whole, folded) = whole_and_folded(&site, &["--tool", "delete"]);
    assert!((1000..1500).contains(&whole), "{whole}");
    assert_eq!(whole + folded, FLOOD);
    assert_eq!(site.decisions().last().unwrap()["tool"], "read");
    session.proxy.wait_for_log("denials of anonymous into one audit record");
    assert!(session.proxy.logged("denied delete") as u64 <= whole);

    assert_mentions(&site.run(&["log", "--last", "1"]).exited(0), &["delete", "more since", "keep it all"]);
    site.run(&["log", "verify"]).exited(0);
    let summary = &printed(&site, &["status", "--json"])[0]["summary"];
    assert_eq!(summary["top_denials"], json!([{"rule": "keep it all", "count": FLOOD}]), "{summary}");
    let report = &printed(&site, &["replay", "--json", "-c", "policy.yaml"])[0];
    assert_eq!(
        [&report["calls"], &report["unchanged"], &report["not_comparable"]["folded"]],
        [FLOOD + 1, whole + 1, folded]
    );
}

#[test]
fn a_flood_of_refused_messages_is_counted() {
    let site = Site::new("");
    let session = site.serve();
    for _ in 0..FLOOD {
        session.client.send_line("rubbish");
        session.client.recv();
    }
    session.client.close();
    session.proxy.exit_code();

    let (whole, folded) = whole_and_folded(&site, &[]);
    assert!((1000..1500).contains(&whole), "{whole}");
    assert_eq!(whole + folded, FLOOD);
    session.proxy.wait_for_log("into one audit record");
    assert!((1..=whole).contains(&(session.proxy.logged("refused a message") as u64)));
}

#[test]
fn one_callers_flood_leaves_anothers_denials_whole() {
    let [ann, bob] = ["token-of-ann-0123456789", "token-of-bob-0123456789"];
    let site = Site::new(&format!("callers: {{ann: {{token: {ann}}}, bob: {{token: {bob}}}}}\n{DENYING}"));
    let server = Mock::server();
    let gateway = site.listen_for(&server, &[]);
    for (token, denials) in [(ann, 1500), (bob, 300)] {
        let client = gateway.client.bearing(token).session();
        for _ in 0..denials {
            assert_eq!(outcome(&client.ask(&call(1, "delete", json!({})))), "denied");
        }
        client.send("POST", "rubbish").response().refused(400);
    }
    assert!(whole_and_folded(&site, &["--caller", "ann"]).0 < 1500);
    assert_eq!(whole_and_folded(&site, &["--caller", "bob"]), (301, 0));
}

#[test]
fn one_plugins_flood_of_log_lines_is_left_out_and_anothers_line_is_not() {
    let logging = |text: &str| {
        let code =
            format!("(call $log (i32.const 1) (i32.const 64) (i32.const {})) (call $allow)", text.len());
        guest::evaluating(text, &code)
    };
    let session =
        Site::new("plugins: [{name: loud, path: loud.wat}, {name: quiet, path: quiet.wat, tools: [write]}]")
            .with("loud.wat", logging(&"a".repeat(2000)))
            .with("quiet.wat", logging("hello"))
            .serve();
    for _ in 0..500 {
        assert_eq!(session.judge("read", json!({})), "allowed");
    }
    assert_eq!(session.judge("write", json!({})), "allowed");
    session.proxy.wait_for_log("plugin quiet: hello");
    session.proxy.wait_for_log("the plugin loud logs too much");
    assert!((50..250).contains(&session.proxy.logged("plugin loud: aaa")));
}

#[cfg(unix)]
mod file_size_limit {
    use std::process::Command;

    use super::*;
    use crate::harness::{Echo, Session};

    /// The proxy's command line up to `--`, under a limit of 256 KiB, or twice that where `sh` counts in KiB.
    fn limited(site: &Site, setup: &str) -> Command {
        let proxy = site.proxy(&[]);
        let mut shell = Command::new("sh");
        shell.current_dir(site.path("")).args(["-c", &format!("ulimit -f 512; {setup} exec \"$@\""), "sh"]);
        shell.arg(proxy.get_program()).args(proxy.get_args());
        shell
    }

    fn serve(site: &Site, setup: &str) -> Session<Echo> {
        Session::start(site, &mut limited(site, setup)).echoing()
    }

    #[test]
    fn the_log_goes_on_in_a_new_file_and_a_record_that_fits_none_is_denied_with_the_cause() {
        let site = Site::new("audit: {arguments: full}");
        let session = serve(&site, "");
        for _ in 0..12 {
            assert_eq!(session.judge("read", json!({"text": "a".repeat(100_000)})), "allowed");
        }
        let files = || std::fs::read_dir(site.state_path("audit")).unwrap().count();
        let before = files();
        for _ in 0..3 {
            let reply = session.call("read", json!({"text": "a".repeat(600_000)}));
            assert_eq!(outcome(&reply), "state_unavailable");
            assert_mentions(&reply.to_string(), &["File too large"]);
        }
        assert_eq!(session.judge("read", json!({})), "allowed");
        assert_eq!((session.server.calls().len(), site.decisions().len(), files()), (13, 13, before + 1));
        site.run(&["log", "verify"]).exited(0);
    }

    #[test]
    fn a_full_store_denies_with_the_cause() {
        let site = Site::new("tools: {read: {rate_limit: {max: 1, window: 1h, per: [args.id]}}}");
        let session = serve(&site, "");
        let mut outcomes = (0..50_000).map(|id| session.judge("read", json!({"id": id})));
        assert_eq!(outcomes.find(|outcome| outcome != "allowed").unwrap(), "state_unavailable");
        session.proxy.wait_for_log("file-size limit");
        assert_eq!(session.judge("write", json!({})), "allowed");
    }

    #[test]
    fn a_full_standard_error_stops_no_call() {
        let site = Site::new(DENYING).with("stderr.log", vec![b'\n'; 1 << 20]);
        let session = serve(&site, "exec 2>> stderr.log;");
        assert_eq!(session.outcomes(&["delete", "read"]), ["denied", "allowed"]);
        session.client.close();
        assert_eq!(session.proxy.exit_code(), Some(0));
    }

    #[test]
    fn a_child_keeps_the_default_action_of_the_signal() {
        let site = Site::new("");
        let server = "ulimit -c 0; sh -c 'kill -XFSZ $$'; kill -l $? > part; mv part signal";
        let (_proxy, _client) = crate::harness::Process::spawn(limited(&site, "").args(["sh", "-c", server]));
        let signal =
            crate::harness::wait_for("the child", || std::fs::read_to_string(site.path("signal")).ok());
        assert_eq!(signal.trim(), "XFSZ");
    }
}
