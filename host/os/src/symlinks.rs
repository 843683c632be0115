//! Asks the kernel's cache about the symlinks on a path.

use std::path::Path;

/// Whether it is certain that opening this path would follow no symlink. A path that does not exist has none after its
/// first missing name.
///
/// This never waits for a disk or a file server, so it is `false` for a path that the kernel has not cached. Only Linux
/// can tell, from version 5.12 on.
pub fn are_ruled_out(path: &Path) -> bool {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
        use rustix::io::Errno;

        let (flags, resolve) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::CACHED | ResolveFlags::NO_SYMLINKS);
        matches!(openat2(CWD, path, flags, Mode::empty(), resolve), Ok(_) | Err(Errno::NOENT | Errno::NOTDIR))
    }
    #[cfg(not(target_os = "linux"))]
    {
        let _ = path;
        false
    }
}
