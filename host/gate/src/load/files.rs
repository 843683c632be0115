//! Reads a policy file and finds its plugins' code.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Take};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use callgate_os::file::{Stamp, stamp};
use callgate_policy::{MAX_FILE_BYTES, Pins, PluginSource, PluginSpec, Policy, Problem};
use callgate_sandbox::Sandbox;
use sha2::{Digest, Sha256};

use super::bundled;
use super::error::LoadError;

const MAX_PLUGINS_IN_FOLDER: usize = 256;

pub(crate) type Hash = [u8; 32];

/// What the policy file, its lock file and its plugins held at one time.
pub(crate) struct PolicyFiles {
    pub(super) contents: Result<Contents, LoadError>,
    /// Equal for two sets of files that would load, or fail, in the same way.
    pub(crate) digest: Hash,
    pub(crate) paths: Vec<WatchedPath>,
}

pub(super) struct Contents {
    pub(super) policy: Arc<Policy>,
    pub(super) pins: Option<Arc<Pins>>,
    pub(super) plugins: Vec<Result<PluginFile, Problem>>,
}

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
    File(PathBuf),
}

/// A file or folder that the policy depends on, as it was just before it was read.
#[derive(Clone)]
pub(crate) struct WatchedPath {
    pub(crate) path: PathBuf,
    stamp: Option<Stamp>,
}

impl PolicyFiles {
    pub(super) fn of(path: &Path, expand: bool) -> Self {
        let (mut digest, mut paths) = (Sha256::new(), vec![WatchedPath::new(path)]);
        let bytes =
            read_up_to(path, MAX_FILE_BYTES).map_err(|error| LoadError::Unreadable(path.into(), error));
        let contents = bytes.and_then(|bytes| {
            digest.update(&bytes);
            let (name, variables) = (path.to_string_lossy(), |name: &str| std::env::var(name).ok());
            let policy = if expand {
                Policy::parse_with(&name, &bytes, &variables)
            } else {
                Policy::parse(&name, &bytes)
            }?;
            let plugins = find_plugins(&policy, path.parent().unwrap_or(path), &mut paths);
            for plugin in &plugins {
                match plugin {
                    Ok(found) => digest.update([found.name.as_bytes(), &found.hash].concat()),
                    Err(problem) => digest.update(problem.to_string()),
                }
            }
            let pins = read_pins(&Pins::path_for(path), &mut digest, &mut paths)?;
            Ok(Contents { policy: Arc::new(policy), pins, plugins })
        });
        Self { contents, digest: digest.finalize().into(), paths }
    }
}

fn read_pins(
    path: &Path,
    digest: &mut Sha256,
    paths: &mut Vec<WatchedPath>,
) -> Result<Option<Arc<Pins>>, LoadError> {
    paths.push(WatchedPath::new(path));
    let bytes = match read_up_to(path, Pins::MAX_FILE_BYTES) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        read => read.map_err(|error| error.to_string()),
    };
    digest.update(b"pins");
    let pins = bytes.inspect(|bytes| digest.update(bytes)).and_then(|bytes| Pins::parse(&bytes));
    pins.map(|pins| Some(Arc::new(pins))).map_err(|cause| LoadError::Lock(path.into(), cause))
}

