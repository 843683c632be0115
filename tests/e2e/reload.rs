//! Changing the policy and its plugins under a running proxy.

use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use serde_json::json;

use crate::harness::{
    Echo, Session, Site, assert_mentions, call, eventually, guest, names, outcome, policy, request, text,
};

const KEPT: &str = "keeping the last good policy";

/// A policy that denies `read`, giving `label` as the reason.
fn labelled(label: &str) -> String {
    policy(&format!("tools: {{read: {{action: deny, reason: {label}}}}}"))
}

fn rename(site: &Site, from: &str, to: &str) {
    fs::rename(site.path(from), site.path(to)).unwrap();
}

#[track_caller]
fn await_reason(session: &Session<Echo>, label: &str) {
    eventually(label, || text(&session.call("read", json!({}))).contains(label));
}

/// Publishes three versions in turn, since a watch that works once may be lost by then.
#[track_caller]
fn assert_follows(site: &Site, file: &str, publish: impl Fn(&str)) {
    publish("first");
    let session = site.scripted_with(&["-c", file]).echoing();
    await_reason(&session, "first");
    for label in ["second", "third"] {
        publish(label);
        await_reason(&session, label);
    }
    session.proxy.wait_for_log("policy reloaded");
}

#[test]
fn a_write_in_place() {
    let site = Site::new("");
    assert_follows(&site, "policy.yaml", |label| site.write("policy.yaml", labelled(label)));
}

#[test]
fn a_rename() {
    let site = Site::new("");
    assert_follows(&site, "policy.yaml", |label| site.replace("policy.yaml", labelled(label)));
}

#[test]
fn a_delete_and_re_create() {
    let site = Site::new("");
    assert_follows(&site, "policy.yaml", |label| {
        fs::remove_file(site.path("policy.yaml")).unwrap();
        site.write("policy.yaml", labelled(label));
    });
}

#[test]
fn a_replaced_folder() {
    let site = Site::new("").with("live/policy.yaml", "");
    assert_follows(&site, "live/policy.yaml", |label| {
        site.write("staged/policy.yaml", labelled(label));
        rename(&site, "live", &format!("before-{label}"));
        rename(&site, "staged", "live");
    });
}

#[test]
fn a_config_maps_symlink_swap() {
    let site = Site::new("");
    symlink("..data/policy.yaml", site.path("mounted.yaml")).unwrap();
    assert_follows(&site, "mounted.yaml", |label| {
        let old = fs::canonicalize(site.path("..data"));
        site.write(&format!("..{label}/policy.yaml"), labelled(label));
        symlink(format!("..{label}"), site.path("..data_tmp")).unwrap();
        rename(&site, "..data_tmp", "..data");
        if let Ok(old) = old {
            fs::remove_dir_all(old).unwrap();
        }
    });
}

#[test]
fn a_replaced_plugin() {
    let site = Site::new("plugins: [{name: judge, path: lib/judge.wasm}]").with("lib/judge.wasm", "");
    assert_follows(&site, "policy.yaml", |label| {
        site.replace("lib/judge.wasm", wat::parse_str(guest::denying(label)).unwrap());
    });
}

#[test]
fn only_a_changed_plugin_is_compiled_again() {
    let site = Site::new("plugins: [{name: steady, path: steady.wat}, {name: edited, path: edited.wat}]")
        .with("steady.wat", guest::allowing())
        .with("edited.wat", guest::denying("first"));
    let session = site.scripted_with(&["--log-level", "debug"]).echoing();
    site.replace("edited.wat", guest::denying("second"));
    await_reason(&session, "second");
    session.proxy.reload();
    let compiled = |name: &str| session.proxy.logged(&format!("compiling the plugin {name}"));
    assert_eq!(["steady", "edited"].map(compiled), [1, 2]);
}

#[test]
fn plugins_come_and_go_in_a_folder() {
    let session = Site::new("plugins: [{dir: plugins.d}]").with("plugins.d/a.wat", guest::allowing()).serve();
    assert_eq!(session.judge("read", json!({})), "allowed");
    session.site.write("plugins.d/b.wat", guest::denying("Newcomer"));
    await_reason(&session, "Newcomer");
    fs::remove_file(session.site.path("plugins.d/b.wat")).unwrap();
    eventually("the plugin to go", || session.judge("read", json!({})) == "allowed");
}

#[test]
fn sighup_forces_a_reload() {
    let session = Site::new("").serve();
    session.proxy.reload();
    session.site.replace("policy.yaml", labelled("Forced"));
    session.proxy.reload();
    assert_eq!(session.judge("read", json!({})), "denied");
}

/// Breaks `file`, which holds `version("first")`, then mends it.
#[track_caller]
fn assert_survives(site: Site, file: &str, version: fn(&str) -> String, damage: impl Fn(&Site)) {
    let session = site.with(file, version("first")).serve();
    damage(&session.site);
    session.proxy.wait_for_log(KEPT);
    assert_mentions(text(&session.call("read", json!({}))), &["first"]);
    session.site.write(file, version("mended"));
    await_reason(&session, "mended");
}

