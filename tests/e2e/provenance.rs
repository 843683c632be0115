//! `status` and the audit log say which plugins ran, and how they changed.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::harness::{Registry, Signer, Site, assert_mentions, guest, policy, wait_for};

const GUARDED: &str = "plugins: [{path: guard.wat}]";
const DOWNGRADE: &str = "downgraded the plugin guard from 2.0 to 1.0";

/// A plugin that claims this version and gives this decision.
fn guard(version: &str, decision: &str) -> String {
    let hooks = r#"(func (export "describe") (param i32) (call $say))
        (func (export "evaluate") (param i32) (call $verdict))"#;
    let verdict = format!(r#"{{\"decision\":\"{decision}\"}}"#);
    let length = verdict.replace('\\', "").len();
    let items = format!(
        r#"(data (i32.const 4096) "{verdict}")
        (func $verdict (call $write (i32.const 4096) (i32.const {length}))) {hooks}"#
    );
    guest::module(&json!({"version": version}).to_string(), &items)
}

fn guarded() -> Site {
    Site::new(GUARDED).with("guard.wat", guard("2.0", "deny"))
}

/// Waits for a running proxy of which `holds` is true, and returns what `status --json` says of it.
#[track_caller]
fn listed(site: &Site, holds: impl Fn(&Value) -> bool) -> Value {
    wait_for("the proxy's status", || {
        let status: Value = serde_json::from_str(&site.run(&["status", "--json"]).stdout).unwrap();
        status["proxies"].as_array().unwrap().iter().find(|proxy| holds(proxy)).cloned()
    })
}

#[track_caller]
fn running(site: &Site, version: &str) -> Value {
    listed(site, |proxy| proxy["provenance"][0]["version"] == version)
}

/// Waits for a record of this event that has this field.
#[track_caller]
fn recorded(site: &Site, event: &str, field: &str) -> Value {
    wait_for("the record", || {
        let log = site.run(&["log", "--json"]);
        log.json_lines().find(|record| record["event"] == event && !record[field].is_null())
    })
}

#[test]
fn a_downgrade_stands_out_until_it_is_undone() {
    let session = guarded().serve();
    let site = &session.site;
    assert_eq!(session.judge("read", json!({})), "denied");
    assert_eq!(recorded(site, "start", "provenance")["provenance"], running(site, "2.0")["provenance"]);

    let older = guard("1.0", "allow");
    site.write("guard.wat", &older);

    let (record, hash) = (recorded(site, "reload", "changes"), hex::encode(Sha256::digest(&older)));
    assert_eq!(session.judge("read", json!({})), "allowed");
    let part =
        ["kind", "name", "version", "sha256", "source", "signer"].map(|key| &record["provenance"][0][key]);
    assert_eq!(json!(part), json!(["plugin", "guard", "1.0", hash, "guard.wat", null]));
    let change = ["change", "from", "to", "warning"].map(|key| &record["changes"][0][key]);
    assert_eq!(json!(change), json!(["downgraded", "2.0", "1.0", true]));
    session.proxy.wait_for_log(&format!("this reload {DOWNGRADE}"));
    assert_mentions(&site.run(&["log"]).exited(0), &["plugin guard 2.0", &format!("WARNING: {DOWNGRADE}")]);
    running(site, "1.0");
    let status = site.run(&["status"]).exited(0);
    assert!(status.starts_with("DOWNGRADED"), "{status}");
    assert_mentions(
        &status,
        &[DOWNGRADE, &format!("guard 1.0  sha256 {hash:.12}  from guard.wat  unsigned")],
    );

    site.write("guard.wat", guard("2.1", "deny"));

    running(site, "2.1");
    let status = site.run(&["status"]).exited(0);
    assert!(!status.contains("DOWNGRADED"), "{status}");
    assert_mentions(&status, &[DOWNGRADE, "upgraded the plugin guard from 1.0 to 2.1"]);
}

#[test]
fn a_downgrade_between_runs_is_recorded_once_and_stays_in_the_status() {
    let site = guarded();
    let run = |version: &str| {
        let session = site.serve();
        let own = |proxy: &Value| proxy["pid"] == session.proxy.id();
        listed(&site, |proxy| own(proxy) && proxy["provenance"][0]["version"] == version)["changes"].clone()
    };
    assert_eq!(run("2.0"), json!([]));
    site.write("guard.wat", guard("1.0", "allow"));

    let changes = run("1.0");

    assert_eq!((&changes[0]["summary"], &changes[0]["alarm"]), (&json!(DOWNGRADE), &json!(true)));
    assert_eq!(run("1.0"), changes);
    assert_eq!(recorded(&site, "start", "changes")["changes"][0]["summary"], DOWNGRADE);
    assert_eq!(site.run(&["log"]).exited(0).matches(DOWNGRADE).count(), 1);
}

#[test]
fn a_bundle_and_its_plugin_name_their_reference_and_signer() {
    let (registry, signer) = (Registry::start(), Signer::new());
    let publish = |created: &str, version: &str| {
        let files = [("baseline.yaml", &*policy(GUARDED)), ("guard.wat", &*guard(version, "deny"))];
        let digest = registry.put_policy("acme/baseline:staged", &files, created);
        signer.sign(&registry, "acme/baseline", &digest);
        registry.tag("acme/baseline:stable", &digest);
        digest
    };
    publish("2026-01-01T00:00:00Z", "2.0");
    let reference = registry.reference("acme/baseline:stable");
    let body = format!("include: [team.yaml, {{oci: '{reference}', signed_by: acme.pub, follow: 1s}}]");
    let session =
        Site::new(&body).with("acme.pub", signer.public_key()).with("team.yaml", policy("")).serve();
    running(&session.site, "2.0");

    let digest = publish("2026-01-02T00:00:00Z", "1.0");

    let record = recorded(&session.site, "reload", "changes");
    let column = |list: &str, key: &str| -> Value {
        record[list].as_array().unwrap().iter().map(|item| item[key].clone()).collect()
    };
    assert_eq!(
        column("provenance", "name"),
        json!(["guard", "team.yaml", registry.reference("acme/baseline")])
    );
    assert_eq!(
        column("provenance", "source"),
        json!([format!("{reference}#guard.wat"), "team.yaml", reference])
    );
    assert_eq!(column("provenance", "manifest"), json!([digest, null, digest]));
    let key = pem_fingerprint(&signer.public_key());
    assert_eq!(column("provenance", "signer"), json!([key, null, key]));
    assert_eq!(column("changes", "change"), json!(["downgraded", "upgraded"]));
}

fn pem_fingerprint(pem: &str) -> String {
    let body: String = pem.lines().filter(|line| !line.starts_with("-----")).collect();
    format!("sha256:{}", hex::encode(Sha256::digest(BASE64_STANDARD.decode(body).unwrap())))
}

#[test]
fn a_failed_reload_records_what_stays_in_force() {
    let session = guarded().serve();
    running(&session.site, "2.0");

    session.site.write("policy.yaml", policy("plugins: [{path: missing.wat}]"));

    let record = recorded(&session.site, "reload", "error");
    assert_eq!((&record["provenance"][0]["version"], &record["changes"]), (&json!("2.0"), &Value::Null));
}

#[test]
fn a_plugins_version_stays_text() {
    let session = guarded().serve();
    running(&session.site, "2.0");

    session.site.write("guard.wat", guard("3\x1b[2J\nforged", "deny"));

    listed(&session.site, |proxy| proxy["changes"][0]["change"] == "version");
    session.proxy.wait_for_log("policy reloaded");
    let [status, log] = ["status", "log"].map(|command| session.site.run(&[command]).exited(0));
    for shown in [status, log, session.proxy.stderr()] {
        assert!(
            shown.contains("forged") && !shown.contains('\x1b') && !shown.contains("\nforged"),
            "{shown}"
        );
    }
}
