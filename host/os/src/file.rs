//! Tells which file a path refers to, and whether that file has changed.

use std::fs::{self, File, OpenOptions};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

/// Distinguishes an open file from another file that has replaced it at the same path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    #[cfg(unix)]
    device_and_inode: (u64, u64),
    /// The creation time is not unique, but it is enough: Windows lets nobody delete or replace a file that SQLite
    /// has open.
    #[cfg(windows)]
    created: Option<SystemTime>,
}

/// `None` if there is no such file. It costs one `stat`.
pub fn identity(path: &Path) -> Option<Identity> {
    let metadata = fs::metadata(path).ok()?;
    Some(Identity {
        #[cfg(unix)]
        device_and_inode: (metadata.dev(), metadata.ino()),
        #[cfg(windows)]
        created: metadata.created().ok(),
    })
}

/// Differs once a file or folder has been changed or replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp {
    length: u64,
    modified: Option<SystemTime>,
    /// The inode and its change time, which a copy that keeps the modification time still alters.
    #[cfg(unix)]
    inode: (u64, i64, i64),
    #[cfg(windows)]
    created: Option<SystemTime>,
}

/// `None` if there is no such file. It costs one `stat`.
pub fn stamp(path: &Path) -> Option<Stamp> {
    let metadata = fs::metadata(path).ok()?;
    Some(Stamp {
        length: metadata.len(),
        modified: metadata.modified().ok(),
        #[cfg(unix)]
        inode: (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()),
        #[cfg(windows)]
        created: metadata.created().ok(),
    })
}

/// Remembers when a heavily used file last passed a check, so that not every use costs a `stat`.
#[derive(Debug, Default)]
pub struct ThrottledCheck(Option<Instant>);

impl ThrottledCheck {
    /// How long a passed check is trusted. A write that this loses to a deletion would also have been lost had the
    /// deletion come a moment later.
    pub const TRUSTED_FOR: Duration = Duration::from_millis(1);

    /// Returns whether the file passes `check`, which is skipped if it passed within [`Self::TRUSTED_FOR`].
    pub fn is_good(&mut self, check: impl FnOnce() -> bool) -> bool {
        if self.0.is_none_or(|seen| seen.elapsed() >= Self::TRUSTED_FOR) {
            self.0 = check().then(Instant::now);
        }
        self.0.is_some()
    }
}

/// Opens a file to read it and to set its times.
pub fn open_to_touch(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(windows)]
    {
        const GENERIC_READ: u32 = 0x8000_0000;
        const FILE_WRITE_ATTRIBUTES: u32 = 0x100;
        std::os::windows::fs::OpenOptionsExt::access_mode(&mut options, GENERIC_READ | FILE_WRITE_ATTRIBUTES);
    }
    options.read(true).open(path)
}

/// Returns a path that refers to this open file, even if it has been renamed or replaced. Only Linux has one.
pub fn path_to_open(file: &File) -> Option<PathBuf> {
    #[cfg(target_os = "linux")]
    {
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(file);
        Some(PathBuf::from(format!("/proc/self/fd/{descriptor}"))).filter(|path| path.exists())
    }
    #[cfg(not(target_os = "linux"))]
    {
        let _ = file;
        None
    }
}
