//! The bundled guards, compiled once for all tests. A debug build takes seconds for each.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const POLICY: &str = "version: '1'
plugins:
  - {builtin: shell-guard, settings: {read_only: true}}
  - {builtin: flow-guard, settings: {sources: [a], sinks: [b]}}
  - builtin: path-guard
  - builtin: url-guard
  - builtin: sql-guard
  - builtin: redact-secrets
";

static CACHE: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut build = DefaultHasher::new();
    include_str!("../../../plugins/dist/sources.sha256").hash(&mut build);
    let state = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("guards-{:x}", build.finish()));
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("policy.yaml"), POLICY).unwrap();
    let mut validate = Command::new(env!("CARGO_BIN_EXE_callgate"));
    validate.current_dir(&folder).args(["validate", "-c", "policy.yaml", "--state-dir"]).arg(&state);
    let output = validate.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    state.join("cache")
});

/// Fills a plugin cache that does not exist yet.
pub(super) fn fill(cache: &Path) {
    if fs::create_dir(cache).is_ok() {
        for entry in fs::read_dir(&*CACHE).unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), cache.join(entry.file_name())).unwrap();
        }
    }
}
