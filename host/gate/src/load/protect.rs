//! Tells the bundled guards which files an agent must not reach: those that decide what it may do.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use callgate_mcp::{Json, Kind};
use callgate_policy::{Grant, PluginSource, PluginSpec};

const GUARDS: [&str; 2] = ["shell-guard", "path-guard"];
const KEY: &str = "protect";

/// Lets a guard follow symlinks, and adds `protect` to its settings unless the policy has written it.
///
/// The guards do not declare that they need the grant, so that a copy loaded from a file still works without it.
pub(super) fn add_default(spec: &mut PluginSpec, paths: &[PathBuf]) {
    let is_guard = matches!(&spec.source, PluginSource::Builtin(name) if GUARDS.contains(&name.as_str()));
    if is_guard && !spec.grants.contains(&Grant::RealPaths) {
        spec.grants.push(Grant::RealPaths);
    }
    if !is_guard || spec.settings.kind() != Kind::Object || spec.settings.get(KEY).is_some() {
        return;
    }
    let absolute = paths.iter().filter_map(|path| std::path::absolute(path).ok());
    let spellings: BTreeSet<PathBuf> = absolute.flat_map(|path| [real(&path), path]).collect();
    let list = Json::array(spellings.iter().map(|path| Json::string(&path.to_string_lossy())));
    spec.settings = spec.settings.with(KEY, list);
}

/// Resolves symlinks as far as the path exists: the lock file and the state folder may come later.
pub(super) fn real(path: &Path) -> PathBuf {
    path.ancestors()
        .find_map(|head| {
            let (mut real, rest) = (head.canonicalize().ok()?, path.strip_prefix(head).ok()?);
            real.extend(rest);
            Some(real)
        })
        .unwrap_or_else(|| path.into())
}
