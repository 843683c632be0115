//! Puts the proxy into clients' configs, and takes it out.

mod duplicates;
mod late_scan;
mod policy;
mod program;
mod unlisted;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use callgate_catalog::clients::{Backups, CLIENTS, ClientConfig, Outcome, Plan, Wrapper};
use clap::Args;

pub(crate) use self::late_scan::LateScan;
use self::policy::PolicyUpdate;
use self::program::Program;
use super::dsn_file::DsnFile;
use crate::state::{FailMode, StateArgs};
use crate::terminal::{self, BAD, BOLD, DIM, GOOD, WARY, count, paint, say, warn};

#[derive(Args)]
pub(crate) struct WrapArgs {
    #[command(flatten)]
    configs: UnwrapArgs,

    /// The policy for every server [default: callgate/policy.yaml in your config folder, made if missing]
    #[arg(short, long, value_name = "POLICY")]
    config: Option<PathBuf>,

    /// Leave this server as it is; repeat it for more
    #[arg(long, value_name = "NAME")]
    skip: Vec<String>,

    /// Start the servers of configs that are found in the current project, without asking
    #[arg(short, long)]
    yes: bool,
}

#[derive(Args)]
pub(crate) struct UnwrapArgs {
    /// A client's config file [default: every one that is found]
    #[arg(value_name = "FILE", conflicts_with = "client")]
    file: Option<PathBuf>,

    /// claude-desktop, claude-code, cline, codex, cursor, gemini-cli, goose, opencode, vscode, windsurf or zed
    #[arg(long, value_name = "NAME")]
    client: Option<String>,

    /// Show the change, but write nothing and start no server
    #[arg(long)]
    dry_run: bool,
}

pub(crate) async fn run(args: WrapArgs, state: &StateArgs) -> Result<ExitCode> {
    let backups = Backups::new(&state.folder()?);
    let (configs, mut code) = args.configs.open()?;
    let usual = || Some(callgate_os::places::config()?.join("callgate").join("policy.yaml"));
    let policy = args.config.clone().or_else(usual).context("you have no config folder, so give -c")?;
    let policy = std::path::absolute(policy)?;
    let dsn_file = state.state_dsn.as_ref().map(|url| DsnFile::choose(&state.folder()?, url)).transpose()?;
    let program = Program::choose(&state.folder()?)?;
    let wrapper = wrapper(&program.path, &policy, state, dsn_file.as_ref(), args.config.is_some())?;
    let plans: Vec<_> = configs.iter().map(|config| config.wrap(&wrapper, &args.skip)).collect();
    let changes: usize = plans.iter().map(Plan::changes).sum();

    // The policy comes first, so that an interrupted scan leaves the configs as they were.
    let updated =
        PolicyUpdate { path: &policy, configs: &configs, plans: &plans, args: &args, state }.run().await?;
    // The copy is made even if no config changes, because that is how it is upgraded or restored.
    let is_used = changes > 0 || configs.iter().any(|config| config.starts(&wrapper.program));
    let has_copied = is_used && !args.configs.dry_run && program.install()?;
    if let Some(file) = dsn_file.filter(|_| changes > 0 && !args.configs.dry_run) {
        file.write()?;
    }
    for (config, plan) in configs.iter().zip(&plans) {
        if plan.changes() > 0 && !args.configs.dry_run {
            let backup = config.back_up(plan, &backups)?;
            config.apply(plan)?;
            show(config, plan, "already wrapped")?;
            say!("  {}", paint(DIM, format!("backup: {}", backup.display())))?;
        } else {
            show(config, plan, "already wrapped")?;
        }
        if !duplicates::block(config, plan, args.configs.dry_run)? {
            code = ExitCode::FAILURE;
        }
    }
    // Last, where no diff pushes them off the screen.
    if has_copied {
        program.report()?;
    }
    if let Some(unlisted) = &updated.unlisted {
        unlisted.report()?;
    }
    warn_of_gaps(&plans);
    if changes > 0 || !(updated.has_changed || has_copied) {
        args.configs.conclude(changes, "wrapped")?;
    }
    Ok(code)
}

fn warn_of_gaps(plans: &[Plan]) {
    for (name, outcome) in plans.iter().flat_map(|plan| &plan.servers) {
        match outcome {
            Outcome::Left(why) => warn(&format!("{name} is NOT guarded: {why}")),
            Outcome::Changed { emptied, .. } if !emptied.is_empty() => warn(&format!(
                "{name} gets an empty value for {}, since Claude Code keeps such credentials from remote servers. \
                 To send one, copy it to a variable with another name",
                emptied.join(", ")
            )),
            Outcome::Changed { may_lack_secret: true, .. } => warn(&format!(
                "{name} signs in with a client id of its own. If that client has a secret, the proxy needs it too: \
                 unwrap, add `clientSecret` and `issuer` beside the id, and wrap again"
            )),
            _ => {}
        }
    }
}

