//! File locks between processes. None of them blocks a reader.

use std::fs::File;
use std::io;
use std::path::Path;

/// Makes [`is_being_written`] true until this file, which is open for writing, is closed.
pub fn mark_being_written(file: &File) {
    // On Windows a lock would block readers, and an open handle can be detected without one.
    if cfg!(unix) {
        _ = file.try_lock();
    }
}

/// Whether any process holds the file open, and has marked it.
pub fn is_being_written(path: &Path) -> bool {
    #[cfg(unix)]
    {
        use std::fs::TryLockError;
        File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
    #[cfg(windows)]
    {
        use std::os::windows::fs::OpenOptionsExt;
        const FILE_SHARE_READ: u32 = 1;
        const FILE_SHARE_DELETE: u32 = 4;
        const ERROR_SHARING_VIOLATION: i32 = 32;
        let opened = File::options().read(true).share_mode(FILE_SHARE_READ | FILE_SHARE_DELETE).open(path);
        opened.is_err_and(|error| error.raw_os_error() == Some(ERROR_SHARING_VIOLATION))
    }
}

/// Opens the file to lock in order to lock a folder.
pub fn for_folder(folder: &Path) -> io::Result<File> {
    if cfg!(unix) {
        return File::open(folder);
    }
    // Windows cannot lock a folder, so a file beside it stands in.
    folder.metadata()?;
    File::options().write(true).create(true).truncate(false).open(folder.with_added_extension("lock"))
}
