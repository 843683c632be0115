//! Follows the approvers that a policy's included files name.
//!
//! This needs no variable, data file, plugin or registry, since a console may have none of what its proxies have.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use callgate_gate::LoadError;
use callgate_policy::{Environment, FolderEntry, Includes, OciSpec, Policy};

use super::approvers::read_policy;

/// A file from a registry cannot name approvers, so this empty one stands in for each.
const EMPTY_BUNDLE: &[u8] = b"version: 1";
/// The name of both the stand-in file and its folder.
const BUNDLE_NAME: &str = "<registry>";

pub(super) struct IncludedApprovers {
    path: PathBuf,
    files: LocalFiles,
    last_good: Option<Arc<Policy>>,
}

/// Remembers what each file and folder held when it was last asked for.
struct LocalFiles {
    base: PathBuf,
    seen: RefCell<Vec<(PathBuf, Seen)>>,
}

enum Seen {
    File(Result<Vec<u8>, String>),
    Folder(Result<Vec<FolderEntry>, String>),
}

impl IncludedApprovers {
    pub(super) fn new(path: &Path) -> Self {
        let base = Path::new(".").join(path.parent().unwrap_or(Path::new("")));
        let files = LocalFiles { base, seen: RefCell::default() };
        Self { path: path.into(), files, last_good: None }
    }

    /// Parses the policy again if any of its files has changed, and returns its last good version.
    pub(super) fn reload(&mut self) -> Option<Arc<Policy>> {
        if !self.files.are_unchanged() {
            self.files.seen.get_mut().clear();
            match self.parse() {
                Ok(policy) => self.last_good = Some(Arc::new(policy)),
                Err(why) => tracing::warn!("the approvers in included files are not up to date: {why}"),
            }
        }
        self.last_good.clone()
    }

    fn parse(&self) -> Result<Policy, String> {
        let bytes = self.files.read(Path::new(self.path.file_name().unwrap_or_default()))?;
        let home = callgate_os::places::home();
        let environment =
            Environment { includes: Some(&self.files), home: home.as_deref(), ..Environment::default() };
        Policy::parse_with(&self.path.to_string_lossy(), &bytes, environment)
            .map_err(|problems| LoadError::Invalid(problems).to_string())
    }
}

impl LocalFiles {
    fn are_unchanged(&self) -> bool {
        let seen = self.seen.borrow();
        let is_same = |(path, then): &(PathBuf, Seen)| match then {
            Seen::File(bytes) => read(path) == *bytes,
            Seen::Folder(entries) => list(path) == *entries,
        };
        !seen.is_empty() && seen.iter().all(is_same)
    }
}

impl Includes for LocalFiles {
    fn read(&self, path: &Path) -> Result<Arc<[u8]>, String> {
        if path == Path::new(BUNDLE_NAME).join(BUNDLE_NAME) {
            return Ok(EMPTY_BUNDLE.into());
        }
        let path = self.base.join(path);
        let bytes = read(&path);
        self.seen.borrow_mut().push((path, Seen::File(bytes.clone())));
        bytes.map(Arc::from)
    }

    fn list(&self, folder: &Path) -> Result<Vec<FolderEntry>, String> {
        let folder = self.base.join(folder);
        let entries = list(&folder);
        self.seen.borrow_mut().push((folder, Seen::Folder(entries.clone())));
        entries
    }

    fn real_path(&self, path: &Path) -> PathBuf {
        callgate_gate::real_from(&self.base, path)
    }

    fn bundle(&self, _: &OciSpec) -> Result<(PathBuf, String), String> {
        Ok((BUNDLE_NAME.into(), BUNDLE_NAME.into()))
    }
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    read_policy(path).map_err(|error| format!("{error:#}"))
}

fn list(folder: &Path) -> Result<Vec<FolderEntry>, String> {
    let mut entries = callgate_gate::entries_in(folder).map_err(|error| error.to_string())?;
    entries.sort();
    Ok(entries)
}
