//! Asks the kernel's cache about the symlinks on a path.

use std::path::Path;

/// Whether the path exists, or `None` unless it is certain that opening it would follow no symlink.
///
/// This never waits for a disk or a file server, so it is also `None` for a path that the kernel has not cached. Only
/// Linux can tell, from version 5.12 on.
pub fn exists_without_links(path: &Path) -> Option<bool> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
        use rustix::io::Errno;

        // Unlike other descriptors, closing this kind keeps the process's locks on the file, which may be the store's.
        let (flags, resolve) =
            (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::CACHED | ResolveFlags::NO_SYMLINKS);
        match openat2(CWD, path, flags, Mode::empty(), resolve) {
            Ok(_) => Some(true),
            Err(Errno::NOENT | Errno::NOTDIR) => Some(false),
            Err(_) => None,
        }
    }
    #[cfg(not(target_os = "linux"))]
    {
        let _ = path;
        None
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_never_ruled_out_once_the_kernel_has_cached_it() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path().canonicalize().unwrap();
        std::os::unix::fs::symlink(".", folder.join("here")).unwrap();
        std::os::unix::fs::symlink("missing", folder.join("dangling")).unwrap();
        for name in ["here", "here/", "here/missing", "dangling", "dangling/below"] {
            _ = folder.join(name).metadata();
            assert_eq!(exists_without_links(&folder.join(name)), None, "{name}");
        }
    }
}
