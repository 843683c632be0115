//! What the rules ask about the server's file system.

use callgate_sdk::{Call, Folders};

/// A server's folders and symlinks.
pub trait Files {
    /// Where the server works, if that is known.
    fn folders(&self) -> Option<&Folders>;

    /// Each path with its symlinks resolved, or `None` where they cannot be seen.
    fn real_paths(&self, paths: &[&str]) -> Vec<Option<String>>;
}

impl Files for Call {
    fn folders(&self) -> Option<&Folders> {
        Call::folders(self)
    }

    fn real_paths(&self, paths: &[&str]) -> Vec<Option<String>> {
        Call::real_paths(self, paths.iter().copied())
    }
}

/// A POSIX file system for a guard's tests.
#[derive(Clone, Debug, Default)]
pub struct FakeFiles {
    /// Where the server works.
    pub folders: Folders,
    /// Each symlink's real location, and its real target. Both are absolute.
    pub links: Vec<(String, String)>,
}

impl Files for FakeFiles {
    fn folders(&self) -> Option<&Folders> {
        Some(&self.folders)
    }

    fn real_paths(&self, paths: &[&str]) -> Vec<Option<String>> {
        let step = |real: String, name: &str| match name {
            "" | "." => real,
            ".." => real.rsplit_once('/').unwrap_or_default().0.to_owned(),
            _ => {
                let next = format!("{real}/{name}");
                self.links.iter().find(|(link, _)| *link == next).map_or(next, |(_, target)| target.clone())
            }
        };
        paths.iter().map(|path| Some(path.split('/').fold(String::new(), step) + "/")).collect()
    }
}
