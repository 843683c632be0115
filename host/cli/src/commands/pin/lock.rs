//! Reads, replaces and removes the lock file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use callgate_policy::Pins;

use crate::files::read_capped;

pub(super) enum Lock {
    Absent,
    Damaged(String),
    Whole(Pins),
}

pub(super) fn read(path: &Path) -> Result<Lock> {
    match read_capped(path, Pins::MAX_FILE_BYTES) {
        Ok(bytes) => Ok(Pins::parse(&bytes).map_or_else(Lock::Damaged, Lock::Whole)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Lock::Absent),
        Err(error) => Err(anyhow!("cannot read the lock file {path:?}: {error}")),
    }
}

pub(super) fn write(path: &Path, pins: &Pins) -> Result<()> {
    let text = pins.to_text();
    // A lock file that does not load would keep the proxy from starting.
    Pins::parse(text.as_bytes()).map_err(|cause| anyhow!("these tools make no usable lock file: {cause}"))?;
    replace(path, &text).with_context(|| format!("cannot write the lock file {path:?}"))
}

/// Returns whether there was a file to remove.
pub(super) fn remove(path: &Path) -> Result<bool> {
    match fs::remove_file(path) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(anyhow!("cannot remove the lock file {path:?}: {error}")),
    }
}

/// Replaces the file by a rename, so that a running proxy never reads half of it. A symlink is followed.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    // A temporary file is private by default, and the proxy may run as another user.
    let mut file = tempfile::Builder::new()
        .make_in(path.parent().unwrap_or(Path::new(".")), |name| File::create_new(name))?;
    if let Ok(old) = fs::metadata(&path) {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}
