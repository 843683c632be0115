//! The SDKs that the binary carries, how each is built, and the manifest that ties a project to one.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

/// The file that marks a folder as a plugin's project.
pub(super) const MANIFEST: &str = "callgate-plugin.json";
/// A project's policy, and the cases that each build must pass under it.
pub(super) const POLICY: &str = "policy.yaml";
pub(super) const CASES: &str = "cases.yaml";
/// The folder in a project where a build writes, until its module is whole.
pub(super) const STAGING: &str = ".callgate";
/// Folders that toolchains fill. They are neither committed nor watched.
pub(super) const GENERATED: [&str; 7] =
    [STAGING, ".venv", ".zig-cache", "__pycache__", "node_modules", "target", "zig-out"];

const FORMAT_VERSION: u32 = 1;
const MAX_MANIFEST_BYTES: u64 = 64 * 1024;
const MAX_NAME_BYTES: usize = 64;

const SDKS: &[Sdk] = include!(concat!(env!("OUT_DIR"), "/sdks.rs"));
const ALIASES: [(&str, &str); 8] = [
    ("as", "assemblyscript"),
    ("asc", "assemblyscript"),
    ("golang", "go"),
    ("js", "javascript"),
    ("node", "javascript"),
    ("py", "python"),
    ("rs", "rust"),
    ("ts", "typescript"),
];

/// One language's folder under sdk/.
#[derive(Clone, Copy)]
pub(super) struct Sdk {
    pub(super) language: &'static str,
    recipe: &'static str,
    /// Each file of a new project: its path there, and its text.
    pub(super) files: &'static [(&'static str, &'static str)],
}

/// An SDK's recipe.json.
#[derive(Deserialize)]
pub(super) struct Recipe {
    /// The file with the policy.
    pub(super) edit: String,
    /// The command line that runs the project's test.
    pub(super) test: Option<String>,
    #[serde(default)]
    pub(super) needs: Vec<Need>,
    /// Empty for a language whose source Callgate runs as it is.
    #[serde(default)]
    pub(super) build: Vec<BuildStep>,
    /// Where the module appears, if the toolchain cannot be told to write `{out}`.
    pub(super) output: Option<String>,
}

/// A program that must be on the PATH.
#[derive(Deserialize)]
pub(super) struct Need {
    pub(super) program: String,
    pub(super) install: String,
}

/// One command of a build, run in the project's folder.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BuildStep {
    pub(super) run: Vec<String>,
    #[serde(default)]
    pub(super) env: BTreeMap<String, String>,
    /// A path whose existence skips the step.
    pub(super) unless: Option<String>,
    /// A path that must exist for the step to run.
    pub(super) only_if: Option<String>,
    /// Shown if the step fails.
    pub(super) hint: Option<String>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Manifest {
    version: u32,
    pub(super) name: String,
    pub(super) language: String,
}

impl Sdk {
    /// Finds an SDK by its language's name, or by a short form of that name.
    pub(super) fn find(word: &str) -> Result<Self> {
        let word = word.to_ascii_lowercase();
        let language =
            ALIASES.iter().find(|(alias, _)| *alias == word).map_or(word.as_str(), |alias| alias.1);
        SDKS.iter().find(|sdk| sdk.language == language).copied().ok_or_else(|| {
            let known: Vec<_> = SDKS.iter().map(|sdk| sdk.language).collect();
            anyhow!("there is no SDK for {word:?}; the languages are: {}", known.join(", "))
        })
    }

    /// The recipe for the project called `name`.
    pub(super) fn recipe(&self, name: &str) -> Result<Recipe> {
        serde_json::from_str(&renamed(self.recipe, name))
            .with_context(|| format!("the recipe for {} is not valid", self.language))
    }
}

impl Manifest {
    pub(super) fn new(name: &str, sdk: Sdk) -> Self {
        Self { version: FORMAT_VERSION, name: name.to_owned(), language: sdk.language.to_owned() }
    }

    pub(super) fn read(project: &Path) -> Result<Self> {
        let path = project.join(MANIFEST);
        let file = File::open(&path).with_context(|| {
            format!("cannot read {}, which `callgate plugin new` puts in a plugin's project", path.display())
        })?;
        Self::parse(file).with_context(|| format!("{} is not valid", path.display()))
    }

    fn parse(text: impl Read) -> Result<Self> {
        let manifest: Self = serde_json::from_reader(BufReader::new(text.take(MAX_MANIFEST_BYTES)))?;
        let version = manifest.version;
        ensure!(
            version == FORMAT_VERSION,
            "its version is {version}, and this Callgate reads {FORMAT_VERSION}"
        );
        parse_name(&manifest.name)?;
        Ok(manifest)
    }
}

/// A name that can serve as a file's, and as a package's in every language.
pub(super) fn parse_name(name: &str) -> Result<String> {
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
    };
    ensure!(
        name.len() <= MAX_NAME_BYTES
            && name.starts_with(|first: char| first.is_ascii_lowercase())
            && name.split(['-', '_']).all(is_word),
        "a name is words of lower-case letters and digits joined by - or _, such as spend-cap; \
         it starts with a letter, and has at most {MAX_NAME_BYTES} characters"
    );
    Ok(name.to_owned())
}

/// Puts the project's name where a template has its own. The name may itself hold the template's.
pub(super) fn renamed(text: &str, name: &str) -> String {
    let identifier = name.replace('-', "_");
    text.split("my-plugin").map(|part| part.replace("my_plugin", &identifier)).collect::<Vec<_>>().join(name)
}

#[cfg(test)]
mod tests;
