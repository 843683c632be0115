#![cfg(unix)]

use serde_json::{Value, json};

use super::*;

const WRITE_MODULE: &str = r#"printf '\000asm' > "$0""#;

fn project(folder: &Path, build: Value) -> Project {
    let needs = json!([{"program": "sh", "install": "Install a shell."}]);
    let recipe = serde_json::from_value(json!({"edit": "a", "needs": needs, "build": build})).unwrap();
    Project { folder: folder.to_owned(), module: "a.wasm".into(), recipe }
}

#[test]
fn a_failed_build_keeps_the_last_module() {
    let folder = tempfile::tempdir().unwrap();
    let build = |script: &str| {
        project(folder.path(), json!([{"run": ["sh", "-c", script, "{out}"], "hint": "Try this."}])).build()
    };
    build(WRITE_MODULE).unwrap();
    assert!(build(r#"echo half > "$0"; exit 1"#).unwrap_err().to_string().ends_with("Try this."));
    assert!(build(r#"echo text > "$0""#).unwrap_err().to_string().contains("no WebAssembly module"));
    assert_eq!(fs::read(folder.path().join("a.wasm")).unwrap(), b"\0asm");
}

#[test]
fn a_missing_program_comes_with_what_to_install() {
    let folder = tempfile::tempdir().unwrap();
    let mut project = project(folder.path(), json!([]));
    project.recipe.needs[0].program = "no-such-shell".into();
    let error = project.build().unwrap_err().to_string();
    assert_eq!(error, "`no-such-shell` is not on the PATH. Install a shell.");
}

#[test]
fn a_step_is_skipped_once_its_path_exists() {
    let folder = tempfile::tempdir().unwrap();
    let steps = json!([
        {"run": ["sh", "-c", "echo once >> installed"], "unless": "installed"},
        {"run": ["sh", "-c", WRITE_MODULE, "{out}"]},
    ]);
    let project = project(folder.path(), steps);
    project.build().unwrap();
    project.build().unwrap();
    assert_eq!(fs::read_to_string(folder.path().join("installed")).unwrap(), "once\n");
}

#[test]
fn only_an_edit_changes_the_sources() {
    let folder = tempfile::tempdir().unwrap();
    let write = |path: &str, text: &str| {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        Sources::read(folder.path())
    };
    let first = write("src/lib.rs", "one");
    for path in ["src/lib.rs", "src/.lib.rs.swp", "a.wasm", "target/a.d", "policy.yaml"] {
        assert_eq!(write(path, "one"), first, "{path}");
    }
    assert_ne!(write("src/lib.rs", "two"), first);
}
