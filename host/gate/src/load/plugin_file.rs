//! A plugin's code, on disk or in the binary.

use std::fs::{self, File};
use std::io::{self, Read, Take};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use callgate_policy::PluginSpec;
use callgate_sandbox::Sandbox;
use sha2::{Digest, Sha256};

/// How much of a file's start is kept, to recognise a copy that was cut short.
const HEAD_BYTES: u64 = 64 << 10;

pub(crate) type Hash = [u8; 32];

/// A plugin's code, known by its hash.
#[derive(Clone)]
pub(super) struct PluginFile {
    pub(super) name: String,
    pub(super) spec: PluginSpec,
    pub(super) hash: Hash,
    location: CodeLocation,
}

#[derive(Clone)]
enum CodeLocation {
    Bundled(&'static [u8]),
    File { path: PathBuf, length: usize, head: Arc<[u8]> },
}

impl PluginFile {
    pub(super) fn bundled(spec: &PluginSpec, code: &'static [u8]) -> Self {
        let (hash, location) = (Sha256::digest(code).into(), CodeLocation::Bundled(code));
        Self { name: spec.name.clone(), spec: spec.clone(), hash, location }
    }

    /// Hashes the file in pieces, because allocating room for a large module takes longer than hashing it.
    pub(super) fn read(name: &str, spec: &PluginSpec, path: &Path) -> io::Result<Self> {
        let (mut file, mut head, mut buffer) = (open_module(path)?, Vec::new(), vec![0; 128 << 10]);
        let mut length = file.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let mut digest = Sha256::new_with_prefix(&head);
        while let count @ 1.. = file.read(&mut buffer)? {
            digest.update(buffer.split_at(count).0);
            length += count;
        }
        let location = CodeLocation::File { path: path.into(), length, head: head.into() };
        Ok(Self { name: name.into(), spec: spec.clone(), hash: digest.finalize().into(), location })
    }

    /// `None` for a bundled plugin.
    pub(super) fn path(&self) -> Option<&Path> {
        match &self.location {
            CodeLocation::Bundled(_) => None,
            CodeLocation::File { path, .. } => Some(path),
        }
    }

    /// Whether this is the same file as `earlier`, but shorter and with the same start.
    pub(super) fn is_cut_from(&self, earlier: &Self) -> bool {
        match (&self.location, &earlier.location) {
            (
                CodeLocation::File { path, length, head },
                CodeLocation::File { path: old_path, length: old_length, head: old_head },
            ) => path == old_path && length < old_length && old_head.starts_with(head),
            _ => false,
        }
    }

    /// Reads the code again, so that only one module at a time is in memory.
    pub(super) fn code(&self) -> Result<Vec<u8>, String> {
        match &self.location {
            CodeLocation::Bundled(code) => Ok(code.to_vec()),
            CodeLocation::File { path, .. } => {
                let code =
                    read_module(path).ok().filter(|code| Hash::from(Sha256::digest(code)) == self.hash);
                code.ok_or_else(|| "its file changed while it was being loaded".into())
            }
        }
    }

    /// The same code under another entry of the policy.
    pub(super) fn under(&self, name: &str, spec: &PluginSpec) -> Self {
        Self { name: name.into(), spec: spec.clone(), hash: self.hash, location: self.location.clone() }
    }
}

/// Reads a plugin's file, unless it is too large.
pub fn read_module(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_module(path)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn open_module(path: &Path) -> io::Result<Take<File>> {
    let (metadata, max) = (fs::metadata(path)?, Sandbox::MAX_MODULE_BYTES as u64);
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    if metadata.len() > max {
        return Err(io::Error::other(callgate_sandbox::LoadError::TooLarge));
    }
    Ok(File::open(path)?.take(max + 1))
}
