//! Decides whether a path names a secret or a copy of one, and not a template or source code with a like name.

mod lists;

use std::sync::LazyLock;

use crate::backups::originals;
use crate::location::{Location, Volume};
use crate::names::{TEMPLATE_WORDS, is_source};
use crate::pattern::{GlobSet, Reach};
use crate::request::Access;

const DATA_EXTENSIONS: [&str; 7] = ["env", "json", "yaml", "yml", "toml", "ini", "tfvars"];
/// Under these, a folder called `secrets` is a module.
const SOURCE_FOLDERS: [&str; 12] = [
    "src",
    "lib",
    "pkg",
    "internal",
    "cmd",
    "packages",
    "crates",
    "node_modules",
    "vendor",
    "docs",
    "test",
    "tests",
];

static STORES: LazyLock<GlobSet> = LazyLock::new(|| GlobSet::new(lists::STORES));
static KEYS: LazyLock<GlobSet> = LazyLock::new(|| GlobSet::new(lists::KEYS));
static SETTINGS: LazyLock<GlobSet> = LazyLock::new(|| GlobSet::new(lists::SETTINGS));
static FOLDERS: LazyLock<GlobSet> = LazyLock::new(|| GlobSet::new(lists::FOLDERS));
static SYSTEM: LazyLock<GlobSet> = LazyLock::new(|| GlobSet::new(lists::SYSTEM));

/// The glob that a folded path is inside, or else one that it is above. Its last `depth` names lie below its root.
pub(crate) fn find(path: &Location, depth: usize, access: Access) -> Option<(&'static str, Reach)> {
    let names = path.names.as_slice();
    let system = SYSTEM.find(names).filter(|_| path.volume != Volume::Unknown);
    let Some((last, folders)) = names.split_last() else { return system };
    let earlier = originals(last);
    let original = earlier.last().unwrap_or(last);
    let (is_template, is_source) = (is_template(last) || is_template(original), is_source(original));

    let restored = restored_paths(folders, last, &earlier);
    let found = [names].into_iter().chain(restored.iter().map(Vec::as_slice)).flat_map(|names| {
        let (folders, file) = names.split_at(names.len() - 1);
        // A harmless name exempts itself, but not its folders. Source code exempts both, as in `kubeconfig/load.go`.
        let keys = if is_public(original) { folders } else { names };
        let settings =
            match (is_template || original.ends_with(".d.ts") || original.ends_with(".md"), is_source) {
                (true, true) => &[],
                (true, false) => folders,
                (false, true) => file,
                (false, false) => names,
            };
        [STORES.find(names), KEYS.find(keys).filter(|_| !is_source), SETTINGS.find(settings)]
    });
    let in_folder = || {
        let below_root = names.get(names.len().saturating_sub(depth)..)?;
        let is_code = is_source || below_root.iter().any(|name| SOURCE_FOLDERS.contains(&name.as_str()));
        let is_harmless =
            is_template || is_public(original) || last.starts_with(".git") || access == Access::List;
        FOLDERS.find(below_root).filter(|_| !is_code && !is_harmless)
    };
    found.chain([system, in_folder()]).flatten().min_by_key(|(_, reach)| *reach != Reach::Inside)
}

/// The paths that a path may be a copy of. `earlier` are the originals of its last name.
fn restored_paths(folders: &[String], last: &String, earlier: &[String]) -> Vec<Vec<String>> {
    if earlier.is_empty() && folders.iter().all(|name| originals(name).is_empty()) {
        return Vec::new();
    }
    let folders: Vec<_> =
        folders.iter().map(|name| originals(name).pop().unwrap_or_else(|| name.clone())).collect();
    [last].into_iter().chain(earlier).map(|name| [&folders, std::slice::from_ref(name)].concat()).collect()
}

pub(crate) fn prepare() {
    for set in [&STORES, &KEYS, &SETTINGS, &FOLDERS, &SYSTEM] {
        LazyLock::force(set);
    }
}

pub(crate) fn globs() -> impl Iterator<Item = &'static str> {
    [lists::STORES, lists::KEYS, lists::SETTINGS, lists::FOLDERS, lists::SYSTEM]
        .into_iter()
        .flatten()
        .copied()
}

/// A public key, or a bundle that by convention has only certificates.
fn is_public(name: &str) -> bool {
    let (stem, extension) = name.rsplit_once('.').unwrap_or_default();
    let words: Vec<_> = stem.split(['.', '-', '_']).collect();
    let says_public =
        matches!(words.as_slice(), [.., "pub" | "public" | "pubkey" | "publickey"] | [.., "public", "key"]);
    extension == "pub"
        || says_public && matches!(extension, "pem" | "key")
        || extension == "pem" && matches!(stem, "cacert" | "chain" | "fullchain" | "ca-bundle")
}

/// `.env.example`, `.env.local.sample`, `example.env`, `secrets.template.yaml` and the like.
fn is_template(name: &str) -> bool {
    let mut words = name.rsplit(['.', '-', '_']);
    let last = words.next().unwrap_or_default();
    let word = if DATA_EXTENSIONS.contains(&last) { words.next().unwrap_or_default() } else { last };
    TEMPLATE_WORDS.contains(&word)
}
