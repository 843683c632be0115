//! Makes the policy fit the servers that are wrapped: writes it if it is missing, and otherwise adds to it.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use callgate_catalog::clients::{Backups, ClientConfig, Extension, Outcome, Plan, PolicyFile, Withheld};
use callgate_catalog::{Record, Seen, is_unlisted, recommend_for_client};
use callgate_policy::Policy;
use callgate_upstream::Target;

use super::WrapArgs;
use super::unlisted::Unlisted;
use crate::commands::consent::Selection;
use crate::commands::scan::scan_configured;
use crate::commands::{connect, login};
use crate::state::StateArgs;
use crate::terminal::{BOLD, DIM, GOOD, paint, say, warn};

/// How long the scan of one server may take. The first run of `npx` has a download to finish.
const TIMEOUT: Duration = Duration::from_secs(60);
pub(super) const PINS_WITHHOLD: &str =
    "the policy has pins, so the new tools are withheld until `callgate pin --accept` pins them";

/// The policy of one run of `wrap`, and the configs that it is for.
pub(super) struct PolicyUpdate<'a> {
    pub(super) path: &'a Path,
    pub(super) configs: &'a [ClientConfig],
    pub(super) plans: &'a [Plan],
    pub(super) args: &'a WrapArgs,
    pub(super) state: &'a StateArgs,
}

#[derive(Default)]
pub(super) struct Updated {
    /// Whether the policy got entries, or would in a real run.
    pub(super) has_changed: bool,
    pub(super) unlisted: Option<Unlisted>,
}

