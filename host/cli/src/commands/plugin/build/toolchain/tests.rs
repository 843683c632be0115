#![cfg(unix)]

use serde_json::{Value, json};

use super::*;

const WRITE_MODULE: &str = r#"printf '\000asm' > "$0""#;

fn compile(folder: &Path, program: &str, build: Value) -> Result<()> {
    let needs = json!([{"program": program, "install": "Install a shell."}]);
    let recipe = serde_json::from_value(json!({"edit": "a", "needs": needs, "build": build})).unwrap();
    Toolchain { folder, recipe: &recipe }.compile(&folder.join("a.wasm"))
}

#[test]
fn a_step_must_succeed_and_write_a_module() {
    let folder = tempfile::tempdir().unwrap();
    let build = |script: &str| {
        compile(folder.path(), "sh", json!([{"run": ["sh", "-c", script, "{out}"], "hint": "Try this."}]))
    };
    build(WRITE_MODULE).unwrap();
    assert!(build(r#"echo half > "$0"; exit 1"#).unwrap_err().to_string().ends_with("Try this."));
    assert!(build(r#"echo text > "$0""#).unwrap_err().to_string().contains("no WebAssembly module"));
}

#[test]
fn a_missing_program_comes_with_what_to_install() {
    let folder = tempfile::tempdir().unwrap();
    let error = compile(folder.path(), "no-such-shell", json!([])).unwrap_err().to_string();
    assert_eq!(error, "`no-such-shell` is not on the PATH. Install a shell.");
}

#[test]
fn a_step_can_depend_on_whether_a_path_exists() {
    let folder = tempfile::tempdir().unwrap();
    let steps = json!([
        {"run": ["sh", "-c", "echo once >> installed"], "unless": "installed"},
        {"run": ["sh", "-c", "echo then >> installed"], "only_if": "a.wasm"},
        {"run": ["sh", "-c", WRITE_MODULE, "{out}"]},
    ]);
    compile(folder.path(), "sh", steps.clone()).unwrap();
    compile(folder.path(), "sh", steps).unwrap();
    assert_eq!(fs::read_to_string(folder.path().join("installed")).unwrap(), "once\nthen\n");
}
