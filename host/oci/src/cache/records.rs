//! Remembers which manifest each source last resolved to.
//!
//! A record outlives its artifact's files, because it is also what a rollback is measured against.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::disk;
use crate::artifact::{Artifact, Source};
use crate::digest;
use crate::error::Error;

const FORMAT: u32 = 1;
const MAX_RECORDS: usize = 4096;
const MAX_RECORD_BYTES: usize = 64 << 10;

pub(super) struct Records(pub(super) PathBuf);

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    format: u32,
    /// Stored for people who read the file, since its name is a hash.
    reference: String,
    pub(super) digest: String,
    created: Option<String>,
}

impl Record {
    pub(super) fn created(&self) -> Option<Timestamp> {
        self.created.as_ref()?.parse().ok()
    }
}

impl Records {
    /// Returns the policy's own record, and then the one that all users of the source share, where they exist.
    pub(super) fn of(&self, source: &Source) -> Result<Vec<Record>, Error> {
        let paths = self.paths(source);
        paths.iter().for_each(|path| disk::touch(path));
        paths.iter().filter_map(|path| read(path).transpose()).collect()
    }

    /// Returns the files that must change for the source to resolve to this artifact. A signed source's record
    /// never moves back, even if a slower process finishes loading an older version last.
    pub(super) fn outdated(&self, source: &Source, artifact: &Artifact) -> Result<Vec<PathBuf>, Error> {
        let stays = |record: Record| {
            record.digest == artifact.digest
                || (source.deciding_key().is_some() && record.created() > artifact.created)
        };
        let mut outdated = Vec::new();
        for path in self.paths(source) {
            if !read(&path)?.is_some_and(stays) {
                outdated.push(path);
            }
        }
        Ok(outdated)
    }

    /// The caller holds the cache's lock.
    pub(super) fn set(&self, source: &Source, artifact: &Artifact) -> Result<(), Error> {
        let record = Record {
            format: FORMAT,
            reference: source.reference.to_string(),
            digest: artifact.digest.clone(),
            created: artifact.created.map(|created| created.to_string()),
        };
        self.outdated(source, artifact)?.iter().try_for_each(|path| disk::replace_json(path, &record))?;

        let mut paths = disk::list(&self.0);
        paths.sort_by_cached_key(|path| disk::modified(path));
        paths.iter().rev().skip(MAX_RECORDS).for_each(|path| _ = fs::remove_file(path));
        Ok(())
    }

    /// Returns every digest that a record names.
    pub(super) fn digests(&self) -> HashSet<String> {
        disk::list(&self.0).iter().filter_map(|path| Some(read(path).ok()??.digest)).collect()
    }

    /// The key is part of the name, so that a new key is not bound by dates that a stolen one signed.
    fn paths(&self, source: &Source) -> Vec<PathBuf> {
        let key = source.deciding_key().map(|key| key.fingerprint()).unwrap_or_default();
        let path = |policy: &Path| {
            let name = format!("{}\n{key}\n{}", source.reference, policy.display());
            self.0.join(format!("{}.json", digest::hex_of(name.as_bytes())))
        };
        source.policy.as_deref().into_iter().chain([Path::new("")]).map(path).collect()
    }
}

/// A record that cannot be read is an error, because ignoring it would allow a rollback.
fn read(path: &Path) -> Result<Option<Record>, Error> {
    let bytes = match disk::read(path, MAX_RECORD_BYTES) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(Error::at(path))?,
    };
    let record = serde_json::from_slice::<Record>(&bytes).ok().filter(|record| record.format == FORMAT);
    let advice =
        "it is damaged or from a newer Callgate: delete it to accept the version that the registry has now";
    record.map(Some).ok_or_else(|| Error::Cache(path.into(), io::Error::other(advice)))
}
