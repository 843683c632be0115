//! Notices edits to a project, and tells them from what a build writes.
//!
//! It compares contents, so a toolchain that writes the same file on every build does not start the next. No list
//! could name every other file that a build writes, so those are recognised by changing during one build after another.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, DirEntry, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use crate::commands::plugin::recipe::{CASES, GENERATED, POLICY, STAGING};
use crate::terminal::{DIM, paint, say};

const WAITING: &str = "Watching for changes. Ctrl-C stops.";
const INTERVAL: Duration = Duration::from_millis(250);
/// Files and folders beyond this many are not watched.
const MAX_ENTRIES: usize = 10_000;
/// A larger file is known by its start, its length and its time.
const MAX_READ_BYTES: u64 = 256 * 1024;
/// How many builds in a row a file may start by changing during the one before. An author does save a source
/// during several builds in a row, so a source gets more.
const MAX_SOURCE_RESTARTS: u32 = 8;
const MAX_OTHER_RESTARTS: u32 = 1;

/// A digest of each watched file. It is `None` for a file that holds this command's own output.
type Digests = BTreeMap<PathBuf, Option<u64>>;

pub(super) struct Watcher {
    project: PathBuf,
    /// The extension of the project's sources.
    extension: Option<OsString>,
    state_folder: Option<PathBuf>,
    /// What the policy reads, which may be outside the project.
    policy_files: Vec<PathBuf>,
    /// The files as they were when the last build started.
    built: Digests,
    /// For each file that changed during the last build, the number of consecutive builds during which it changed.
    streaks: BTreeMap<PathBuf, u32>,
}

impl Watcher {
    /// Call this before the first build, so that an edit made during it is not missed.
    pub(super) fn start(project: &Path, source: &str, state_folder: Option<PathBuf>) -> Self {
        let mut watcher = Self {
            project: project.to_owned(),
            extension: Path::new(source).extension().map(Into::into),
            state_folder,
            policy_files: Vec::new(),
            built: Digests::new(),
            streaks: BTreeMap::new(),
        };
        watcher.built = watcher.read();
        watcher
    }

    /// Call this after each build. It returns once there is an edit to build, and the files have stopped changing.
    pub(super) fn wait_for_edit(&mut self, policy_files: &[PathBuf]) -> io::Result<()> {
        self.follow(policy_files);
        say!("{}", paint(DIM, WAITING))?;
        // Output that goes through a pipe reaches its file a little later.
        thread::sleep(INTERVAL);
        let mut last = self.read();
        let mut is_edited = self.was_edited_during_build(&last)?;
        loop {
            thread::sleep(INTERVAL);
            let now = self.read();
            let is_changing = !changed(&last, &now).is_empty();
            if is_edited && !is_changing {
                self.built = now;
                return Ok(());
            }
            (is_edited, last) = (is_edited || is_changing, now);
        }
    }

    fn follow(&mut self, policy_files: &[PathBuf]) {
        let staging = self.project.join(STAGING);
        let files: Vec<PathBuf> =
            policy_files.iter().filter(|file| !file.starts_with(&staging)).cloned().collect();
        for gone in self.policy_files.iter().filter(|file| !files.contains(file)) {
            self.built.remove(gone);
        }
        let earlier = std::mem::replace(&mut self.policy_files, files);
        // That the policy starts or stops naming a file is no edit to that file.
        for (file, digest) in self.read() {
            if earlier.contains(&file) != self.policy_files.contains(&file) {
                self.built.entry(file).or_insert(digest);
            }
        }
    }

    fn was_edited_during_build(&mut self, now: &Digests) -> io::Result<bool> {
        let (mut streaks, mut is_edited) = (BTreeMap::new(), false);
        for file in changed(&self.built, now) {
            // A build that names its files anew each time is counted by their folder.
            let is_kept = self.built.contains_key(file) && now.contains_key(file);
            let key = file.parent().filter(|_| !is_kept).unwrap_or(file);
            let streak = self.streaks.get(key).map_or(1, |streak| streak.saturating_add(1));
            let limit = if self.is_source(file) { MAX_SOURCE_RESTARTS } else { MAX_OTHER_RESTARTS };
            is_edited |= streak <= limit;
            if streak > limit && self.is_source(file) {
                let note = format!(
                    "{} changes during every build. If that was you, save another change.",
                    file.display()
                );
                say!("{}", paint(DIM, note))?;
            }
            streaks.insert(key.to_owned(), streak);
        }
        self.streaks = streaks;
        Ok(is_edited)
    }

    fn is_source(&self, file: &Path) -> bool {
        file.extension() == self.extension.as_deref()
            || file.ends_with(POLICY)
            || file.ends_with(CASES)
            || self.policy_files.iter().any(|named| named == file)
    }

    fn read(&self) -> Digests {
        let mut files: BTreeSet<PathBuf> =
            self.policy_files.iter().filter(|file| file.is_file()).cloned().collect();
        let mut room = MAX_ENTRIES;
        let mut folders = vec![self.project.clone()];
        while let Some(folder) = folders.pop() {
            // What cannot be read is for the toolchain to report.
            for entry in fs::read_dir(folder).into_iter().flatten().flatten().filter(is_watched).take(room) {
                room -= 1;
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    files.insert(entry.path());
                } else if self.state_folder != Some(entry.path()) {
                    folders.push(entry.path());
                }
            }
        }
        files.into_iter().map(|file| (file.clone(), digest_of(&file))).collect()
    }
}

/// The files that came, went or changed, apart from this command's own output.
fn changed<'a>(before: &'a Digests, after: &'a Digests) -> BTreeSet<&'a Path> {
    let differs = |file: &&PathBuf| match (before.get(*file), after.get(*file)) {
        (_, Some(None)) | (Some(None), None) => false,
        (old, new) => old != new,
    };
    before.keys().chain(after.keys()).filter(differs).map(PathBuf::as_path).collect()
}

fn is_watched(entry: &DirEntry) -> bool {
    let name = entry.file_name();
    let name: &str = &name.to_string_lossy();
    let is_scratch = name.starts_with(['.', '#']) || name.ends_with('~');
    !(is_scratch || name.ends_with(".wasm") || name.ends_with(".log") || GENERATED.contains(&name))
}

fn digest_of(file: &Path) -> Option<u64> {
    let (mut hasher, mut start) = (DefaultHasher::new(), Vec::new());
    if let Some(about) = fs::metadata(file).ok().filter(fs::Metadata::is_file) {
        _ = File::open(file).and_then(|file| file.take(MAX_READ_BYTES).read_to_end(&mut start));
        if about.len() > MAX_READ_BYTES {
            (about.len(), about.modified().ok()).hash(&mut hasher);
        }
    }
    start.hash(&mut hasher);
    (!String::from_utf8_lossy(&start).contains(WAITING)).then(|| hasher.finish())
}

#[cfg(test)]
mod tests;
