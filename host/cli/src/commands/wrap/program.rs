//! Chooses the `callgate` that wrapped configs start, which must outlast a launcher's cache.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result};

use crate::terminal::say;

/// The running program, or the place for a copy of it.
pub(super) struct Program {
    /// The absolute path that goes into configs.
    pub(super) path: PathBuf,
    /// The running program, if it has to be copied to `path`.
    source: Option<PathBuf>,
}

impl Program {
    /// Writes nothing. A copy belongs in the state folder, which the gate protects from agents' calls.
    pub(super) fn choose(state_dir: &Path) -> Result<Self> {
        let running = env::current_exe().context("cannot tell where callgate is installed")?;
        if !callgate_os::launcher::is_cached(&running) {
            return Ok(Self { path: running, source: None });
        }
        let name = format!("callgate{}", env::consts::EXE_SUFFIX);
        Ok(Self { path: std::path::absolute(state_dir)?.join("bin").join(name), source: Some(running) })
    }

    /// Makes or updates the copy, if one is needed, and returns whether it did.
    pub(super) fn install(&self) -> Result<bool> {
        let Some(source) = &self.source else { return Ok(false) };
        if fs::read(&self.path).is_ok_and(|kept| fs::read(source).is_ok_and(|running| running == kept)) {
            return Ok(false);
        }
        replace(source, &self.path).with_context(|| {
            format!("cannot copy callgate to {}, so install it or give --state-dir", self.path.display())
        })?;
        Ok(true)
    }

    /// Tells the user about the copy.
    pub(super) fn report(&self) -> io::Result<()> {
        say!("\nCallgate {} was copied to {}", env!("CARGO_PKG_VERSION"), self.path.display())?;
        say!("Wrapped servers use that copy, so they still work after the launcher's cache is cleared.")?;
        say!("To upgrade it, run `wrap` from a newer package.")?;
        let Some(command) = self.path.parent().and_then(callgate_os::launcher::path_command) else {
            return Ok(());
        };
        say!("To run it as `callgate`, add this to your shell's start-up file:\n\n    {command}")
    }
}

/// Copies by a rename, so that running proxies are not disturbed and no client starts half a file.
fn replace(source: &Path, path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    callgate_os::private::create_folder(folder)?;
    let draft = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
    fs::copy(source, &draft)?;
    File::options().write(true).open(&draft)?.sync_all()?;
    draft.persist(path).or_else(|refused| {
        if refused.error.kind() != io::ErrorKind::PermissionDenied || !path.is_file() {
            return Err(refused.error);
        }
        // Windows lets a running program be renamed, but not replaced.
        fs::rename(path, path.with_extension("old"))?;
        Ok(refused.path.persist(path)?)
    })
}
