//! `pin`: records the tool definitions that the user accepts.

mod listing;
mod lock;
mod report;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use callgate_policy::{Definition, Pins};
use clap::Args;

use self::lock::Lock;
use super::target::ServerArgs;
use crate::state::StateArgs;
use crate::terminal::{BAD, BOLD, GOOD, count, paint, say, warn};

/// Definitions, by the policy's name for each tool.
type Tools = BTreeMap<String, Definition>;

#[derive(Args)]
pub(crate) struct PinArgs {
    /// The policy file; the lock file is kept beside it
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,

    /// Accept what has changed, or replace a damaged lock file
    #[arg(long)]
    accept: bool,

    /// Pin every server in a client's config, given by the client's name or as a file
    #[arg(long, value_name = "NAME|FILE", conflicts_with_all = ["command", "upstream"])]
    client: Option<String>,

    /// Leave out this server of that config; repeat it for more
    #[arg(long, value_name = "NAME", requires = "client")]
    skip: Vec<String>,

    /// Whose id and claims go into the headers of the policy's servers: {"id": "ana", "claims": {}} [default: anonymous]
    #[arg(long, value_name = "JSON", value_parser = super::check::caller)]
    caller: Option<callgate_policy::Caller>,

    /// Drop the pins of all other servers
    #[arg(long)]
    only: bool,

    /// Start the servers that the client's configs in the current project name, without asking
    #[arg(short, long)]
    yes: bool,

    /// End pinning: delete the lock file, and let proxies run without one
    #[arg(long, conflicts_with_all = ["accept", "client", "only", "command", "upstream"])]
    remove: bool,

    /// How long each server has to start and list its tools
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,

    #[command(flatten)]
    server: ServerArgs,
}

pub(crate) async fn run(args: PinArgs, state: &StateArgs) -> Result<ExitCode> {
    let path = Pins::path_for(&args.config);
    if path == args.config {
        bail!("the policy {path:?} has the name that its lock file needs: rename it");
    }
    if args.remove {
        return remove(&args.config, &path, state).await;
    }
    let targets = listing::targets(&args)?;
    let pinned = match lock::read(&path)? {
        Lock::Whole(pins) => Some(pins),
        Lock::Absent => None,
        Lock::Damaged(_) if args.accept => None,
        Lock::Damaged(cause) => {
            bail!("cannot use the lock file {path:?}: {cause}; mend it, or give --accept to replace it")
        }
    };
    let trust = args.server.trust()?;
    let listed = listing::list(targets, &args, trust.clone(), &state.own_oauth(&trust)?).await?;

    let mut lines = match &pinned {
        Some(pinned) => report::difference(pinned, &listed),
        None => report::first(&listed),
    };
    let (is_first, mut pins) = (pinned.is_none(), pinned.unwrap_or_default());
    // A policy with `servers` guards no other server, and one without has no aliases.
    let is_all = args.only || listed.iter().any(|server| server.id == Pins::ALIASED);
    pins.0.retain(|id, tools| {
        let stays = listed.iter().any(|server| server.id == *id) || !(is_all || id == Pins::ALIASED);
        if !stays {
            lines.extend(report::dropped(id, tools));
        }
        stays
    });
    let total: usize = listed.iter().map(|server| server.tools.len()).sum();
    let others = pins.0.keys().filter(|id| listed.iter().all(|server| server.id != **id)).count();
    if others > 0 && !lines.is_empty() {
        lines.push(format!(
            "The pins of {} stay; --only drops them",
            count(others, "other server", "other servers")
        ));
    }
    let (file, tools) = (paint(BOLD, path.display()), count(total, "tool", "tools"));
    let (verdict, code) = match is_first {
        false if lines.is_empty() => {
            (format!("{} No change: {file} pins {tools}", paint(GOOD, "✓")), ExitCode::SUCCESS)
        }
        false if !args.accept => (
            format!(
                "{} The tools differ from {file}. New and changed ones are withheld until you run this with --accept",
                paint(BAD, "✗")
            ),
            ExitCode::FAILURE,
        ),
        _ => {
            pins.0.extend(listed.into_iter().map(|server| (server.id, server.tools)));
            lock::write(&path, &pins)?;
            // `pin` may run where the store is out of reach, as in CI. The first proxy to find the file records it.
            if let Err(error) = state.remember_pins(&args.config).await {
                warn(&format!("the store will learn of these pins only from a proxy: {error:#}"));
            }
            (format!("{} Pinned {tools} in {file}", paint(GOOD, "✓")), ExitCode::SUCCESS)
        }
    };
    lines.push(verdict);
    // A reader that leaves early, as `head` does, must not turn a difference into a success.
    _ = say!("{}", lines.join("\n"));
    Ok(code)
}

/// The store forgets first, because a proxy keeps its pins if the lock file goes while the store knows of them.
async fn remove(policy: &Path, lock: &Path, state: &StateArgs) -> Result<ExitCode> {
    // A mistyped name must not look like success.
    policy.metadata().with_context(|| format!("cannot find the policy {policy:?}"))?;
    state.forget_pins(policy).await.context("the pins stay, since the store cannot be changed")?;
    let file = paint(BOLD, lock.display());
    let done = if lock::remove(lock)? { format!("removed {file}") } else { format!("there is no {file}") };
    say!("{} Pinning has ended: {done}", paint(GOOD, "✓"))?;
    Ok(ExitCode::SUCCESS)
}
