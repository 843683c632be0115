//! A file that is half written, or gone for a moment, must not let a call through.
#![cfg(unix)]

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{
    Echo, Mock, Redis, Session, Site, assert_mentions, eventually, guest, policy, wait_for,
};

const NO_TOOLS: &str = r#"{"version": 1, "tools": {}}"#;
const DELAYED: &str = "has gone; it stays in force";
const PINS_KEPT: &str = "keeping the last good pins";

#[track_caller]
fn await_outcome(session: &Session<Echo>, tool: &str, outcome: &str) {
    eventually(&format!("{tool} to be {outcome}"), || session.judge(tool, json!({})) == outcome);
}

/// Waits for a `reload` record that has this field.
#[track_caller]
fn recorded(site: &Site, field: &str) -> Value {
    wait_for("the reload's record", || {
        let log = site.run(&["log", "--json"]);
        log.json_lines()
            .filter(|record| record["event"] == "reload")
            .map(|record| record[field].clone())
            .find(|value| !value.is_null() && *value != json!([]))
    })
}

#[cfg(target_os = "linux")]
mod open_for_writing {
    use std::fs::File;
    use std::io::Write;

    use super::*;

    const STILL_OPEN: &str = "is still open for writing";

    fn begin(site: &Site, name: &str, text: &str) -> File {
        let mut file = File::create(site.path(name)).unwrap();
        file.write_all(text.as_bytes()).unwrap();
        file
    }

    #[test]
    fn a_policy_applies_only_once_it_is_closed() {
        let session = Site::new("tools: {read: {action: deny}}").serve();
        let mut writer = begin(&session.site, "policy.yaml", &policy("description: new"));
        session.proxy.wait_for_log(STILL_OPEN);
        assert_eq!(session.outcomes(&["read", "write"]), ["denied", "allowed"]);
        assert_mentions(recorded(&session.site, "error").as_str().unwrap(), &["policy.yaml", "SIGHUP"]);

        writer.write_all(b"default: deny\n").unwrap();
        drop(writer);

        await_outcome(&session, "write", "unlisted");
        session.proxy.wait_for_log("policy reloaded");
        assert_eq!(session.proxy.logged("policy reloaded"), 1);
    }

    #[test]
    fn sighup_applies_a_plugin_that_is_never_closed_and_later_edits_follow() {
        let session = Site::new("plugins: [{name: judge, path: judge.wat}]")
            .with("judge.wat", guest::denying("No"))
            .serve();
        let _writer = begin(&session.site, "judge.wat", &guest::allowing());
        session.proxy.wait_for_log(STILL_OPEN);
        assert_eq!(session.judge("read", json!({})), "denied");

        session.proxy.reload();
        assert_eq!(session.judge("read", json!({})), "allowed");

        session.site.write("policy.yaml", policy("default: deny\nplugins: [{name: judge, path: judge.wat}]"));
        await_outcome(&session, "read", "unlisted");
    }

    #[test]
    fn a_lock_file_applies_only_once_it_is_closed() {
        let session = Site::new("").serve();
        let writer = begin(&session.site, "policy.lock", NO_TOOLS);
        session.proxy.wait_for_log(STILL_OPEN);
        assert_eq!(session.judge("read", json!({})), "allowed");

        drop(writer);

        await_outcome(&session, "read", "tool_changed");
    }

    #[test]
    fn a_proxy_does_not_start_on_half_a_policy() {
        let site = Site::new("");
        let writer = begin(&site, "policy.yaml", &policy(""));
        assert_mentions(&site.start_up(&[]).exited(1), &["policy.yaml", STILL_OPEN]);

        drop(writer);

        assert_eq!(site.serve().judge("read", json!({})), "allowed");
    }
}

fn guarding_read() -> Session<Echo> {
    Site::new("plugins: [{dir: plugins.d, tools: [read]}]")
        .with("plugins.d/guard.wat", guest::denying("No"))
        .serve()
}

