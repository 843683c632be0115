//! Compiled code on disk.
//!
//! Loading it runs it as native code, so an entry is used only if nobody else can have written it, it is for
//! this very key, and it is undamaged. An entry is the code, then its key, then a CRC-32 of both.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use callgate_os::file::{open_to_touch, path_to_open};
use callgate_os::private;
use wasmtime::component::Component;
use wasmtime::{Engine, Module, Precompiled};

use crate::abi::Code;
use crate::engine::LoadError;

/// Past this, the entries that were used longest ago are deleted.
const MAX_BYTES: u64 = 1 << 30;
const MAX_FILES: usize = 4096;
const TRAILER_BYTES: u64 = 32 + 4;

/// How many snapshots one plugin keeps, so that going back to the last version of its data is quick.
const KEPT_VERSIONS: usize = 2;

pub(crate) type Key = [u8; 32];

pub(crate) struct Cache(PathBuf);

/// Native code that Callgate compiled. Empty code records that the plugin cannot be snapshotted.
pub(crate) enum Artifact {
    Fresh(Vec<u8>),
    Checked { file: File, path: PathBuf, is_empty: bool },
}

impl Cache {
    pub(crate) fn open(folder: &Path) -> Option<Self> {
        let usable = private::create_folder(folder)
            .and_then(|()| fs::metadata(folder))
            .and_then(|it| private::ours_alone(&it));
        usable
            .inspect_err(|error| tracing::warn!("compiled plugins are not cached in {folder:?}: {error}"))
            .ok()?;
        Some(Self(folder.into()))
    }

    pub(crate) fn get(&self, key: &Key) -> Option<Artifact> {
        let path = self.path(key, "code");
        let mut file = open_to_touch(&path).ok()?;
        let length = check(&mut file, key)
            .inspect_err(|error| tracing::warn!("{path:?} is compiled again: {error}"))
            .ok()?;
        _ = file.set_modified(SystemTime::now());
        Some(Artifact::Checked { file, path, is_empty: length == 0 })
    }

    /// Returns the cached code, or makes and stores it. If several processes need it at once, one compiles and the
    /// others wait.
    pub(crate) fn get_or_make(
        &self,
        key: &Key,
        make: impl FnOnce() -> Result<Vec<u8>, LoadError>,
    ) -> Result<Artifact, LoadError> {
        if let Some(artifact) = self.get(key) {
            return Ok(artifact);
        }
        let lock_path = self.path(key, "lock");
        let _lock = create(&lock_path).and_then(|file| file.lock().map(|()| file));
        let made = self.get(key).map(Ok).unwrap_or_else(|| {
            let code = make()?;
            let stored =
                self.put(key, &code).inspect_err(|error| tracing::warn!("cannot cache a plugin: {error}"));
            // The file's pages are shared between processes, and can be dropped while they are not used.
            Ok(stored.ok().and_then(|()| self.get(key)).unwrap_or(Artifact::Fresh(code)))
        });
        _ = fs::remove_file(lock_path);
        made
    }

    pub(crate) fn remove(&self, key: &Key) {
        _ = fs::remove_file(self.path(key, "code"));
    }

    /// Notes that `key` is the newest entry of `series`, and deletes the entries that it outdates. A process that has
    /// one of them mapped can go on using it.
    pub(crate) fn supersede(&self, series: &Key, key: &Key) -> io::Result<()> {
        let path = self.path(series, "series");
        let listed = fs::read(&path).unwrap_or_default();
        let earlier = listed.as_chunks().0.iter().filter(|earlier| *earlier != key);
        let mut keys: Vec<Key> = std::iter::once(key).chain(earlier).copied().collect();
        keys.drain(KEPT_VERSIONS.min(keys.len())..).for_each(|outdated| self.remove(&outdated));
        create(&path)?.write_all(keys.as_flattened())
    }

    fn put(&self, key: &Key, code: &[u8]) -> io::Result<()> {
        self.make_room()?;
        let mut checksum = crc32fast::Hasher::new();
        [code, key].iter().for_each(|part| checksum.update(part));
        let temporary = self.path(key, &format!("{:x}.part", getrandom::u64().unwrap_or_default()));
        let mut file = create(&temporary)?;
        let written =
            [code, key, &checksum.finalize().to_le_bytes()].iter().try_for_each(|part| file.write_all(part));
        written
            .and_then(|()| fs::rename(&temporary, self.path(key, "code")))
            .inspect_err(|_| _ = fs::remove_file(&temporary))
    }

    fn make_room(&self) -> io::Result<()> {
        let describe = |entry: fs::DirEntry| {
            Some((entry.metadata().ok()?.modified().ok()?, entry.metadata().ok()?.len(), entry.path()))
        };
        let mut entries: Vec<_> = fs::read_dir(&self.0)?.flatten().filter_map(describe).collect();
        entries.sort_unstable_by(|a, b| b.cmp(a));
        let mut total = 0;
        for (index, (_, length, path)) in entries.into_iter().enumerate() {
            total += length;
            if total > MAX_BYTES || index >= MAX_FILES {
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }

    fn path(&self, key: &Key, extension: &str) -> PathBuf {
        self.0.join(format!("{}.{extension}", hex::encode(key)))
    }
}

/// Checks that an entry can be trusted, and returns the length of its code.
fn check(file: &mut File, key: &Key) -> io::Result<u64> {
    let metadata = file.metadata()?;
    private::ours_alone(&metadata)?;
    let damaged = || io::Error::other("it is damaged");
    let length = metadata.len().checked_sub(TRAILER_BYTES).ok_or_else(damaged)?;
    let (mut checksum, mut buffer, mut code) =
        (crc32fast::Hasher::new(), vec![0; 128 << 10], (&*file).take(length));
    while let count @ 1.. = code.read(&mut buffer)? {
        checksum.update(buffer.split_at(count).0);
    }
    checksum.update(key);
    let mut trailer = Vec::new();
    file.read_to_end(&mut trailer)?;
    file.seek(SeekFrom::Start(0))?;
    (trailer == [&key[..], &checksum.finalize().to_le_bytes()].concat()).then_some(length).ok_or_else(damaged)
}

fn create(path: &Path) -> io::Result<File> {
    private::options().write(true).create(true).truncate(true).open(path)
}

impl Artifact {
    pub(crate) fn is_empty(&self) -> bool {
        match self {
            Self::Fresh(code) => code.is_empty(),
            Self::Checked { is_empty, .. } => *is_empty,
        }
    }

    #[expect(unsafe_code, reason = "wasmtime cannot check native code, so the caller vouches for it")]
    pub(crate) fn link(self, engine: &Engine) -> Result<Code, LoadError> {
        let is_component = |kind| kind == Some(Precompiled::Component);
        // SAFETY: fresh code came straight from Callgate's compiler, and a file has passed `check`. Entries are
        // replaced by rename alone, so a mapped file never changes.
        match self {
            Self::Fresh(code) if is_component(Engine::detect_precompiled(&code)) => {
                Code::component(&unsafe { Component::deserialize(engine, code) }?)
            }
            Self::Fresh(code) => Code::core(&unsafe { Module::deserialize(engine, code) }?),
            Self::Checked { file, path, .. } => {
                let path = path_to_open(&file).unwrap_or(path);
                if is_component(Engine::detect_precompiled_file(&path)?) {
                    Code::component(&unsafe { Component::deserialize_file(engine, path) }?)
                } else {
                    Code::core(&unsafe { Module::deserialize_file(engine, path) }?)
                }
            }
        }
    }
}
