//! Turns one reading of a path into an absolute location, from its text alone.

use std::fmt;

use crate::names;
use crate::refusal::Refusal;

/// Matching keeps one bit of a `u128` for each depth.
const MAX_DEPTH: usize = 127;

/// Top folders where the kernel, not the text, decides what `..` leads to.
const SYSTEM_FOLDERS: [&str; 4] = ["proc", "dev", "sys", ".vol"];

/// Top folders of Linux and macOS.
const TOP_FOLDERS: [&str; 16] = [
    "etc", "home", "root", "var", "tmp", "usr", "opt", "srv", "mnt", "bin", "boot", "run", "private",
    "Users", "Volumes", "Library",
];

/// An absolute path with no `.` or `..` left in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Location {
    pub(crate) volume: Volume,
    pub(crate) names: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Volume {
    Posix,
    /// The letter, in upper case.
    Drive(char),
    /// `server\share`, in lower case.
    Share(String),
    /// The folder of a remote server, wherever that is.
    Unknown,
}

impl Volume {
    pub(crate) fn is_windows(&self) -> bool {
        matches!(self, Self::Drive(_) | Self::Share(_))
    }
}

/// Where paths that are not absolute start from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origins {
    pub(crate) base: Option<Location>,
    pub(crate) home: Option<Location>,
}

impl Location {
    pub(crate) fn resolve(path: &str, origins: &Origins) -> Result<Self, Refusal> {
        Self::resolve_from(path, origins.base.as_ref(), origins.home.as_ref())
    }

    pub(crate) fn resolve_from(
        path: &str,
        base: Option<&Self>,
        home: Option<&Self>,
    ) -> Result<Self, Refusal> {
        if let Some(rest) = path.strip_prefix(is_slash).and_then(|rest| rest.strip_prefix(is_slash)) {
            Self::after_two_slashes(rest)
        } else if let Some((letter, rest)) = drive(path) {
            Self::on_drive(letter, rest)
        } else if path.starts_with('/') {
            Self::top(Volume::Posix).join(path)
        } else if path.starts_with('\\') {
            Err(Refusal::NoDrive)
        } else if let Some(rest) = after_tilde(path) {
            let home = home.cloned().ok_or(Refusal::NoHome)?;
            if rest.starts_with(|c: char| !home.is_separator(c)) {
                return Err(Refusal::OtherHome);
            }
            home.join(rest)
        } else {
            base.cloned().ok_or(Refusal::NoBase)?.join(path)
        }
    }

    pub(crate) fn absolute(path: &str) -> Result<Self, Refusal> {
        Self::resolve_from(path, None, None)
    }

    /// Returns `None` if there are too many names.
    pub(crate) fn of(volume: Volume, names: Vec<String>) -> Option<Self> {
        (names.len() <= MAX_DEPTH).then_some(Self { volume, names })
    }

    /// The names under `root`, if this is `root` or inside it. Only Windows is known to ignore case.
    pub(crate) fn below(&self, root: &Self) -> Option<&[String]> {
        let (head, rest) = self.names.split_at_checked(root.names.len())?;
        let windows = self.volume.is_windows();
        let same =
            head.iter().zip(&root.names).all(|(a, b)| a == b || (windows && a.eq_ignore_ascii_case(b)));
        (same && self.volume == root.volume).then_some(rest)
    }

    /// Whether this is under `/mnt/c` or the like, where WSL mounts Windows drives.
    pub(crate) fn is_on_wsl_drive(&self) -> bool {
        matches!(self.names.as_slice(), [top, letter, ..] if top == "mnt" && letter.len() == 1)
    }

    pub(crate) fn has_usual_top(&self) -> bool {
        matches!(self.volume, Volume::Drive(_))
            || self.names.first().is_some_and(|top| TOP_FOLDERS.contains(&top.as_str()))
    }

    /// Whether its links may lead elsewhere for Callgate than for the server. `/dev/shm` is an ordinary folder.
    pub(crate) fn is_per_process(&self) -> bool {
        self.is_in_system_folder() && self.names.get(1).is_none_or(|name| name != "shm")
    }

