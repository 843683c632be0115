//! Watches the folders in which a change to the policy's files would show.
//!
//! A watch on a file is lost when an editor renames another over it, so folders are watched instead: the
//! file's own, each above it in case it is replaced, and each that holds a symlink on the way.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;

use super::trigger::Trigger;
use crate::load::WatchedPath;

const MAX_SYMLINKS: usize = 40;

/// Without a watcher, polling is all that there is.
#[derive(Default)]
pub(super) struct Watch {
    watcher: Option<RecommendedWatcher>,
    folders: BTreeSet<PathBuf>,
    interest: Arc<Mutex<Interest>>,
}

/// Other files in the same folders may be busy, and must not put off the quiet that a reload waits for.
#[derive(Default)]
struct Interest {
    entries: BTreeSet<PathBuf>,
    plugin_folders: BTreeSet<PathBuf>,
}

impl Watch {
    pub(super) fn new(trigger: Trigger) -> Self {
        let interest = Arc::<Mutex<Interest>>::default();
        let shared = Arc::clone(&interest);
        let on_event = move |event: notify::Result<Event>| {
            let matters = |event: Event| {
                event.need_rescan() || event.paths.iter().any(|path| shared.lock().covers(path))
            };
            if event.map_or(true, matters) {
                trigger.wake();
            }
        };
        let watcher =
            RecommendedWatcher::new(on_event, Config::default().with_event_kinds(EventKindMask::CORE))
                .inspect_err(|error| {
                    tracing::warn!("changes to the policy are found by polling alone: {error}")
                });
        Self { watcher: watcher.ok(), folders: BTreeSet::new(), interest }
    }

    pub(super) fn follow(&mut self, paths: &[WatchedPath]) {
        let Some(watcher) = &mut self.watcher else { return };
        let mut interest = Interest::default();
        paths.iter().for_each(|source| interest.add(&source.path));
        let parents = interest.entries.iter().filter_map(|entry| Some(entry.parent()?.to_owned()));
        let folders: BTreeSet<_> = parents.chain(interest.plugin_folders.iter().cloned()).collect();
        *self.interest.lock() = interest;

        // A path may now name another folder, so every watch is made anew.
        for folder in std::mem::replace(&mut self.folders, folders) {
            _ = watcher.unwatch(&folder);
        }
        for folder in &self.folders {
            if let Err(error) = watcher.watch(folder, RecursiveMode::NonRecursive) {
                tracing::debug!("{folder:?} is polled instead of watched: {error}");
            }
        }
    }
}

impl Interest {
    fn add(&mut self, path: &Path) {
        let Ok(path) = std::path::absolute(path) else { return };
        let mut real = PathBuf::new();
        self.resolve(&mut real, &path, &mut { MAX_SYMLINKS });
        if real.is_dir() {
            self.plugin_folders.insert(real.clone());
        }
        self.entries.extend(real.ancestors().map(Path::to_owned));
    }

    /// Walks `path` from `real`, noting each symlink and each name that is missing.
    fn resolve(&mut self, real: &mut PathBuf, path: &Path, symlinks_left: &mut usize) {
        for component in path.components() {
            match component {
                Component::CurDir => continue,
                Component::ParentDir => _ = real.pop(),
                other => real.push(other),
            }
            match fs::read_link(&real) {
                Ok(target) if *symlinks_left > 0 => {
                    *symlinks_left -= 1;
                    self.entries.insert(real.clone());
                    real.pop();
                    self.resolve(real, &target, symlinks_left);
                }
                _ if !real.exists() => _ = self.entries.insert(real.clone()),
                _ => {}
            }
        }
    }

    fn covers(&self, path: &Path) -> bool {
        let is_module = || {
            path.extension()
                .is_some_and(|kind| kind.eq_ignore_ascii_case("wasm") || kind.eq_ignore_ascii_case("wat"))
        };
        self.entries.contains(path)
            || (is_module() && path.parent().is_some_and(|folder| self.plugin_folders.contains(folder)))
    }
}
