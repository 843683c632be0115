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

/// Whether any process has this file open for writing. `None` if the system cannot tell.
///
/// Linux can tell on a local file system, if the file belongs to this process's user or that user is root.
pub fn has_writer(path: &Path) -> Option<bool> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{Mode, OFlags};

        /// ext4, XFS, Btrfs, tmpfs, overlayfs, F2FS, ZFS and bcachefs. NFS and SMB refuse leases for other reasons too.
        const LOCAL_FILE_SYSTEMS: [u32; 8] = [
            0xEF53,
            0x5846_5342,
            0x9123_683E,
            0x0102_1994,
            0x794C_7630,
            0xF2F5_2010,
            0x2FC1_2FC1,
            0xCA45_1A4E,
        ];

        // Opening a pipe would disturb its writer.
        if !path.is_file() {
            return Some(false);
        }
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
        if !LOCAL_FILE_SYSTEMS.contains(&(rustix::fs::fstatfs(&file).ok()?.f_type as u32)) {
            return None;
        }
        match try_read_lease(&file) {
            Ok(()) => Some(false),
            Err(error) => (error.kind() == io::ErrorKind::WouldBlock).then_some(true),
        }
    }
    #[cfg(not(target_os = "linux"))]
    {
        let _ = path;
        None
    }
}

/// Takes a read lease and gives it back. Linux refuses one while the file is open for writing.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "neither the standard library nor rustix wraps leases")]
fn try_read_lease(file: &File) -> io::Result<()> {
    use std::ffi::c_int;
    use std::os::fd::AsRawFd;

    const F_SETSIG: c_int = 10;
    const F_SETLEASE: c_int = 1024;
    const F_RDLCK: c_int = 0;
    const F_UNLCK: c_int = 2;
    unsafe extern "C" {
        fn fcntl(descriptor: c_int, command: c_int, ...) -> c_int;
    }

    // SAFETY: the descriptor is open, and these commands take an integer and touch no memory.
    let set = |command, value: c_int| match unsafe { fcntl(file.as_raw_fd(), command, value) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    };
    // A writer that arrives during the lease raises SIGIO, which would end the process. SIGURG is ignored.
    set(F_SETSIG, rustix::process::Signal::URG.as_raw())?;
    set(F_SETLEASE, F_RDLCK)?;
    set(F_SETLEASE, F_UNLCK)
}
