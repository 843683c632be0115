//! `push` and `pull`: what is published, and that the entry which `pull` prints works as it stands.

use serde_json::{Value, json};

use crate::harness::{Behaviour, Registry, Signer, Site, assert_mentions, guest, policy};

const CREATED: &str = "2026-01-01T00:00:00Z";

#[test]
fn a_pushed_plugin_is_pulled_and_its_pinned_entry_works_while_the_registry_is_down() {
    let registry = Registry::start();
    let reference = registry.reference("acme/pii:stable");
    let module = plugin(json!({"name": "pii", "version": "1.4.0", "needs": ["state"]}));
    let digest = push(&Site::new("").with("pii.wasm", module), &["pii.wasm", &reference]);
    let annotations = &registry.manifest("acme/pii:stable")["annotations"];
    assert_eq!(annotations["org.opencontainers.image.version"], "1.4.0");

    let user = Site::new("");
    let shown = user.run(&["pull", &reference]).exited(0);
    assert_mentions(
        &shown,
        &["1.4.0", "No signature was checked", &format!("{reference}@{digest}"), "may: [state]"],
    );
    registry.set(Behaviour::Down);
    user.write("policy.yaml", policy(entry_in(&shown)));
    assert_mentions(&user.validate().exited(0), &["1 plugin"]);
}

#[test]
fn the_guide_shows_the_entries_that_pull_prints_for_a_signed_plugin_and_baseline() {
    let guide = include_str!("../../docs/sharing.md");
    let blocks: Vec<&str> = guide.split("```").filter_map(|block| block.strip_prefix("yml\n")).collect();
    let (registry, signer) = (Registry::start(), Signer::new());
    let publisher = Site::new("").with("no-rm.wasm", plugin(json!({}))).with("baseline.yaml", blocks[1]);

    for (source, repository, block) in [
        (&["no-rm.wasm"][..], "acme/no-rm", blocks[0]),
        (&["-c", "baseline.yaml"], "security/baseline", blocks[2]),
    ] {
        let reference = registry.reference(&format!("{repository}:stable"));
        let digest = push(&publisher, &[source, &[&reference]].concat());
        let user = Site::new("")
            .with("cosign.pub", format!("\u{feff}{}", signer.public_key().replace('\n', "\r\n")));
        let pull = ["pull", &reference, "--signed-by", "cosign.pub"];
        assert!(!user.run(&pull).exited(1).contains("oci:"));

        signer.sign(&registry, repository, &digest);
        let shown = user.run(&pull).exited(0);
        let lines = entry_in(&shown).lines().map(|line| line.split('#').next().unwrap().trim_end());
        let entry = lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
        assert_eq!(entry, block.trim_end().replace("registry.example.com/", &registry.reference("")));
        user.write("policy.yaml", policy(&entry));
        assert_mentions(&user.validate().exited(0), &["1 plugin"]);
    }
}

