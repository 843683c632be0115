//! Notices edits to a project.
//!
//! It compares contents, so a toolchain that writes the same file on every build does not start the next.

use std::fs::{self, DirEntry};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::thread;
use std::time::Duration;

use crate::commands::plugin::recipe::GENERATED;

const INTERVAL: Duration = Duration::from_millis(250);
/// Files and folders beyond this many are not watched.
const MAX_ENTRIES: usize = 10_000;
/// A larger file is known by its length and its time.
const MAX_READ_BYTES: u64 = 256 * 1024;

/// A digest of the files that a build may depend on.
#[derive(Debug, PartialEq)]
pub(super) struct Sources(u64);

impl Sources {
    pub(super) fn read(project: &Path) -> Self {
        let mut digest = 0;
        let mut room = MAX_ENTRIES;
        let mut folders = vec![project.to_owned()];
        while let Some(folder) = folders.pop() {
            // What cannot be read is for the toolchain to report.
            for entry in fs::read_dir(folder).into_iter().flatten().flatten().filter(is_source).take(room) {
                room -= 1;
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(entry.path());
                } else {
                    // A folder lists its files in no fixed order.
                    digest ^= digest_of(&entry.path());
                }
            }
        }
        Self(digest)
    }

    /// Returns once the project differs from this, and has stopped changing.
    pub(super) fn wait_for_change(&self, project: &Path) {
        let mut last = Self::read(project);
        loop {
            thread::sleep(INTERVAL);
            let now = Self::read(project);
            if now != *self && now == last {
                return;
            }
            last = now;
        }
    }
}

fn is_source(entry: &DirEntry) -> bool {
    let name = entry.file_name();
    let name: &str = &name.to_string_lossy();
    let is_scratch = name.starts_with(['.', '#']) || name.ends_with('~');
    !(is_scratch || name.ends_with(".wasm") || name == "policy.yaml" || GENERATED.contains(&name))
}

fn digest_of(file: &Path) -> u64 {
    let mut hasher = DefaultHasher::new();
    file.hash(&mut hasher);
    match fs::metadata(file) {
        Ok(about) if about.len() > MAX_READ_BYTES => (about.len(), about.modified().ok()).hash(&mut hasher),
        Ok(about) if about.is_file() => fs::read(file).ok().hash(&mut hasher),
        _ => {}
    }
    hasher.finish()
}
