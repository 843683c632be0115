//! `.rego` and `.cedar` files as plugin entries. The guests' own tests cover what each language decides.

use std::fs;

use serde_json::json;

use crate::harness::{Echo, Session, Site, assert_mentions, eventually, guest, policy, text};

struct Language {
    file: &'static str,
    /// Denies the tool `TOOL` with the reason "not today", and allows the others.
    source: &'static str,
    /// Has a mistake on its third line.
    mistaken: &'static str,
}

const REGO: Language = Language {
    file: "rules.rego",
    source: "package rules\n\ndeny contains \"not today\" if input.name == \"TOOL\"\n",
    mistaken: "package rules\n\ndeny contains \"not today\" if input.name == == 1\n",
};
const CEDAR: Language = Language {
    file: "rules.cedar",
    source: "permit(principal, action, resource);\n\
        @reason(\"not today\")\nforbid(principal, action, resource == Tool::\"TOOL\");\n",
    mistaken: "permit(principal, action, resource);\n\nforbid(principal, action resource);\n",
};

impl Language {
    fn denying(&self, tool: &str) -> String {
        self.source.replace("TOOL", tool)
    }
}

#[track_caller]
fn await_outcomes(session: &Session<Echo>, outcomes: [&str; 2]) {
    eventually(&format!("{outcomes:?}"), || session.outcomes(&["read", "write"]) == outcomes);
}

/// One site goes through all of this, because a debug build takes long to compile a guest.
fn is_a_plugin_like_any_other(language: &Language) {
    let file = &format!("rules/{}", language.file);
    let windows = format!("\u{feff}{}", language.denying("write").replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let site =
        Site::new("plugins: [{dir: rules}]").with(file, utf16).with("rules/own_test.rego", "package t");
    let session = site.scripted_with(&["--log-level", "debug"]).echoing();
    assert_eq!(session.judge("read", json!({})), "allowed");
    assert_mentions(text(&session.call("write", json!({}))), &["not today"]);

    site.write(file, language.denying("read"));
    await_outcomes(&session, ["denied", "allowed"]);
    assert_eq!(session.proxy.logged("compiling the plugin"), 1);

    site.write(file, language.mistaken);
    session.proxy.wait_for_log(&format!("{}:3:", language.file));
    assert_eq!(session.outcomes(&["read", "write"]), ["denied", "allowed"]);
    assert_mentions(&site.validate().exited(1), &[&format!("{}:3:", language.file)]);

    fs::remove_file(site.path(file)).unwrap();
    session.proxy.wait_for_log("the plugin rules has gone; it stays in force");
    await_outcomes(&session, ["allowed", "allowed"]);

    let pinned = |hash: &str| {
        site.write("policy.yaml", policy(&format!("plugins: [{{path: {file}, sha256: \"{hash}\"}}]")));
        site.validate()
    };
    site.write(file, language.denying("read"));
    let hash = sha256(&language.denying("read"));
    assert_mentions(&pinned(&"0".repeat(64)).exited(1), &[&hash]);
    pinned(&hash).exited(0);
}

fn sha256(text: &str) -> String {
    use sha2::{Digest, Sha256};
    hex::encode(Sha256::digest(text))
}

#[test]
fn a_rego_file_is_a_plugin_like_any_other() {
    is_a_plugin_like_any_other(&REGO);
}

#[test]
fn a_cedar_file_is_a_plugin_like_any_other() {
    is_a_plugin_like_any_other(&CEDAR);
}

#[test]
fn a_source_that_is_not_text_is_refused_at_its_line() {
    let site = Site::new("plugins: [{path: rules.rego}]").with("rules.rego", b"package rules\n# caf\xe9\n");
    assert_mentions(&site.validate().exited(1), &["rules.rego:2:", "UTF-8"]);
}

#[test]
fn what_opa_builds_is_refused_with_the_advice_to_name_the_source() {
    let module = guest::module("", r#"(global (export "opa_wasm_abi_version") i32 (i32.const 1))"#);
    for (name, content) in [("policy.wasm", module.as_bytes()), ("bundle.tar.gz", b"\x1f\x8b\x08\0")] {
        let site = Site::new(&format!("plugins: [{{path: {name}}}]")).with(name, content);
        assert_mentions(&site.validate().exited(1), &["opa build", "name the .rego file"]);
    }
}