fn find_plugins(
    policy: &Policy,
    base: &Path,
    paths: &mut Vec<WatchedPath>,
) -> Vec<Result<PluginFile, Problem>> {
    let mut plugins = Vec::new();
    for spec in policy.plugins() {
        let mut file = |name: &str, path: PathBuf| {
            paths.push(WatchedPath::new(&path));
            PluginFile::new(name, spec, CodeLocation::File(path))
        };
        match &spec.source {
            PluginSource::Builtin(name) => plugins.push(match bundled::code(name) {
                Some(code) => PluginFile::new(&spec.name, spec, CodeLocation::Bundled(code)),
                None => Err(spec.location.problem(
                    &format!("there is no built-in plugin {name:?}"),
                    &format!("use one of {}", bundled::names().join(", ")),
                )),
            }),
            PluginSource::Path(path) => plugins.push(file(&spec.name, base.join(path))),
            PluginSource::Dir(folder) => {
                let folder = WatchedPath::new(&base.join(folder));
                match modules_in(&folder.path) {
                    Ok(paths) => plugins.extend(paths.into_iter().map(|path| {
                        file(&path.file_stem().unwrap_or_default().to_string_lossy(), path.clone())
                    })),
                    Err(error) => plugins.push(Err(unreadable(spec, &folder.path, &error))),
                }
                paths.push(folder);
            }
        }
    }
    let mut names = HashSet::new();
    let mut unique = |found: PluginFile| match names.insert(found.name.clone()) {
        true => Ok(found),
        false => {
            Err(found.spec.location.problem(&format!("two plugins are called {}", found.name), "rename one"))
        }
    };
    plugins.into_iter().map(|found| found.and_then(&mut unique)).collect()
}

/// Lists a folder's plugins by file name. Hidden files are left out, since editors and copy tools leave them.
fn modules_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_ascii_lowercase();
        if !name.starts_with('.') && (name.ends_with(".wasm") || name.ends_with(".wat")) {
            paths.push(entry.path());
        }
        if paths.len() > MAX_PLUGINS_IN_FOLDER {
            return Err(io::Error::other(format!("it holds more than {MAX_PLUGINS_IN_FOLDER} plugins")));
        }
    }
    paths.sort();
    Ok(paths)
}

impl PluginFile {
    fn new(name: &str, spec: &PluginSpec, location: CodeLocation) -> Result<Self, Problem> {
        let hash = match &location {
            CodeLocation::Bundled(code) => Sha256::digest(code).into(),
            CodeLocation::File(path) => hash_module(path).map_err(|error| unreadable(spec, path, &error))?,
        };
        Ok(Self { name: name.into(), spec: spec.clone(), hash, location })
    }

    /// Reads the code again, so that only one module at a time is in memory.
    pub(super) fn code(&self) -> Result<Vec<u8>, String> {
        match &self.location {
            CodeLocation::Bundled(code) => Ok(code.to_vec()),
            CodeLocation::File(path) => {
                let code =
                    read_module(path).ok().filter(|code| Hash::from(Sha256::digest(code)) == self.hash);
                code.ok_or_else(|| "its file changed while it was being loaded".into())
            }
        }
    }
}

fn unreadable(spec: &PluginSpec, path: &Path, error: &io::Error) -> Problem {
    spec.location
        .problem(&format!("cannot read {}: {error}", path.display()), "paths are relative to the policy file")
}

/// Reads a plugin's file, unless it is too large.
pub fn read_module(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_module(path)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Hashes the file in pieces, because allocating room for a large module takes longer than hashing it.
fn hash_module(path: &Path) -> io::Result<Hash> {
    let (mut file, mut digest, mut buffer) = (open_module(path)?, Sha256::new(), vec![0; 128 << 10]);
    while let count @ 1.. = file.read(&mut buffer)? {
        digest.update(buffer.split_at(count).0);
    }
    Ok(digest.finalize().into())
}

fn open_module(path: &Path) -> io::Result<Take<File>> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    if metadata.len() > Sandbox::MAX_MODULE_BYTES as u64 {
        return Err(io::Error::other(callgate_sandbox::LoadError::TooLarge));
    }
    open_up_to(path, Sandbox::MAX_MODULE_BYTES)
}

fn read_up_to(path: &Path, max: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_up_to(path, max)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Gives one byte more than `max`, so that whoever takes the bytes can tell that there are too many.
fn open_up_to(path: &Path, max: usize) -> io::Result<Take<File>> {
    Ok(File::open(path)?.take(max as u64 + 1))
}

impl WatchedPath {
    fn new(path: &Path) -> Self {
        Self { path: path.into(), stamp: stamp(path) }
    }

    pub(crate) fn has_changed(&self) -> bool {
        stamp(&self.path) != self.stamp
    }
}
