//! Files and folders for their owner alone.
//!
//! On Windows they inherit their folder's access list, which is private under the user's profile.

use std::fs::{DirBuilder, File, Metadata, OpenOptions};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use tempfile::TempDir;

/// Makes a private folder and its missing parents. One that exists is left as it is.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(path)
}

/// Makes a private folder that is deleted when dropped.
pub fn temporary_folder(prefix: &str) -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::fs::Permissions::from_mode(0o700));
    builder.prefix(prefix).tempdir()
}

/// Options with which a new file is private.
pub fn options() -> OpenOptions {
    #[cfg_attr(windows, expect(unused_mut, reason = "there is no mode to set"))]
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    options.mode(0o600);
    options
}

/// Fails if another user can write to the file or folder. Windows' access lists are not examined.
pub fn ours_alone(metadata: &Metadata) -> io::Result<()> {
    #[cfg(unix)]
    if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other("others can write to it"));
    }
    #[cfg(windows)]
    let _ = metadata;
    Ok(())
}

/// Gives a file the owner and the permissions of the one that it will replace.
pub fn copy_access(from: &Metadata, to: &File) -> io::Result<()> {
    #[cfg(unix)]
    fchown(to, Some(from.uid()), Some(from.gid()))?;
    to.set_permissions(from.permissions())
}
