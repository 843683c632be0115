//! Follows the symlinks in a path, as the server would when it opens the path.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use callgate_mcp::Json;
use callgate_os::symlinks;
use icu_normalizer::ComposingNormalizerBorrowed;
use tokio::sync::Semaphore;

const TIMEOUT: Duration = Duration::from_secs(5);
/// A file system that hangs keeps its threads, so only this many can be lost to it.
const MAX_THREADS: usize = 16;
/// No system follows more links for one path.
const MAX_LINKS: usize = 64;
/// These lead to the process that follows them, so Callgate would not arrive where the server does.
const PER_PROCESS_LINKS: [&str; 2] = ["/proc/self", "/proc/thread-self"];
/// A child runs as the same user, so it cannot follow a link past any of these either.
const DEAD_ENDS: [ErrorKind; 3] =
    [ErrorKind::NotFound, ErrorKind::NotADirectory, ErrorKind::PermissionDenied];
const UNCERTAIN_SPELLING: &str =
    "a name in it has another Unicode spelling on disk; give it as the folder lists it";

pub(super) struct RealPaths {
    threads: Arc<Semaphore>,
}

impl Default for RealPaths {
    fn default() -> Self {
        Self { threads: Arc::new(Semaphore::new(MAX_THREADS)) }
    }
}

impl RealPaths {
    /// `folder` is where the server runs. A server with none is not Callgate's child, and may have other files.
    pub(super) async fn resolve(&self, folder: Option<&Path>, path: &str) -> Result<Json, String> {
        let Some(folder) = folder else { return Ok(Json::object([("path", Json::null())])) };
        let path = folder.join(path);
        // Waking a thread costs many times as much as this check.
        let real = if is_known_to_be_real(&path) {
            path.components().collect()
        } else {
            Box::pin(self.follow_on_thread(path)).await?
        };
        let real = real.to_str().ok_or("it leads to a name that is not UTF-8")?;
        Ok(Json::object([("path", Json::string(real))]))
    }

    async fn follow_on_thread(&self, path: PathBuf) -> Result<PathBuf, String> {
        let work = async {
            let thread = Arc::clone(&self.threads).acquire_owned().await.map_err(io::Error::other)?;
            let follow = move || {
                let _thread = thread;
                follow_links(path)
            };
            tokio::task::spawn_blocking(follow).await?
        };
        let real = tokio::time::timeout(TIMEOUT, work).await;
        real.map_err(|_| "the file system did not answer in time")?.map_err(|error| error.to_string())
    }
}

fn is_known_to_be_real(path: &Path) -> bool {
    // After `..`, a missing name could hide a link.
    let climbs = path.components().any(|component| component == Component::ParentDir);
    path.is_absolute()
        && !climbs
        && symlinks::exists_without_links(path)
            .is_some_and(|exists| exists || !has_other_spellings(path.as_os_str()))
}

/// Unlike `canonicalize`, this also follows a link to a file that does not exist yet, which a write would create.
fn follow_links(mut path: PathBuf) -> io::Result<PathBuf> {
    if path.is_relative() {
        path = std::env::current_dir()?.join(path);
    }
    // Some servers would stay in the folder that the earlier link leads to, and one answer cannot name both places.
    let mut is_respelled_after_link = false;
    'path: for links in 0..=MAX_LINKS {
        let (mut real, mut rest) = (PathBuf::new(), path.components());
        while let Some(component) = rest.next() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = real.pop(),
                Component::Prefix(_) | Component::RootDir => real.push(component),
                Component::Normal(name) => {
                    let respelled = other_spelling(&real, name)?;
                    is_respelled_after_link |= respelled.is_some() && links > 0;
                    let name = respelled.as_deref().unwrap_or(name);
                    match link_target(&real.join(name))? {
                        Some(_) if is_respelled_after_link => {
                            return Err(io::Error::other(UNCERTAIN_SPELLING));
                        }
                        Some(target) => {
                            path = real.join(target).join(rest.as_path());
                            continue 'path;
                        }
                        None => real.push(name),
                    }
                }
            }
        }
        return Ok(real);
    }
    Err(io::Error::other("its symlinks form a loop"))
}

/// The entry that a missing name stands for. The official filesystem server opens one that is equal in Unicode's NFC.
fn other_spelling(folder: &Path, name: &OsStr) -> io::Result<Option<OsString>> {
    let is_missing =
        || fs::symlink_metadata(folder.join(name)).is_err_and(|error| error.kind() == ErrorKind::NotFound);
    if !has_other_spellings(name) || !is_missing() {
        return Ok(None);
    }
    let entries = match fs::read_dir(folder) {
        Err(error) if DEAD_ENDS.contains(&error.kind()) => return Ok(None),
        entries => entries?,
    };
    let composed =
        |name: &OsStr| ComposingNormalizerBorrowed::new_nfc().normalize(&name.to_string_lossy()).into_owned();
    let (wanted, mut found) = (composed(name), None);
    for entry in entries {
        let name = entry?.file_name();
        if has_other_spellings(&name) && composed(&name) == wanted && found.replace(name).is_some() {
            return Err(io::Error::other(UNCERTAIN_SPELLING));
        }
    }
    Ok(found)
}

/// Of ASCII, only these three are the NFC form of another character, as `K` is of the Kelvin sign.
fn has_other_spellings(name: &OsStr) -> bool {
    name.as_encoded_bytes().iter().any(|byte| !byte.is_ascii() || b"K;`".contains(byte))
}

fn link_target(path: &Path) -> io::Result<Option<PathBuf>> {
    if PER_PROCESS_LINKS.iter().any(|link| path == Path::new(link)) {
        return Err(io::Error::other("it goes through a link that differs for each process"));
    }
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_symlink() => fs::read_link(path).map(Some),
        Err(error) if error.kind() == ErrorKind::InvalidFilename && has_short_folder(path) => Ok(None),
        Err(error) if !DEAD_ENDS.contains(&error.kind()) => Err(error),
        _ => Ok(None),
    }
}

/// Whether the name alone is invalid. A path that is too long as a whole can still be opened through a link.
fn has_short_folder(path: &Path) -> bool {
    path.parent().is_some_and(|folder| folder.as_os_str().len() < 700)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_ascii_name_that_another_composes_to_has_other_spellings() {
        let others = ('\u{80}'..=char::MAX).map(|letter| {
            ComposingNormalizerBorrowed::new_nfc().normalize(letter.encode_utf8(&mut [0; 4])).into_owned()
        });
        let ascii: Vec<String> = others.filter(|composed| composed.is_ascii()).collect();
        assert_eq!(ascii.len(), 3);
        assert!(ascii.iter().all(|name| has_other_spellings(name.as_ref())), "{ascii:?}");
    }
}
