//! Finds out why a program cannot start. The system reports most causes as "No such file or directory".

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::{env, path};

use callgate_os::child::{HAS_INTERPRETER_LINES, is_executable, is_same_variable};

/// Systems read no more than this of a `#!` line.
const MAX_LINE_BYTES: u64 = 512;

/// Why a program cannot start. The texts reach clients, so they quote no variable's value.
#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    #[error("its working folder {0:?} does not exist")]
    NoFolder(PathBuf),
    #[error("its working folder {0:?} cannot be entered: {1}")]
    BadFolder(PathBuf, io::Error),
    #[error("it is not on the PATH")]
    NotOnPath,
    #[error("it is not on the PATH that the server's `env` sets, which replaces the PATH that has it")]
    PathReplaced,
    #[error("no program has this name: no shell splits it at spaces, so give the arguments separately")]
    NotSplit,
    #[error("no shell expands the `~`, so give the full path")]
    NotExpanded,
    #[error("the file {0:?} does not exist")]
    NoFile(PathBuf),
    #[error("{0:?} is a symbolic link to a file that does not exist")]
    BrokenLink(PathBuf),
    #[error("{0:?} is in a folder that this user may not enter")]
    Unreachable(PathBuf),
    #[error("{0:?} is a folder")]
    Folder(PathBuf),
    #[error("{0:?} is not executable: it lacks the permission (chmod +x), or is on a noexec mount")]
    NotExecutable(PathBuf),
    #[error("the #! line of {0:?} ends in a carriage return: change the file's line endings from CRLF to LF")]
    CarriageReturn(PathBuf),
    #[error("the #! line of {script:?} names the interpreter {name:?}, and {cause}")]
    Interpreter { script: PathBuf, name: String, cause: Box<StartError> },
    #[error("{0:?} exists, but its loader does not: it may be built for another system or C library")]
    NoLoader(PathBuf),
}

/// Where a child's program is looked for.
pub(crate) struct Search<'a> {
    folder: Option<&'a Path>,
    path: Option<&'a OsStr>,
}

impl<'a> Search<'a> {
    /// Searches as a child with this working folder and these variables would.
    pub(crate) fn new(folder: Option<&'a Path>, variables: &'a [(OsString, OsString)]) -> Self {
        let path = variables.iter().find(|(name, _)| is_same_variable(name, "PATH"));
        Self { folder, path: path.map(|(_, value)| value.as_os_str()) }
    }

    /// Fails for a script whose `#!/usr/bin/env NAME` cannot work. It would start, and then exit at once.
    pub(crate) fn check_env_line(&self, program: &OsStr) -> io::Result<()> {
        let Ok(script) = self.find(program) else { return Ok(()) };
        let line = interpreter_line(&script).unwrap_or_default();
        let (interpreter, name) = line.split_once([' ', '\t']).unwrap_or_default();
        let name = name.trim_start();
        let is_plain_name = !name.is_empty() && !name.starts_with('-') && !name.contains([' ', '\t', '=']);
        if !(Path::new(interpreter).ends_with("env") && is_plain_name && self.path.is_some()) {
            return Ok(());
        }
        self.check_interpreter(&script, name).map_err(io::Error::other)
    }

    /// Replaces the system's error with the cause, if that can be found.
    pub(crate) fn explain(&self, program: &OsStr, error: io::Error) -> io::Error {
        let kind = error.kind();
        if !matches!(kind, ErrorKind::NotFound | ErrorKind::PermissionDenied | ErrorKind::NotADirectory) {
            return error;
        }
        self.check(program, kind).err().map_or(error, |cause| io::Error::new(kind, cause))
    }

    fn check(&self, program: &OsStr, kind: ErrorKind) -> Result<(), StartError> {
        if let Some(folder) = self.folder {
            // The dot makes this fail for a file, and for a folder that may not be entered.
            fs::metadata(folder.join(".")).map_err(|error| match error.kind() {
                ErrorKind::NotFound => StartError::NoFolder(absolute(folder)),
                _ => StartError::BadFolder(absolute(folder), error),
            })?;
        }
        let file = self.find(program)?;
        match interpreter_line(&file) {
            Some(line) => self.check_interpreter(&file, line.split([' ', '\t']).next().unwrap_or_default()),
            None if kind == ErrorKind::NotFound => Err(StartError::NoLoader(file)),
            None => Ok(()),
        }
    }

    fn check_interpreter(&self, script: &Path, name: &str) -> Result<(), StartError> {
        let Err(cause) = self.find(name.as_ref()) else { return Ok(()) };
        Err(if name.ends_with('\r') {
            StartError::CarriageReturn(script.into())
        } else {
            StartError::Interpreter { script: script.into(), name: name.into(), cause: Box::new(cause) }
        })
    }

    /// Returns the executable file that a name stands for.
    pub(crate) fn find(&self, name: &OsStr) -> Result<PathBuf, StartError> {
        let is_bare = Path::new(name).file_name() == Some(name);
        let files = if is_bare { self.on_path(self.path, name) } else { vec![self.resolve(name.as_ref())] };
        if let Some(file) = files.iter().find(|file| file.is_file() && is_executable(file)) {
            return Ok(file.clone());
        }
        let is_on_own_path =
            || self.on_path(env::var_os("PATH").as_deref(), name).iter().any(|it| it.is_file());
        let text = name.to_string_lossy();
        let has_arguments =
            || text.split_once(' ').is_some_and(|(first, _)| self.find(first.as_ref()).is_ok());
        Err(match files.into_iter().find(|file| file.symlink_metadata().is_ok()) {
            Some(file) if file.is_dir() => StartError::Folder(file),
            Some(file) if file.exists() => StartError::NotExecutable(file),
            Some(file) => StartError::BrokenLink(file),
            None if text.starts_with('~') => StartError::NotExpanded,
            None if has_arguments() => StartError::NotSplit,
            None if is_bare && is_on_own_path() => StartError::PathReplaced,
            None if is_bare => StartError::NotOnPath,
            None => {
                let file = self.resolve(name.as_ref());
                match file.parent().map(|folder| fs::metadata(folder.join("."))) {
                    Some(Err(error)) if error.kind() == ErrorKind::PermissionDenied => {
                        StartError::Unreachable(file)
                    }
                    _ => StartError::NoFile(file),
                }
            }
        })
    }

    fn on_path(&self, path: Option<&OsStr>, name: &OsStr) -> Vec<PathBuf> {
        path.iter().flat_map(env::split_paths).map(|folder| self.resolve(&folder.join(name))).collect()
    }

    fn resolve(&self, file: &Path) -> PathBuf {
        absolute(&self.folder.unwrap_or(Path::new("")).join(file))
    }
}

fn absolute(file: &Path) -> PathBuf {
    path::absolute(file).unwrap_or_else(|_| file.into())
}

/// Returns what follows `#!` on a script's first line. A carriage return at its end is kept.
fn interpreter_line(file: &Path) -> Option<String> {
    let mut start = Vec::new();
    File::open(file).ok()?.take(MAX_LINE_BYTES).read_to_end(&mut start).ok()?;
    let line =
        start.strip_prefix(b"#!").filter(|_| HAS_INTERPRETER_LINES)?.split(|byte| *byte == b'\n').next()?;
    Some(str::from_utf8(line).ok()?.trim_matches([' ', '\t']).into())
}
