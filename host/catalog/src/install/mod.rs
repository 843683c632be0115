//! Installs a package from npm or PyPI into a scratch folder, without running any of its code, and lists its tools.
//!
//! The user's own npm or pip does the resolving and downloading, so their registries and credentials apply.

mod error;
mod npm;
mod pypi;
mod run;
mod scratch;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use serde_json::Value;

pub use self::error::InstallError;
pub use self::run::Isolation;
pub(crate) use self::run::{EMPTY_FOLDER, PLACEHOLDER};
use self::scratch::Scratch;

const MAX_NAME_BYTES: usize = 214;

/// Where a package is published.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ecosystem {
    /// The npm registry, or the one that npm is set to use.
    Npm,
    /// PyPI, or the index that pip is set to use.
    Pypi,
}

/// An installed package. Dropping it deletes its files.
pub struct Installed {
    /// Its name.
    pub name: String,
    /// Its exact version.
    pub version: String,
    /// The hash of its archive: `sha512-BASE64` for npm, and `sha256:HEX` for PyPI.
    pub integrity: String,
    /// False if the index gave no hash to compare that one with, as a private Python index may.
    pub is_hash_checked: bool,
    /// Which of its programs is the server, such as `notes` or `python -m notes`.
    pub program_name: String,
    /// What the archive says of itself: its `package.json`, or the wheel's metadata as pip reports it.
    pub manifest: Value,
    /// Its README, which may be empty.
    pub readme: String,
    /// What the npm registry says of this version. It is null for PyPI.
    pub registry_entry: Value,
    program: Program,
    scratch: Scratch,
}

/// How an installed package's server is started.
struct Program {
    command: Vec<OsString>,
    /// The files and folders of Node or Python.
    runtime: Vec<PathBuf>,
    /// The folders that come first on its `PATH`.
    search_path: Vec<PathBuf>,
}

/// Installs a version of a package, or else its newest. `program` says which of its programs is the server.
pub async fn install(
    ecosystem: Ecosystem,
    name: &str,
    version: Option<&str>,
    program: Option<&str>,
) -> Result<Installed, InstallError> {
    if !is_name(ecosystem, name) {
        return Err(InstallError::BadName(name.into()));
    }
    if let Some(version) = version.filter(|version| !is_word(version, "._-+!")) {
        return Err(InstallError::BadVersion(version.into()));
    }
    let scratch = Scratch::new()?;
    match ecosystem {
        Ecosystem::Npm => npm::install(scratch, name, version, program).await,
        Ecosystem::Pypi => pypi::install(scratch, name, version, program).await,
    }
}

/// Package managers also take flags, paths, URLs and repositories in a name's place, and a name may be a stranger's.
fn is_name(ecosystem: Ecosystem, name: &str) -> bool {
    match name.strip_prefix('@').and_then(|scoped| scoped.split_once('/')) {
        Some((scope, name)) => ecosystem == Ecosystem::Npm && is_word(scope, "._-") && is_word(name, "._-"),
        None => is_word(name, "._-"),
    }
}

fn is_word(text: &str, punctuation: &str) -> bool {
    text.len() <= MAX_NAME_BYTES
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || punctuation.contains(it))
}

/// Picks the server among a package's programs: the one that the user named, or else the only one, the one with the
/// package's name, or the only one that is named after MCP.
fn choose_program<'a, T: PartialEq>(
    package: &str,
    named: Option<&str>,
    programs: &'a BTreeMap<String, T>,
) -> Result<(&'a String, &'a T), InstallError> {
    let plain =
        |name: &str| name.rsplit(['/', ' ']).next().unwrap_or(name).to_lowercase().replace(['_', '.'], "-");
    let only = |fits: &dyn Fn(&str) -> bool| {
        let mut fitting = programs.iter().filter(|(name, _)| fits(&plain(name)));
        fitting.next().filter(|first| fitting.all(|other| other.1 == first.1))
    };
    let chosen = match named {
        Some(named) => programs.get_key_value(named),
        None => only(&|name| name == plain(package))
            .or_else(|| only(&|_| true))
            .or_else(|| only(&|name| name.contains("mcp"))),
    };
    chosen.ok_or_else(|| match programs.len() {
        0 => InstallError::NoProgram,
        _ => InstallError::UnclearProgram(programs.keys().cloned().collect()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_registrys_names_are_names() {
        for name in ["server", "@scope/server.js", "Mcp_Server-2"] {
            assert!(is_name(Ecosystem::Npm, name), "{name}");
        }
        for name in ["", "-g", "../a", "owner/repo", "git+https://a/b", "a@npm:b", "@a/../b", "a b", "a;b"] {
            assert!(!is_name(Ecosystem::Npm, name), "{name}");
        }
        assert!(!is_name(Ecosystem::Pypi, "@scope/server"));
    }

    #[test]
    fn the_server_is_chosen_among_a_packages_programs() {
        let choose = |programs: &[(&str, u8)]| {
            let programs = programs.iter().map(|(name, file)| (name.to_string(), *file)).collect();
            choose_program("@scope/my_notes", None, &programs).ok().map(|(_, file)| *file)
        };
        assert_eq!(choose(&[("a", 1), ("b", 1)]), Some(1));
        assert_eq!(choose(&[("mcp", 1), ("my-notes", 2)]), Some(2));
        assert_eq!(choose(&[("admin", 1), ("notes-mcp", 2)]), Some(2));
        assert_eq!(choose(&[("a", 1), ("b", 2)]), None);
        assert_eq!(choose(&[]), None);
    }
}