#[test]
fn a_plugin_that_is_removed_and_put_back_never_stops_judging() {
    let session = guarding_read();
    fs::remove_file(session.site.path("plugins.d/guard.wat")).unwrap();
    session.proxy.wait_for_log(&format!("the plugin guard {DELAYED}"));
    assert_eq!(session.judge("read", json!({})), "denied");

    session.site.write("plugins.d/guard.wat", guest::denying("No"));
    session.proxy.reload();

    assert_eq!(session.judge("read", json!({})), "denied");
    assert_eq!(session.proxy.logged("this reload removed"), 0);
}

#[test]
fn an_edit_neither_waits_for_a_removal_nor_hurries_it() {
    let session = guarding_read();
    fs::remove_file(session.site.path("plugins.d/guard.wat")).unwrap();
    let edited = "tools: {write: {action: deny}}\nplugins: [{dir: plugins.d, tools: [read]}]";
    session.site.write("policy.yaml", policy(edited));

    await_outcome(&session, "write", "denied");
    assert_eq!(session.judge("read", json!({})), "denied");

    await_outcome(&session, "read", "allowed");
    session.proxy.wait_for_log("this reload removed the plugin guard");
    assert_eq!(recorded(&session.site, "removed"), json!(["the plugin guard"]));
}

#[test]
fn a_policy_that_is_cut_short_waits_until_sighup() {
    let session = Site::new("description: whole\ndefault: deny").serve();
    session.site.write("policy.yaml", policy("description: whole"));
    session.proxy.wait_for_log(DELAYED);
    assert_eq!(session.judge("read", json!({})), "unlisted");

    session.proxy.reload();

    assert_eq!(session.judge("read", json!({})), "allowed");
    assert_eq!(recorded(&session.site, "removed"), json!(["the end of the policy from line 3"]));
}

#[test]
fn a_plugin_that_is_cut_short_waits() {
    let module = wat::parse_str(guest::denying("No")).unwrap();
    let session = Site::new("plugins: [{name: judge, path: judge.wasm}]").with("judge.wasm", &module).serve();
    session.site.write("judge.wasm", &module[..8]);
    session.proxy.wait_for_log(&format!("the end of the plugin judge {DELAYED}"));
    assert_eq!(session.judge("read", json!({})), "denied");
}

#[test]
fn a_policy_that_is_saved_without_pause_applies() {
    let session = Site::new("").serve();
    let (site, is_done) = (&session.site, AtomicBool::new(false));
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for version in (0..1000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                site.write("policy.yaml", policy(&format!("description: version {version}\ndefault: deny")));
                thread::sleep(Duration::from_millis(50));
            }
        });
        await_outcome(&session, "read", "unlisted");
        assert!(!writer.is_finished(), "it applied only after the last save");
        is_done.store(true, Ordering::Relaxed);
    });
}

#[test]
fn pins_outlive_their_lock_file_until_they_are_removed() {
    let session = Site::new("").with("policy.lock", NO_TOOLS).serve();
    let site = &session.site;
    assert_eq!(session.judge("read", json!({})), "tool_changed");
    fs::remove_file(site.path("policy.lock")).unwrap();
    session.proxy.wait_for_log(PINS_KEPT);
    assert_mentions(recorded(site, "error").as_str().unwrap(), &["policy.lock", "missing"]);

    site.write("policy.yaml", policy("tools: {write: {action: deny}}"));
    session.proxy.wait_for_log("policy reloaded");
    session.proxy.reload();
    assert_eq!(session.judge("read", json!({})), "tool_changed");
    for flags in [&[][..], &["--state-prefix", "other"], &["--monitor"]] {
        assert_mentions(&site.start_up(flags).exited(1), &["policy.lock", "pin --remove"]);
    }

    site.run(&["pin", "-c", "policy.yaml", "--remove"]).exited(0);

    await_outcome(&session, "read", "allowed");
    assert_eq!(recorded(site, "removed"), json!(["the pins"]));
    assert_eq!(site.serve().judge("read", json!({})), "allowed");
}

#[test]
fn a_lock_file_that_comes_back_after_a_removal_is_guarded_again() {
    let site = Site::new("");
    site.run(&["pin", "-c", "policy.yaml", "--remove"]).exited(0);
    let session = site.with("policy.lock", NO_TOOLS).serve();
    assert_eq!(session.judge("read", json!({})), "tool_changed");

    fs::remove_file(session.site.path("policy.lock")).unwrap();

    session.proxy.wait_for_log(PINS_KEPT);
    assert_eq!(session.judge("read", json!({})), "tool_changed");
}