#[test]
fn a_policy_is_published_with_the_files_that_it_reads_and_no_others() {
    let registry = Registry::start();
    let reference = registry.reference("security/base:2.0");
    let team = "tools:\n  pay:\n    rules: [{name: known, conditions: [{path: args.to, op: in, value_from: ../known.txt}]}]";
    let publisher = Site::new("include: [\"teams/*.yaml\"]\nplugins: [{dir: plugins, may: [state]}]")
        .with("teams/pay.yaml", policy(team))
        .with("known.txt", "ana\n")
        .with("plugins/one.wasm", plugin(json!({"needs": ["state"]})))
        .with("plugins/notes.md", "not a plugin")
        .with("cosign.key", "private");
    push(&publisher, &["-c", "policy.yaml", &reference]);

    let user = Site::new("");
    let facts = pull_json(&user, &[&reference]);
    assert_eq!(facts["files"], json!(["policy.yaml", "known.txt", "plugins/one.wasm", "teams/pay.yaml"]));
    assert_eq!((&facts["version"], &facts["entry"]["may"]), (&json!("2.0"), &json!(["state"])));
    user.write("policy.yaml", policy(&format!("include: [{}]", facts["entry"])));
    user.run(&["check", "-c", "policy.yaml", "pay", r#"{"to": "ana"}"#]).exited(0);
    assert_mentions(
        &user.run(&["check", "-c", "policy.yaml", "pay", r#"{"to": "bo"}"#]).exited(1),
        &["known"],
    );
}

#[test]
fn nothing_is_sent_if_followers_could_not_load_it() {
    let registry = Registry::start();
    let reference = registry.reference("acme/any:1");
    let site = Site::new("")
        .with("outside.wasm", plugin(json!({})))
        .with("cut.wasm", &plugin(json!({}))[..40])
        .with("base/climbs.yaml", policy("plugins: [{path: ../outside.wasm}]"))
        .with("base/servers.yaml", policy("servers: {files: {command: files}}"));
    for (source, cause) in [
        (&["policy.yaml"][..], "push -c POLICY"),
        (&["cut.wasm"], "cannot be used"),
        (&["missing.wasm"], "cannot read"),
        (&["-c", "base/climbs.yaml"], "folder"),
        (&["-c", "base/servers.yaml"], "`servers`"),
    ] {
        assert_mentions(&site.run(&[&["push"], source, &[&reference]].concat()).exited(1), &[cause]);
    }
    assert_eq!(registry.requests(), Vec::<String>::new());
}

#[test]
fn a_secret_stops_a_push_and_is_not_shown() {
    let registry = Registry::start();
    let reference = registry.reference("security/base:1");
    let secret = concat!("AKIA", "Q3EGRZ4T6MZXK7BW");
    let site = Site::new(&format!("hide: [drop]\n# {secret}"));
    let refusal = site.run(&["push", "-c", "policy.yaml", &reference]).exited(1);
    assert_mentions(&refusal, &["policy.yaml:3", "--allow-secrets"]);
    assert!(!refusal.contains(secret) && registry.requests().is_empty(), "{refusal}");
    push(&site, &["-c", "policy.yaml", &reference, "--allow-secrets"]);
}

#[test]
fn a_signed_copy_that_cannot_be_followed_is_pinned() {
    let (registry, signer) = (Registry::start(), Signer::new());
    registry.put_plugin("acme/pii:1", &plugin(json!({})), CREATED);
    let mut manifest = registry.manifest("acme/pii:1");
    manifest["annotations"] = json!({});
    let digest = registry.put_manifest("acme/pii:2", &manifest);
    signer.sign(&registry, "acme/pii", &digest);

    let (user, reference) =
        (Site::new("").with("my key.pub", signer.public_key()), registry.reference("acme/pii:2"));
    let facts = pull_json(&user, &[&reference, "--signed-by", "my key.pub"]);
    assert_eq!(facts["entry"], json!({"oci": format!("{reference}@{digest}"), "signed_by": "my key.pub"}));
}

#[test]
fn a_plugins_own_text_cannot_add_a_line_to_what_pull_shows() {
    let registry = Registry::start();
    registry.put_plugin(
        "acme/pii:1",
        &plugin(json!({"description": "fine\nsigner trusted\u{1b}[2J"})),
        CREATED,
    );
    let shown = Site::new("").run(&["pull", &registry.reference("acme/pii:1")]).exited(0);
    assert_mentions(&shown, &["signer trusted"]);
    assert!(!shown.contains("\nsigner") && !shown.contains('\u{1b}'), "{shown}");
}

/// A binary module that allows every call, and describes itself with `about`.
fn plugin(about: Value) -> Vec<u8> {
    let hooks = r#"(func (export "evaluate") (param i32) (call $allow)) (func (export "describe") (param i32) (call $say))"#;
    wat::parse_str(guest::module(&about.to_string(), hooks)).unwrap()
}

/// Returns the digest, from a standard output that holds only the pinned reference.
#[track_caller]
fn push(site: &Site, args: &[&str]) -> String {
    let run = site.run(&[&["push"], args].concat());
    run.exited(0);
    let (name, digest) = run.stdout.trim_end().split_once('@').unwrap();
    assert!(
        args.iter().any(|arg| arg.starts_with(&format!("{name}:"))) && digest.len() == 71,
        "{}",
        run.stdout
    );
    digest.to_owned()
}

#[track_caller]
fn pull_json(site: &Site, args: &[&str]) -> Value {
    site.run(&[&["pull", "--json"], args].concat()).json(0)
}

fn entry_in(shown: &str) -> &str {
    shown.split_once("\n\n").unwrap().1
}
