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

use super::{LoadError, bundled};

const MAX_PLUGINS_IN_FOLDER: usize = 256;

pub(crate) type Hash = [u8; 32];

/// What the files held at one time.
pub(crate) struct Reading {
    pub(super) contents: Result<Contents, LoadError>,
    /// Equal for two readings that would load, or fail, alike.
    pub(crate) digest: Hash,
    pub(crate) sources: Vec<Source>,
}

pub(super) struct Contents {
    pub(super) policy: Arc<Policy>,
    pub(super) pins: Option<Arc<Pins>>,
    pub(super) plugins: Vec<Result<Found, Problem>>,
}

/// A plugin's code, known by its hash.
#[derive(Clone)]
pub(super) struct Found {
    pub(super) name: String,
    pub(super) spec: PluginSpec,
    pub(super) hash: Hash,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Bundled(&'static [u8]),
    File(PathBuf),
}

/// A file or folder that the policy depends on, as it was just before it was read.
#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) path: PathBuf,
    stamp: Option<Stamp>,
}

impl Reading {
    pub(super) fn of(path: &Path, expand: bool) -> Self {
        let (mut digest, mut sources) = (Sha256::new(), vec![Source::note(path)]);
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
            let plugins = find_plugins(&policy, path.parent().unwrap_or(path), &mut sources);
            for plugin in &plugins {
                match plugin {
                    Ok(found) => digest.update([found.name.as_bytes(), &found.hash].concat()),
                    Err(problem) => digest.update(problem.to_string()),
                }
            }
            let pins = read_pins(&Pins::path_for(path), &mut digest, &mut sources)?;
            Ok(Contents { policy: Arc::new(policy), pins, plugins })
        });
        Self { contents, digest: digest.finalize().into(), sources }
    }
}

fn read_pins(
    path: &Path,
    digest: &mut Sha256,
    sources: &mut Vec<Source>,
) -> Result<Option<Arc<Pins>>, LoadError> {
    sources.push(Source::note(path));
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

fn find_plugins(policy: &Policy, base: &Path, sources: &mut Vec<Source>) -> Vec<Result<Found, Problem>> {
    let mut plugins = Vec::new();
    for spec in policy.plugins() {
        let mut file = |name: &str, path: PathBuf| {
            sources.push(Source::note(&path));
            Found::new(name, spec, Place::File(path))
        };
        match &spec.source {
            PluginSource::Builtin(name) => plugins.push(match bundled::code(name) {
                Some(code) => Found::new(&spec.name, spec, Place::Bundled(code)),
                None => Err(spec.location.problem(
                    &format!("there is no built-in plugin {name:?}"),
                    &format!("use one of {}", bundled::names().join(", ")),
                )),
            }),
            PluginSource::Path(path) => plugins.push(file(&spec.name, base.join(path))),
            PluginSource::Dir(folder) => {
                let folder = Source::note(&base.join(folder));
                match modules_in(&folder.path) {
                    Ok(paths) => plugins.extend(paths.into_iter().map(|path| {
                        file(&path.file_stem().unwrap_or_default().to_string_lossy(), path.clone())
                    })),
                    Err(error) => plugins.push(Err(unreadable(spec, &folder.path, &error))),
                }
                sources.push(folder);
            }
        }
    }
    let mut names = HashSet::new();
    let mut unique = |found: Found| match names.insert(found.name.clone()) {
        true => Ok(found),
        false => {
            Err(found.spec.location.problem(&format!("two plugins are called {}", found.name), "rename one"))
        }
    };
    plugins.into_iter().map(|found| found.and_then(&mut unique)).collect()
}

/// By file name. Hidden files are editors' and copiers' leftovers.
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

impl Found {
    fn new(name: &str, spec: &PluginSpec, place: Place) -> Result<Self, Problem> {
        let hash = match &place {
            Place::Bundled(code) => Sha256::digest(code).into(),
            Place::File(path) => hash_module(path).map_err(|error| unreadable(spec, path, &error))?,
        };
        Ok(Self { name: name.into(), spec: spec.clone(), hash, place })
    }

    /// Read anew, so that only one module at a time is in memory.
    pub(super) fn code(&self) -> Result<Vec<u8>, String> {
        match &self.place {
            Place::Bundled(code) => Ok(code.to_vec()),
            Place::File(path) => {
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

/// Piece by piece: to hold a large module in memory takes longer than to hash it.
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

impl Source {
    fn note(path: &Path) -> Self {
        Self { path: path.into(), stamp: stamp(path) }
    }

    pub(crate) fn has_changed(&self) -> bool {
        stamp(&self.path) != self.stamp
    }
}