#[test]
fn a_replica_without_the_lock_file_does_not_start_and_an_emptied_store_ends_no_pins() {
    let redis = Redis::start();
    let dsn = redis.dsn();
    let flags = ["--state-dsn", dsn.as_str()];
    let pinned = Site::new("").with("policy.lock", NO_TOOLS).scripted_with(&flags).echoing();
    assert_eq!(pinned.judge("read", json!({})), "tool_changed");
    fs::remove_file(pinned.site.path("policy.lock")).unwrap();
    pinned.proxy.wait_for_log(PINS_KEPT);
    assert_mentions(&pinned.site.start_up(&flags).exited(1), &["policy.lock", "pin --remove"]);

    redis.restart();
    eventually("the record to be written again", || {
        pinned.site.start_up(&flags).stderr.contains("is missing")
    });
    assert_eq!(pinned.judge("read", json!({})), "tool_changed");
}

#[test]
fn a_proxy_that_started_during_an_outage_learns_of_the_pins_later() {
    let redis = Redis::start();
    let dsn = redis.dsn();
    let flags = ["--state-dsn", dsn.as_str()];
    let site = Site::new("");
    pin_and_lose_lock(&site, "policy.yaml", &flags);

    redis.freeze();
    let unpinned = site.scripted_with(&flags).echoing();
    unpinned.proxy.wait_for_log("will be checked once the store answers");
    redis.thaw();

    await_outcome(&unpinned, "read", "tool_changed");
}

#[track_caller]
fn pin_and_lose_lock(site: &Site, policy: &str, flags: &[&str]) {
    let server = Mock::server();
    site.run(&[&["pin", "-c", policy, "--upstream", &server.url("/mcp")], flags].concat()).exited(0);
    fs::remove_file(site.path(policy).with_extension("lock")).unwrap();
}

#[test]
fn unrelated_policies_of_one_name_have_their_own_pins_on_redis() {
    let redis = Redis::start();
    let flags = ["--state-dsn", &redis.dsn()];
    let pinned = Site::new("");
    pin_and_lose_lock(&pinned, "policy.yaml", &flags);

    let other = Site::new("").scripted_with(&flags).echoing();
    assert_eq!(other.judge("read", json!({})), "allowed");
    other.site.run(&[&["pin", "-c", "policy.yaml", "--remove"], &flags[..]].concat()).exited(0);

    assert_mentions(&pinned.start_up(&flags).exited(1), &["policy.lock", "branch", "new project"]);
}

#[test]
fn pins_hold_by_every_route_to_the_folder_and_when_a_symlink_is_swapped() {
    let site = Site::new("").with("one/policy.yaml", policy("")).with("two/policy.yaml", policy(""));
    let link_to = |folder: &str| {
        _ = fs::remove_file(site.path("link"));
        std::os::unix::fs::symlink(folder, site.path("link")).unwrap();
    };
    let server = Mock::server();
    let start = || site.run(&["-c", "link/policy.yaml", "--upstream", &server.url("/mcp")]);
    let remove = |policy: &str| site.run(&["pin", "-c", policy, "--remove"]).exited(0);
    link_to("one");
    pin_and_lose_lock(&site, "one/policy.yaml", &[]);
    assert_mentions(&start().exited(1), &["is missing"]);

    pin_and_lose_lock(&site, "link/policy.yaml", &[]);
    remove("two/policy.yaml");
    link_to("two");
    assert_mentions(&start().exited(1), &["is missing"]);

    link_to("one");
    remove("one/policy.yaml");
    site.run(&["validate", "-c", "link/policy.yaml"]).exited(0);
}

#[test]
fn validate_reports_a_missing_lock_file_and_creates_no_store() {
    let site = Site::new("");
    site.run(&["validate", "-c", "policy.yaml"]).exited(0);
    assert!(!site.state_path("state.db").exists());

    pin_and_lose_lock(&site, "policy.yaml", &[]);

    assert!(site.state_path("state.db").exists());
    assert_mentions(&site.run(&["validate", "-c", "policy.yaml"]).exited(1), &["policy.lock", "is missing"]);
}
