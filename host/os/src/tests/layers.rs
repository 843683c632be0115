//! Holds the crates' manifests against the table in `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

const PAGE: &str = include_str!("../../../../docs/architecture.md");

/// Each crate's level, from rows such as ``| 3 | `host/gate` | ...``.
fn levels() -> BTreeMap<&'static str, u8> {
    let row = |line: &'static str| {
        let mut cells = line.split('|').skip(1).map(str::trim);
        let level = cells.next()?.parse().ok()?;
        Some((cells.next()?.strip_prefix("`host/")?.strip_suffix('`')?, level))
    };
    PAGE.lines().filter_map(row).collect()
}

/// The host crates that a manifest names, in any section and any form.
fn named<'a>(manifest: &'a str, own: &str) -> BTreeSet<&'a str> {
    let words = manifest.split(|c: char| !c.is_alphanumeric() && c != '-');
    words.filter_map(|word| word.strip_prefix("callgate-")).filter(|name| *name != own).collect()
}

fn not_below<'a>(own: &str, manifest: &'a str) -> Vec<&'a str> {
    let levels = levels();
    let is_below = |name: &str| levels.get(name).is_some_and(|level| *level < levels[own]);
    named(manifest, own).into_iter().filter(|name| !is_below(name)).collect()
}

#[test]
fn a_crate_depends_only_on_lower_levels() {
    let host = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let mut crates = BTreeSet::new();
    for entry in fs::read_dir(host).unwrap().map(Result::unwrap) {
        let Ok(manifest) = fs::read_to_string(entry.path().join("Cargo.toml")) else { continue };
        let name = entry.file_name().into_string().unwrap();
        assert!(levels().contains_key(name.as_str()), "give host/{name} a row in docs/architecture.md");
        let wrong = not_below(&name, &manifest);
        assert!(wrong.is_empty(), "host/{name} depends on {wrong:?}, which docs/architecture.md forbids");
        crates.insert(name);
    }
    assert_eq!(crates, levels().into_keys().map(String::from).collect());
}

#[test]
fn a_dependency_upwards_or_sideways_is_found() {
    let manifest = r#"
        name = "callgate-gate"
        callgate-mcp.workspace = true
        callgate-proxy = { workspace = true }
        [dev-dependencies.callgate-upstream]
    "#;
    assert_eq!(not_below("gate", manifest), ["proxy", "upstream"]);
}
