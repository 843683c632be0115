//! `callgate plugin run`, `inspect` and `list`.

use serde_json::{Value, json};

use super::guest::{ALLOW, Kind, say, when};
use super::site;
use crate::harness::{Site, assert_mentions};

for_both_kinds!(
    run_shows_the_verdict_logs_time_and_memory,
    run_exits_by_the_verdict,
    run_takes_state_and_a_result,
    inspect_tells_what_a_module_is,
);

#[track_caller]
fn plugin(site: &Site, args: &[&str], code: i32) -> Value {
    site.run(&[&["plugin"][..], args, &["--json"]].concat()).json(code)
}

fn run_shows_the_verdict_logs_time_and_memory(kind: Kind) {
    let site = site("", &kind.evaluating(&format!("(call $print «hello\n») {ALLOW}")));
    let report = plugin(&site, &["run", "judge.wat", "read", "{}", "--repeat", "3"], 0);
    assert_eq!(report["verdict"]["decision"], "allow");
    assert_mentions(&report["logs"].to_string(), &["hello"]);
    assert!(report["time_us"].is_number() && report["load_ms"].is_number(), "{report}");
    assert!(report["memory_bytes"].as_u64().unwrap() >= 2 << 20, "{report}");
    assert_mentions(&site.run(&["plugin", "run", "judge.wat"]).exited(0), &["allow", "hello"]);
}

fn run_exits_by_the_verdict(kind: Kind) {
    let [deny, ask] = ["deny", "require_approval"].map(|decision| say(json!({"decision": decision})));
    let site = site("", &kind.evaluating(&when("delete", &deny, &when("write", &ask, "(unreachable)"))));
    assert_eq!(plugin(&site, &["run", "judge.wat", "delete"], 1)["verdict"]["decision"], "deny");
    assert_eq!(plugin(&site, &["run", "judge.wat", "write"], 3)["verdict"]["decision"], "require_approval");
    assert_mentions(&plugin(&site, &["run", "judge.wat", "read"], 1)["error"].to_string(), &["unreachable"]);
}

fn run_takes_state_and_a_result(kind: Kind) {
    let censor = kind.inspecting(&when("secret", &say(json!({"decision": "deny"})), ALLOW));
    let site = site("", &kind.counter()).with("censor.wat", censor);
    assert_eq!(plugin(&site, &["run", "judge.wat", "read", "--state", "41"], 0)["verdict"]["state"], 42);
    plugin(&site, &["run", "censor.wat", "read", "--result", r#"{"a":"public"}"#], 0);
    plugin(&site, &["run", "censor.wat", "read", "--result", r#"{"a":"secret"}"#], 1);
}

fn inspect_tells_what_a_module_is(kind: Kind) {
    let description =
        json!({"name": "tally", "version": "1.2.3", "description": "Counts", "needs": ["state"]});
    let module = kind.with(&[("evaluate", ALLOW), ("inspect", ALLOW), ("describe", &say(&description))]);
    let binary = wat::parse_str(module).unwrap();
    let report = plugin(&Site::new("").with("tally.wasm", &binary), &["inspect", "tally.wasm"], 0);
    let (name, import) = match kind {
        Kind::Core => ("core", "fd_write"),
        Kind::Component => ("component", "wasi:cli/stderr"),
    };
    assert_eq!(report["kind"], name);
    assert_eq!(report["size"], binary.len());
    for key in ["name", "version", "description", "needs"] {
        assert_eq!(report[key], description[key]);
    }
    assert_mentions(&report["hooks"].to_string(), &["evaluate", "inspect"]);
    assert_mentions(&report["imports"].to_string(), &[import]);
    let pinned = site(&format!("may: [state], sha256: {}", report["sha256"]), "").with("judge.wat", binary);
    pinned.validate().exited(0);
}

#[test]
fn run_takes_a_bundled_plugin_and_its_settings() {
    for (command, code) in [("ls", 0), ("touch a", 1)] {
        let arguments = json!({"command": command}).to_string();
        let args = ["run", "shell-guard", "run", &arguments, "--settings", r#"{"allow":["ls"]}"#];
        assert!(plugin(&Site::new(""), &args, code)["verdict"].is_object());
    }
}

#[test]
fn list_names_the_bundled_plugins() {
    let names = ["shell-guard", "path-guard", "url-guard", "sql-guard", "redact-secrets", "flow-guard"];
    assert_mentions(&Site::new("").run(&["plugin", "list"]).exited(0), &names);
}
