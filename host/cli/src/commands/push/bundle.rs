//! Chooses the files that are published with a policy: those that loading it reads, and no others.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Component, Path};

use anyhow::{Context, Result, bail, ensure};
use callgate_gate::Loader;
use callgate_oci::MAX_BYTES;
use callgate_policy::Pins;

use crate::state::StateArgs;
use crate::terminal;

/// A policy that loads as an `oci` include, with all that it needs.
pub(super) struct Bundle {
    /// The policy's name in `files`.
    pub(super) entry: String,
    /// By path from the policy's folder, with `/` between the parts.
    pub(super) files: BTreeMap<String, Vec<u8>>,
}

impl Bundle {
    pub(super) async fn collect(policy: &Path, state: &StateArgs) -> Result<Self> {
        let mut loader = Loader::new(policy, state.sandbox()).as_bundle();
        terminal::problems(&loader.load().await?.policy().warnings());
        let lock = Pins::path_for(policy);
        let bundle = Self::read(policy, loader.files().filter(|path| path.is_file() && *path != lock))?;
        bundle.load_copy(state).await?;
        Ok(bundle)
    }

    fn read<'a>(policy: &Path, paths: impl Iterator<Item = &'a Path>) -> Result<Self> {
        let policy = std::path::absolute(policy)?;
        let folder = policy.parent().unwrap_or(&policy);
        let (mut files, mut room) = (BTreeMap::new(), MAX_BYTES as u64);
        for path in paths {
            let name = name_in(folder, path)?;
            if files.contains_key(&name) {
                continue;
            }
            let mut bytes = Vec::new();
            let read = File::open(path).and_then(|file| file.take(room + 1).read_to_end(&mut bytes));
            let length = read.with_context(|| format!("cannot read {path:?}"))?;
            room = room.checked_sub(length as u64).with_context(|| {
                format!("the policy's files exceed {} MiB: publish large plugins separately", MAX_BYTES >> 20)
            })?;
            files.insert(name, bytes);
        }
        Ok(Self { entry: name_in(folder, &policy)?, files })
    }

    /// Loads the files as a subscriber gets them. An empty folder, or a path through a symlink, works only here.
    async fn load_copy(&self, state: &StateArgs) -> Result<()> {
        let copy = tempfile::tempdir()?;
        for (name, bytes) in &self.files {
            let path = copy.path().join(name);
            fs::create_dir_all(path.parent().unwrap_or(copy.path()))?;
            fs::write(path, bytes)?;
        }
        let loaded = Loader::new(&copy.path().join(&self.entry), state.sandbox()).as_bundle().load().await;
        if loaded.is_err() {
            terminal::warn(
                "the policy does not load from a copy of its files, as others would get it. Empty folders are not \
                 published, so remove any entry that names one",
            );
        }
        Ok(loaded.map(drop)?)
    }
}

/// A symlink inside the folder is published as a file under the link's own name.
fn name_in(folder: &Path, path: &Path) -> Result<String> {
    let outside = || {
        format!("{path:?} is outside the policy's folder, so it is not published: copy it into {folder:?}")
    };
    ensure!(path.canonicalize()?.starts_with(folder.canonicalize()?), outside());
    let absolute = std::path::absolute(path)?;
    let mut parts = Vec::new();
    for component in absolute.strip_prefix(folder).with_context(outside)?.components() {
        match component {
            Component::Normal(part) => {
                parts.push(part.to_str().with_context(|| format!("the name {path:?} is not UTF-8"))?);
            }
            Component::ParentDir if parts.pop().is_some() => {}
            _ => bail!(outside()),
        }
    }
    Ok(parts.join("/"))
}