    fn top(volume: Volume) -> Self {
        Self { volume, names: Vec::new() }
    }

    fn on_drive(letter: char, rest: &str) -> Result<Self, Refusal> {
        if !rest.starts_with(is_slash) {
            return Err(Refusal::NoDrive);
        }
        Self::top(Volume::Drive(letter)).join(rest)
    }

    /// `\\server\share`, `\\?\C:\`, `\\?\UNC\server\share`, or a device.
    fn after_two_slashes(path: &str) -> Result<Self, Refusal> {
        match first_name(path) {
            ("?", rest) => match (drive(rest), first_name(rest)) {
                (Some((letter, rest)), _) => Self::on_drive(letter, rest),
                (None, (kind, rest)) if kind.eq_ignore_ascii_case("unc") => Self::on_share(rest),
                _ => Err(Refusal::Device),
            },
            (".", _) => Err(Refusal::Device),
            _ => Self::on_share(path),
        }
    }

    fn on_share(path: &str) -> Result<Self, Refusal> {
        let (server, rest) = first_name(path);
        let (share, rest) = first_name(rest);
        if server.is_empty() || share.is_empty() {
            return Err(Refusal::Share);
        }
        Self::top(Volume::Share(format!("{server}\\{share}").to_ascii_lowercase())).join(rest)
    }

    fn join(mut self, path: &str) -> Result<Self, Refusal> {
        let separators: &[char] = if self.volume.is_windows() { &['/', '\\'] } else { &['/'] };
        for name in path.split(separators) {
            match name {
                "" | "." => {}
                ".." if self.is_in_system_folder() => return Err(Refusal::ThroughSystem),
                ".." => {
                    self.names.pop().ok_or(Refusal::AboveTop)?;
                }
                _ if names::is_only_dots(name) => return Err(Refusal::Dots),
                _ if self.names.len() == MAX_DEPTH => return Err(Refusal::TooLong),
                _ => self.names.push(name.to_owned()),
            }
        }
        Ok(self)
    }

    fn is_separator(&self, c: char) -> bool {
        c == '/' || (c == '\\' && self.volume.is_windows())
    }

    pub(crate) fn is_in_system_folder(&self) -> bool {
        let is_system = |top: &String| match top.bytes().all(|byte| byte.is_ascii_lowercase()) {
            true => SYSTEM_FOLDERS.contains(&top.as_str()),
            false => SYSTEM_FOLDERS.contains(&names::fold(top).as_str()),
        };
        self.volume == Volume::Posix && self.names.first().is_some_and(is_system)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.volume {
            Volume::Posix => write!(out, "/{}", self.names.join("/")),
            Volume::Unknown => write!(out, "{}", self.names.join("/")),
            Volume::Drive(letter) => write!(out, "{letter}:\\{}", self.names.join("\\")),
            Volume::Share(share) => write!(out, "\\\\{share}\\{}", self.names.join("\\")),
        }
    }
}

pub(crate) fn is_relative(path: &str) -> bool {
    !path.starts_with(is_slash) && drive(path).is_none() && after_tilde(path).is_none()
}

/// `~$a.docx` is the lock file of an office program, and no user's home.
fn after_tilde(path: &str) -> Option<&str> {
    path.strip_prefix('~').filter(|rest| !rest.starts_with('$'))
}

/// Splits `c:rest` into the drive's letter, in upper case, and the rest.
pub(crate) fn drive(path: &str) -> Option<(char, &str)> {
    let mut chars = path.chars();
    let letter = chars.next().filter(char::is_ascii_alphabetic)?;
    Some((letter.to_ascii_uppercase(), chars.as_str().strip_prefix(':')?))
}

pub(crate) fn is_slash(c: char) -> bool {
    matches!(c, '/' | '\\')
}

fn first_name(path: &str) -> (&str, &str) {
    path.split_once(is_slash).unwrap_or((path, ""))
}