pub(crate) async fn undo(args: UnwrapArgs, state: &StateArgs) -> Result<ExitCode> {
    let backups = Backups::new(&state.folder()?);
    let (configs, mut code) = args.open()?;
    let mut changes = 0;
    for config in &configs {
        let plan = config.unwrap(&backups);
        if plan.changes() > 0 && !args.dry_run {
            config.apply(&plan)?;
        }
        show(config, &plan, "left as it is")?;
        duplicates::unblock(config, &plan, args.dry_run)?;
        for (name, outcome) in &plan.servers {
            if let Outcome::Left(why) = outcome {
                terminal::error(&format!("{name} is still wrapped: {why}"));
                code = ExitCode::FAILURE;
            }
        }
        changes += plan.changes();
    }
    args.conclude(changes, "unwrapped")?;
    Ok(code)
}

impl UnwrapArgs {
    /// One broken config fails the command, but does not hold up the others.
    fn open(&self) -> Result<(Vec<ClientConfig>, ExitCode)> {
        let mut paths = match (&self.file, &self.client) {
            (Some(file), _) => return Ok((vec![ClientConfig::open(file)?], ExitCode::SUCCESS)),
            (None, Some(client)) => ClientConfig::locate(client)?,
            (None, None) => CLIENTS.into_iter().flat_map(ClientConfig::locate).flatten().collect(),
        };
        if paths.is_empty() {
            bail!(
                "found no client's config, so name its file; with `--client NAME`, the paths tried are shown"
            );
        }
        let mut seen = HashSet::new();
        paths.retain(|path| seen.insert(fs::canonicalize(path).unwrap_or_else(|_| path.clone())));
        let configs: Vec<_> = paths
            .iter()
            .filter_map(|path| ClientConfig::open(path).inspect_err(|error| terminal::error(error)).ok())
            .collect();
        let code = if configs.len() == paths.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
        Ok((configs, code))
    }

    fn conclude(&self, changes: usize, done: &str) -> std::io::Result<()> {
        let servers = count(changes, "server", "servers");
        match (changes, self.dry_run) {
            (0, _) => say!("\nNothing to change."),
            (_, true) => say!("\n{servers} would be {done}. Nothing was written."),
            (_, false) => say!("\n{servers} {done}. Restart the client to use the change."),
        }
    }
}

/// Paths are absolute, because a client starts its servers in any folder and with a short `PATH`.
fn wrapper(
    program: &Path,
    policy: &Path,
    state: &StateArgs,
    dsn_file: Option<&DsnFile>,
    replaces: bool,
) -> Result<Wrapper> {
    let text = |path: &Path| {
        path.to_str().map(String::from).with_context(|| format!("{} is not Unicode", path.display()))
    };
    let mut flags = vec!["-c".to_owned(), text(policy)?];
    if let Some(folder) = &state.state_dir {
        flags.extend(["--state-dir".to_owned(), text(&std::path::absolute(folder)?)?]);
    }
    if let Some(prefix) = &state.state_prefix {
        flags.extend(["--state-prefix".to_owned(), prefix.clone()]);
    }
    if state.state_fail_mode == Some(FailMode::Open) {
        flags.extend(["--state-fail-mode", "open"].map(String::from));
    }
    // Refuses a URL with which no proxy would start.
    state.shared_sessions(policy)?;
    let state_dsn = dsn_file.map(DsnFile::reference).transpose()?;
    Ok(Wrapper { program: text(program)?, flags, state_dsn, replaces })
}

fn show(config: &ClientConfig, plan: &Plan, unchanged: &str) -> std::io::Result<()> {
    let remark = if plan.servers.is_empty() { ": no servers" } else { "" };
    say!("\n{}{remark}", paint(BOLD, config.path().display()))?;
    for (name, outcome) in &plan.servers {
        let name = paint(BOLD, name);
        match outcome {
            Outcome::Same => say!("  {name}: {unchanged}")?,
            Outcome::Left(_) => say!("  {name}: {}", paint(WARY, "not changed"))?,
            Outcome::Changed { diff, .. } => {
                say!("  {name}")?;
                for line in diff {
                    let style = match line.chars().next() {
                        Some('+') => GOOD,
                        Some('-') => BAD,
                        _ => DIM,
                    };
                    say!("  {}", paint(style, line))?;
                }
            }
        }
    }
    Ok(())
}
