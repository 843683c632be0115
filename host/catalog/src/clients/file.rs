//! A config's bytes on disk: their encoding, replacing them safely, and backups.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use callgate_os::private;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::ClientError;

/// Claude Code keeps its history in the same file, so this is generous.
const MAX_BYTES: usize = 128 << 20;
/// For each config.
const MAX_BACKUPS: usize = 10;

pub(super) fn read(path: &Path) -> Result<Vec<u8>, ClientError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| ClientError::Io("read", path.into(), error))?;
    if bytes.len() > MAX_BYTES {
        return Err(ClientError::Invalid(path.into(), "it is larger than 128 MiB".into()));
    }
    Ok(bytes)
}

/// Replaces the file behind any symlink, and keeps its owner and permissions.
pub(super) fn replace(path: &Path, old: &[u8], new: &[u8]) -> Result<(), ClientError> {
    let failed = |error: io::Error| ClientError::Io("write", path.into(), error);
    let real = fs::canonicalize(path).map_err(failed)?;
    let metadata = fs::metadata(&real).map_err(failed)?;
    if metadata.permissions().readonly() {
        return Err(failed(io::Error::other("it is read-only")));
    }
    let draft = draft(&real, new).map_err(failed)?;
    private::copy_access(&metadata, draft.as_file()).map_err(failed)?;
    if read(&real)? != old {
        return Err(ClientError::Raced(path.into()));
    }
    draft.persist(&real).map(drop).map_err(|error| failed(error.error))
}

/// A file beside `path` that only its owner can read.
fn draft(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    Ok(draft)
}

/// Configs as they were before `wrap`. They are kept with the state, so that none is committed with a project.
pub struct Backups(PathBuf);

impl Backups {
    /// Touches nothing yet.
    pub fn new(state_dir: &Path) -> Self {
        Self(state_dir.join("backups"))
    }

    /// What the config held before it was wrapped into exactly these bytes.
    pub(super) fn original(&self, config: &Path, wrapped: &[u8]) -> Option<Vec<u8>> {
        read(&self.folder(config).join(name(wrapped))).ok()
    }

    pub(super) fn keep(
        &self,
        config: &Path,
        wrapped: &[u8],
        original: &[u8],
    ) -> Result<PathBuf, ClientError> {
        let folder = self.folder(config);
        let path = folder.join(name(wrapped));
        let write = || -> io::Result<()> {
            private::create_folder(&folder)?;
            let mut kept: Vec<_> = fs::read_dir(&folder)?.flatten().collect();
            kept.sort_by_cached_key(|file| file.metadata().and_then(|it| it.modified()).ok());
            for old in kept.iter().rev().skip(MAX_BACKUPS - 1) {
                fs::remove_file(old.path())?;
            }
            draft(&path, original)?.persist(&path).map(drop).map_err(|error| error.error)
        };
        write().map_err(|error| ClientError::Io("write", path.clone(), error))?;
        Ok(path)
    }

    fn folder(&self, config: &Path) -> PathBuf {
        let real = fs::canonicalize(config).unwrap_or_else(|_| config.into());
        self.0.join(digest(real.as_os_str().as_encoded_bytes()))
    }
}

fn name(wrapped: &[u8]) -> String {
    format!("{}.json", digest(wrapped))
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes)).chars().take(24).collect()
}

/// How a file's text is stored. Windows PowerShell writes all of these.
#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Utf8,
    Utf8WithMark,
    Utf16Little,
    Utf16Big,
}

impl Encoding {
    pub(super) fn decode(bytes: &[u8]) -> Option<(Self, String)> {
        let narrow = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).ok();
        let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
            let (pairs, odd) = bytes.as_chunks::<2>();
            let units: Vec<_> = pairs.iter().copied().map(unit).collect();
            String::from_utf16(&units).ok().filter(|_| odd.is_empty())
        };
        Some(match bytes {
            [0xEF, 0xBB, 0xBF, rest @ ..] => (Self::Utf8WithMark, narrow(rest)?),
            [0xFF, 0xFE, rest @ ..] => (Self::Utf16Little, wide(rest, u16::from_le_bytes)?),
            [0xFE, 0xFF, rest @ ..] => (Self::Utf16Big, wide(rest, u16::from_be_bytes)?),
            _ => (Self::Utf8, narrow(bytes)?),
        })
    }

    pub(super) fn encode(self, text: &str) -> Vec<u8> {
        let marked = format!("\u{feff}{text}");
        match self {
            Self::Utf8 => text.as_bytes().to_vec(),
            Self::Utf8WithMark => marked.into_bytes(),
            Self::Utf16Little => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Big => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }
}