impl PolicyUpdate<'_> {
    pub(super) async fn run(&self) -> Result<Updated> {
        let is_missing = !self.path.exists();
        let file = PolicyFile::open(self.path)?;
        // An entry that is wrapped already needs a scan only if the policy lacks its tools.
        let lacks = |config: &ClientConfig, name: &str| {
            is_missing || file.as_ref().is_some_and(|file| file.seen.awaits_scan(config.path(), name))
        };
        let mut wanted = Vec::new();
        for (config, plan) in self.configs.iter().zip(self.plans) {
            let guarded = config.guarded_by(self.path);
            let mut names = names(config);
            names.retain(|name| {
                is_changed(name, plan) || (guarded.contains(&name.as_str()) && lacks(config, name))
            });
            names.retain(|name| !self.args.skip.contains(name));
            wanted.push(names);
        }
        if wanted.iter().all(Vec::is_empty) && self.plans.iter().all(|plan| plan.changes() == 0) {
            Ok(Updated::default())
        } else if is_missing {
            self.create().await?;
            Ok(Updated { has_changed: true, unlisted: None })
        } else {
            self.extend(file, &wanted).await
        }
    }

    async fn create(&self) -> Result<()> {
        let name = paint(BOLD, self.path.display());
        if self.args.configs.dry_run {
            return Ok(say!("The servers would be scanned, and a recommended policy written to {name}.")?);
        }
        let mut wanted: Vec<_> = self.configs.iter().map(names).collect();
        wanted.iter_mut().for_each(|names| names.retain(|name| !self.args.skip.contains(name)));
        let mut seen = Seen::default();
        let records = self.scan(&wanted, Selection::default(), &mut seen).await?;
        let write = || -> std::io::Result<()> {
            let folder = self.path.parent().unwrap_or(Path::new("."));
            fs::create_dir_all(folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(recommend_for_client(&records, seen).as_bytes())?;
            draft.persist_noclobber(self.path).map(drop).map_err(|error| error.error)
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(say!("Wrote a recommended policy to {name}.")?)
    }

    /// Starts no server unless the policy denies what it does not list.
    async fn extend(&self, mut file: Option<PolicyFile>, wanted: &[Vec<String>]) -> Result<Updated> {
        let snapshot = self.state.loader(self.path).outline()?;
        let (policy, name) = (snapshot.policy(), self.path.display());
        ensure!(
            !policy.has_servers(),
            "{name} has `servers`, so it cannot guard a client's own: give -c another"
        );
        say!("The policy is {}. Its `default` decides the tools that it does not list.", paint(BOLD, name))?;
        if !denies_unlisted(policy) {
            return Ok(Updated::default());
        }
        if self.args.configs.dry_run {
            if file.is_some() {
                say!("The new servers would be scanned, and their tools added to it.")?;
            }
            return Ok(Updated::default());
        }
        let mut unsaved = Seen::default();
        let seen = file.as_mut().map_or(&mut unsaved, |file| &mut file.seen);
        let records = self.scan(wanted, Selection::hiding(policy.secret_variables()), seen).await?;
        let backups = Backups::new(&self.state.folder()?);
        let extended = file.map(|file| file.extend(&records, policy, &backups)).transpose();
        let Some(extension) = extended.inspect_err(|error| warn(&error.to_string())).ok().flatten().flatten()
        else {
            return Ok(Updated { has_changed: false, unlisted: Some(Unlisted::among(records, policy)) });
        };
        show(&extension)?;
        if snapshot.has_pins() {
            warn(PINS_WITHHOLD);
        }
        let snapshot = self.state.loader(self.path).outline()?;
        Ok(Updated { has_changed: true, unlisted: Some(Unlisted::among(records, snapshot.policy())) })
    }

    /// Scans the wanted servers of each config, and notes those that a later run should try again.
    async fn scan(
        &self,
        wanted: &[Vec<String>],
        mut selection: Selection,
        seen: &mut Seen,
    ) -> Result<Vec<Record>> {
        let has_consent = self.args.yes || self.args.configs.file.is_some();
        let mut sources = Vec::new();
        for (config, names) in self.configs.iter().zip(wanted) {
            selection.add(config, has_consent, |name| names.iter().any(|wanted| wanted == name));
            sources.resize(selection.servers.len(), config.path());
            names.iter().for_each(|name| seen.set_awaits_scan(config.path(), name, true));
        }
        let Selection { servers, missed, .. } = selection;
        if !missed.is_empty() {
            warn(&format!("the tools of {} are denied until the policy lists them", missed.join(", ")));
        }
        let mut records = Vec::new();
        login::offer(&servers, self.state).await;
        let scans = scan_configured(&servers, self.state, TIMEOUT).await?;
        for ((server, source), scanned) in servers.iter().zip(sources).zip(scans) {
            seen.set_awaits_scan(source, &server.name, scanned.is_err());
            if let Ok(Target::Url(remote)) = connect::target_of(server)
                && remote.oauth.is_some()
            {
                seen.set_awaits_sign_in(remote.url.as_str(), scanned.is_err());
            }
            match scanned {
                Ok(record) => records.push(record),
                Err(error) => warn(&format!(
                    "{} could not be scanned, so its tools are denied until the policy lists them: {error:#}",
                    server.name
                )),
            }
        }
        Ok(records)
    }
}

pub(super) fn denies_unlisted(policy: &Policy) -> bool {
    // A name that no policy lists.
    is_unlisted(policy, "\0")
}

fn names(config: &ClientConfig) -> Vec<String> {
    let servers = config.servers(&[]).into_iter();
    servers.map(|server| server.map_or_else(|Withheld { name, .. }| name, |server| server.name)).collect()
}

fn is_changed(server: &str, plan: &Plan) -> bool {
    let in_project = format!("{server} (in ");
    plan.servers.iter().any(|(name, outcome)| {
        matches!(outcome, Outcome::Changed { .. }) && (name == server || name.starts_with(&in_project))
    })
}

fn show(Extension { added, backup }: &Extension) -> std::io::Result<()> {
    say!("These entries were added to it:")?;
    for line in added.iter().flat_map(|paragraph| paragraph.lines()) {
        say!("  {}", paint(GOOD, format!("+{line}")))?;
    }
    say!("  {}", paint(DIM, format!("backup: {}", backup.display())))
}
