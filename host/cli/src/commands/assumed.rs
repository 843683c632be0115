//! What `check` and `test` assume of a server that they do not start.

use std::path::{Path, PathBuf};

use anyhow::Result;
use callgate_catalog::{Catalog, Record};
use callgate_gate::Folders;
use callgate_policy::{Address, Category, Policy};
use callgate_upstream::CommandLine;

use crate::state::StateArgs;

/// Reads the catalog's records. A failure is only a warning, because a call can be judged without them.
pub(crate) fn scanned(state: &StateArgs) -> Vec<Record> {
    let read = || -> Result<Vec<Record>> { Ok(Catalog::new(state.folder()?).all()?) };
    read().inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default()
}

/// The category that scans found for a tool, if they agree. With an alias, only records of that name count.
pub(crate) fn category(records: &[Record], alias: Option<&str>, tool: &str) -> Option<Category> {
    let mut found = named(records, alias).flat_map(|record| &record.tools).filter(|each| each.name == tool);
    let category = found.next()?.category;
    found.all(|each| each.category == category).then_some(category)
}

/// Where the server would run as Callgate's child. One that the policy does not list is taken to run here.
pub(crate) fn working_folder(policy: &Policy, policy_file: &Path, alias: Option<&str>) -> Option<PathBuf> {
    match address(policy, alias) {
        Some(Address::Command { cwd, .. }) => {
            Some(policy_file.parent()?.join(cwd.clone().unwrap_or_default()))
        }
        Some(Address::Url { .. }) => None,
        None => Some(".".into()),
    }
}

/// The folders on the server's command line in the policy, or else those of the scanned servers that have the
/// tool. Where several projects were scanned, those that hold the working folder stand for this one.
pub(crate) fn folders(
    policy: &Policy,
    policy_file: &Path,
    records: &[Record],
    alias: Option<&str>,
    tool: &str,
) -> Folders {
    let Some(working) = working_folder(policy, policy_file, alias) else { return Folders::default() };
    if let Some(Address::Command { command, args, .. }) = address(policy, alias) {
        let (program, args) = (command.into(), args.iter().map(Into::into).collect());
        return CommandLine { program, args, folder: Some(working), ..CommandLine::default() }.folders();
    }
    let here = Folders::of_child(&working);
    let scanned = named(records, alias).filter(|record| record.tools.iter().any(|each| each.name == tool));
    let scanned = scanned.map(|record| &record.server.folders).filter(|folders| !folders.is_empty());
    let holds_working =
        |root: &String| here.working.as_ref().is_some_and(|it| Path::new(it).starts_with(root));
    let nearest = scanned.clone().find(|folders| folders.iter().any(holds_working));
    Folders { roots: nearest.or(scanned.clone().next()).cloned().unwrap_or_default(), ..here.clone() }
}

fn address<'a>(policy: &'a Policy, alias: Option<&str>) -> Option<&'a Address> {
    policy.servers().iter().find(|spec| Some(spec.alias.as_str()) == alias).map(|spec| &spec.address)
}

fn named<'a>(records: &'a [Record], alias: Option<&'a str>) -> impl Iterator<Item = &'a Record> + Clone {
    records.iter().filter(move |record| alias.is_none_or(|alias| record.server.name == alias))
}
