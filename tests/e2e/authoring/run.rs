//! `plugin run`, `plugin inspect` and the projects that need no build.

use serde_json::json;

use super::looking_up;
use crate::harness::{Site, assert_mentions, guest};

const RULES: &str = r#"package mine

deny contains sprintf("%s of %s at %d pays %s under %d", [
    input.caller.id, input.caller.groups[0], input.time_ms, data.customers[0].name, data.cap,
]) if input.name == "pay"
"#;

#[test]
fn a_run_takes_a_caller_a_time_settings_and_data() {
    let site = Site::new("")
        .with("rules.rego", RULES)
        .with("settings.yaml", "cap: 7")
        .with("customers.csv", "id,name\r\n1,Acme\r\n");
    let run = site.run(&[
        "plugin",
        "run",
        "rules.rego",
        "pay",
        r#"--caller={"id": "ana", "groups": ["finance"]}"#,
        "--time=2026-03-02T09:00:00+09:00",
        "--settings-file=settings.yaml",
        "--data=customers=customers.csv",
    ]);
    assert_mentions(&run.exited(1), &["ana of finance at 1772409600000 pays Acme under 7"]);
}

#[test]
fn a_mistake_in_a_file_of_settings_or_data_is_named() {
    let site =
        Site::new("").with("a.wat", guest::allowing()).with("bad.json", "{\n\"a\": }").with("a.txt", "x");
    let run = |flags: &[&str]| site.run(&[&["plugin", "run", "a.wat"], flags].concat()).exited(1);
    assert_mentions(&run(&["--settings-file=bad.json"]), &["bad.json:2"]);
    assert_mentions(&run(&["--data=a=none.csv"]), &["cannot read none.csv"]);
    assert_mentions(&run(&["--data=a=a.txt", r#"--settings={"a": 1}"#]), &["already have the key"]);
}

#[test]
fn a_run_follows_lookups() {
    let lookup = json!({"customer": {"service": "billing", "path": "customers/42"}});
    let site = Site::new("").with("a.wat", looking_up(&lookup));
    let found = json!({"billing/customers/42": {"status": 200, "body": "x".repeat(2000)}}).to_string();
    assert_mentions(&site.run(&["plugin", "run", "a.wat", "--found", &found]).exited(0), &["allow"]);
    assert_mentions(&site.run(&["plugin", "run", "a.wat"]).exited(1), &["billing/customers/42", "found"]);
}

#[test]
fn a_rego_or_cedar_project_passes_its_cases_with_no_toolchain() {
    for language in ["rego", "cedar"] {
        let site = Site::new("");
        let steps = site.run(&["plugin", "new", "mine", "--lang", language]).exited(0);
        assert!(steps.contains("callgate test") && !steps.contains(".wasm"), "{steps}");
        assert_mentions(&site.run(&["plugin", "build", "mine"]).exited(0), &["passed", "needs no build"]);

        let rules = format!("mine/rules.{language}");
        let size = std::fs::metadata(site.path(&rules)).unwrap().len();
        let facts = site.run(&["plugin", "inspect", &rules, "--json"]).exited(0);
        assert_mentions(&facts, &[&format!(r#""kind":"{language}""#), &format!(r#""size":{size}"#)]);

        site.write(&rules, "\n}{");
        assert_mentions(&site.run(&["plugin", "build", "mine"]).exited(1), &[&format!("{rules}:2")]);
        assert_mentions(&site.run(&["plugin", "run", &rules]).exited(1), &[&format!("{rules}:2")]);
    }
}
