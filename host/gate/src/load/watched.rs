//! The files and folders that a policy depends on.

use std::path::{Path, PathBuf};

use callgate_os::file::{Stamp, stamp};

/// A file or folder that the policy depends on, as it was just before it was read.
#[derive(Clone, PartialEq)]
pub(crate) struct WatchedPath {
    pub(crate) path: PathBuf,
    stamp: Option<Stamp>,
}

impl WatchedPath {
    pub(super) fn new(path: &Path) -> Self {
        Self { path: path.into(), stamp: stamp(path) }
    }

    pub(crate) fn has_changed(&self) -> bool {
        stamp(&self.path) != self.stamp
    }
}