#[test]
fn a_broken_policy_keeps_the_last_good_one() {
    for broken in ["", "tools: [", "version: '1'\ndefualt: deny"] {
        assert_survives(Site::new(""), "policy.yaml", labelled, |site| site.write("policy.yaml", broken));
    }
}

#[test]
fn a_missing_policy_keeps_the_last_good_one() {
    assert_survives(Site::new(""), "policy.yaml", labelled, |site| {
        fs::remove_file(site.path("policy.yaml")).unwrap();
    });
}

#[test]
fn a_broken_plugin_keeps_the_last_good_policy() {
    let site = Site::new("plugins: [{name: judge, path: judge.wat}]");
    assert_survives(site, "judge.wat", guest::denying, |site| site.write("judge.wat", "(module"));
}

#[test]
fn a_missing_plugin_folder_keeps_the_last_good_policy() {
    let site = Site::new("plugins: [{dir: plugins.d}]");
    assert_survives(site, "plugins.d/judge.wat", guest::denying, |site| rename(site, "plugins.d", "gone"));
}

#[test]
fn counters_survive_a_new_maximum_and_a_new_position() {
    for per in ["session", "global"] {
        let limit = |max: u32| format!("{{name: cap, rate_limit: {{max: {max}, window: 1h, per: {per}}}}}");
        let session = Site::new(&format!("tools: {{read: {{rules: [{}]}}}}", limit(2))).serve();
        assert_eq!(session.outcomes(&["read"; 3]), ["allowed", "allowed", "rate_limited"]);

        let rules = format!("{{name: new, rate_limit: 99/day}}, {}", limit(3));
        session.site.replace("policy.yaml", policy(&format!("tools: {{read: {{rules: [{rules}]}}}}")));
        session.proxy.reload();
        assert_eq!(session.outcomes(&["read"; 2]), ["allowed", "rate_limited"]);
    }
}

#[test]
fn a_call_in_flight_outlives_a_reload() {
    let session = Site::new("").scripted();
    session.client.send(call(1, "read", json!({})));
    let received = session.server.recv();
    session.site.replace("policy.yaml", labelled("Too late"));
    session.proxy.reload();
    session.server.answer(&received, json!({"content": []}));
    assert_eq!(outcome(&session.client.recv()), "allowed");
}

#[test]
fn the_client_hears_when_the_list_has_changed_and_only_then() {
    let session = Site::new("").serve();
    let list = request(1, "tools/list", json!({}));
    assert_eq!(names(&session.ask(list.clone())), ["read", "write", "delete"]);

    session.site.replace("policy.yaml", policy("description: the same tools"));
    session.proxy.reload();
    session.client.send(request(2, "ping", json!({})));
    assert_eq!(session.client.recv()["id"], 2);

    session.site.replace("policy.yaml", policy("hide: [delete]"));
    assert_eq!(session.client.recv()["method"], "notifications/tools/list_changed");
    assert_eq!(names(&session.ask(list)), ["read", "write"]);
}

/// A rule denies one of `left` and `right` and a plugin the other, and they swap in each version. So the
/// rules of one version with the plugins of the next would let a call through.
fn alternating(version: usize) -> String {
    let [by_rule, by_plugin] = if version.is_multiple_of(2) { ["left", "right"] } else { ["right", "left"] };
    policy(&format!(
        "description: version {version}
tools: {{{by_rule}: {{action: deny}}}}
plugins: [{{name: judge, path: judge.wat, tools: [{by_plugin}]}}]"
    ))
}

#[test]
fn a_thousand_reloads_lose_no_call_mix_no_versions_and_leak_no_memory() {
    let session =
        Site::new("").with("policy.yaml", alternating(0)).with("judge.wat", guest::denying("No")).serve();
    let Session { site, proxy, .. } = &session;
    let failed = AtomicBool::new(false);
    let reload = |versions: std::ops::Range<usize>| {
        for version in versions.take_while(|_| !failed.load(Ordering::Relaxed)) {
            site.replace("policy.yaml", alternating(version));
            proxy.reload();
        }
        proxy.memory("VmRSS")
    };

    let mut rounds = 0;
    let (warm, last) = thread::scope(|scope| {
        let reloader = scope.spawn(|| (reload(1..201), reload(201..1001)));
        while !reloader.is_finished() {
            let outcomes = session.outcomes(&["left", "right", "read"]);
            failed.store(outcomes != ["denied", "denied", "allowed"], Ordering::Relaxed);
            assert!(!failed.load(Ordering::Relaxed), "round {rounds}: {outcomes:?}");
            rounds += 1;
        }
        reloader.join().unwrap()
    });

    assert!(rounds > 0);
    assert_eq!(session.server.calls().len(), rounds);
    assert_eq!(proxy.logged(KEPT), 0);
    if let Some((warm, last)) = warm.zip(last) {
        assert!(last < warm + (8 << 20), "resident memory grew from {warm} bytes to {last}");
    }
}
