//! Desktop notifications. The proxy's `PATH` has only a stand-in for `notify-send`, so none reaches a desktop.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use super::{Agent, proxy, told_to_wait, with_dangerous_plugin, write};
use crate::harness::{Mock, Site, assert_mentions, call, initialize, wait_for};

const ASKING: &str = "default: require_approval\napprovals: {hold: 0}";
const RECORDING: &str = r#"echo noise; printf '%s\n' "$@" END >> shown"#;

/// A proxy with the default setting, whose `notify-send` is this script.
fn notifying(site: &Site, server: &Mock, script: &str) -> Command {
    site.write("bin/notify-send", format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(site.path("bin/notify-send"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = proxy(site, server);
    command.env_remove("CALLGATE_DESKTOP_NOTIFICATIONS").env("PATH", site.path("bin"));
    command
}

fn shown(site: &Site) -> Vec<String> {
    let all = fs::read_to_string(site.path("shown")).unwrap_or_default();
    all.split_inclusive("END\n").filter(|one| one.ends_with("END\n")).map(String::from).collect()
}

#[test]
fn a_held_call_raises_one_in_which_the_agents_text_stays_text() {
    let (site, server) = (Site::new(ASKING), Mock::server());
    let agent = Agent::start(&mut notifying(&site, &server, RECORDING)).greeting(initialize());
    let id = told_to_wait(&agent.ask(call(1, r"--icon=<b>&\074$(id)", json!({"key": "hunter-two"}))));
    let first = wait_for("a notification", || shown(&site).pop());
    assert_mentions(
        &first,
        &["\n--\nCallgate", r"--icon=&lt;b&gt;&amp;\\074$(id)", &id, "callgate approvals"],
    );
    assert!(!first.contains("hunter-two"), "{first}");
    told_to_wait(&agent.ask(write(2)));
}

#[test]
fn a_burst_shares_notifications_and_a_stuck_one_delays_no_call() {
    let (site, server) = (Site::new(ASKING), Mock::server());
    let stuck = format!("{RECORDING}; until [ -e go ]; do /bin/sleep 0.1; done");
    let agent = Agent::start(&mut notifying(&site, &server, &stuck)).greeting(initialize());
    told_to_wait(&agent.ask(write(1)));
    wait_for("a notification", || shown(&site).pop());
    for n in 2..12 {
        told_to_wait(&agent.ask(call(n, "write", json!({"n": n}))));
    }
    site.write("go", "");
    assert_mentions(&wait_for("the next one", || shown(&site).into_iter().nth(1)), &["and 9 more"]);
}

#[test]
fn a_dangerous_call_says_so_in_the_title() {
    let (site, server) = (with_dangerous_plugin("{hold: 0}"), Mock::server());
    let agent = Agent::start(&mut notifying(&site, &server, RECORDING)).greeting(initialize());
    told_to_wait(&agent.ask(write(1)));
    assert_mentions(&wait_for("a notification", || shown(&site).pop()), &["DANGEROUS", "erase your home"]);
}

#[test]
fn a_proxy_that_has_them_off_raises_none_and_a_failure_is_only_logged() {
    let (site, server) = (Site::new(ASKING), Mock::server());
    let mut command = notifying(&site, &server, &format!("{RECORDING}; exit 1"));
    let loud = Agent::start(&mut command).greeting(initialize());
    let quiet = Agent::start(command.env("CALLGATE_DESKTOP_NOTIFICATIONS", "off")).greeting(initialize());
    told_to_wait(&quiet.ask(call(1, "quiet", json!({}))));
    let id = told_to_wait(&loud.ask(write(1)));
    loud.proxy.wait_for_log("no desktop notification was shown: notify-send failed");
    assert!(matches!(&shown(&site)[..], [only] if only.contains(&id)), "{:?}", shown(&site));
}
