//! The catalog as the console shows it: the records, with what a policy does to each tool.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use callgate_catalog::Catalog;
use callgate_console::Records;
use callgate_gate::{LoadError, Loader};
use callgate_policy::Policy;
use serde_json::{Value, json};

use super::approvers::read_policy;

/// Reads the records in `folder` and the policy anew at each request.
pub(super) fn reader(folder: PathBuf, config: Option<PathBuf>) -> Records {
    Box::new(move |running: Vec<String>| {
        answer(&folder, config.as_deref(), &running).map_err(|error| format!("{error:#}"))
    })
}

fn answer(folder: &Path, config: Option<&Path>, running: &[String]) -> Result<Value> {
    let (file, policy, error) = match config {
        Some(file) => match load(file, folder) {
            Ok(policy) => (Some(file), Some(policy), None),
            Err(error) => (Some(file), None, Some(format!("{error:#}"))),
        },
        None => {
            let first = running.iter().map(Path::new).find_map(|file| Some((file, load(file, folder).ok()?)));
            let (file, policy) = first.unzip();
            (file, policy, None)
        }
    };
    let records = Catalog::new(folder).all()?;
    let records: Vec<Value> =
        records.iter().map(|record| record.with_treatments(policy.as_deref())).collect::<Result<_, _>>()?;
    Ok(json!({"policy_file": file.map(Path::to_string_lossy), "policy_error": error, "records": records}))
}

/// A policy of one file is shown even if its data or its lock file cannot be read here.
fn load(file: &Path, state_folder: &Path) -> Result<Arc<Policy>> {
    let alone = Policy::parse(&file.to_string_lossy(), &read_policy(file)?).map_err(LoadError::Invalid)?;
    if !alone.has_includes() {
        return Ok(Arc::new(alone));
    }
    Ok(Loader::new(file, Default::default()).protecting(Some(state_folder.into())).outline()?.into_policy())
}
