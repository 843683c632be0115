//! A config's bytes on disk: their encoding, replacing them safely, and backups.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use callgate_os::private;
use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::ClientError;
use super::document::Syntax;
use super::text::ObjectText;

/// Claude Code keeps its history in the same file, so this is generous.
const MAX_BYTES: usize = 128 << 20;
/// How many backups are kept of each config.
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

pub(super) fn decode(path: &Path, bytes: &[u8]) -> Result<(Encoding, String), ClientError> {
    Encoding::decode(bytes)
        .ok_or_else(|| ClientError::Invalid(path.into(), "it is neither UTF-8 nor UTF-16".into()))
}

/// Edits a file that holds one JSON object, and creates it if it is missing.
pub(super) fn edit_json(
    path: &Path,
    edit: impl Fn(&mut ObjectText) -> Option<()>,
) -> Result<(), ClientError> {
    if !path.exists() {
        let create =
            || fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| fs::write(path, "{}\n"));
        create().map_err(|error| ClientError::Io("write", path.into(), error))?;
    }
    let old = read(path)?;
    let (encoding, text) = decode(path, &old)?;
    let mut object = ObjectText::new(if text.trim().is_empty() { "{}\n" } else { &text });
    edit(&mut object)
        .ok_or_else(|| ClientError::Invalid(path.into(), "it is not in the expected form".into()))?;
    replace(path, &old, &encoding.encode(object.as_str()))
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
        read(&self.folder(config).join(name(config, wrapped))).ok()
    }

    pub(super) fn keep(
        &self,
        config: &Path,
        wrapped: &[u8],
        original: &[u8],
    ) -> Result<PathBuf, ClientError> {
        let folder = self.folder(config);
        let path = folder.join(name(config, wrapped));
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

fn name(config: &Path, wrapped: &[u8]) -> String {
    format!("{}.{}", digest(wrapped), Syntax::of(config).extension())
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
    /// Reads UTF-8, or the encoding that a byte order mark names. Returns `None` if any byte is invalid.
    pub(super) fn decode(bytes: &[u8]) -> Option<(Self, String)> {
        let (text, used, has_errors) = UTF_8.decode(bytes);
        let encoding = match encoding_rs::Encoding::for_bom(bytes) {
            None => Self::Utf8,
            Some(_) if used == UTF_16LE => Self::Utf16Little,
            Some(_) if used == UTF_16BE => Self::Utf16Big,
            Some(_) => Self::Utf8WithMark,
        };
        (!has_errors).then(|| (encoding, text.into_owned()))
    }

    /// Writes text back as it was stored. `encoding_rs` has no encoder for UTF-16.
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
