//! `pin`: records the tool definitions that the user accepts.

mod listing;
mod lock;
mod report;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use callgate_policy::Pins;
use clap::Args;

use self::lock::Lock;
use super::serve::ServerArgs;
use crate::state::StateArgs;
use crate::terminal::{BAD, BOLD, GOOD, count, paint, say};

#[derive(Args)]
pub(crate) struct PinArgs {
    /// The policy file; the lock file is kept beside it
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,

    /// Accept what has changed, or replace a damaged lock file
    #[arg(long)]
    accept: bool,

    /// How long each server has to start and list its tools
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,

    #[command(flatten)]
    server: ServerArgs,
}

pub(crate) async fn run(args: PinArgs, _state: &StateArgs) -> Result<ExitCode> {
    let path = Pins::path_for(&args.config);
    if path == args.config {
        bail!("the policy {path:?} has the name that its lock file needs: rename it");
    }
    let targets = listing::targets(&args.config, &args.server)?;
    let pinned = match lock::read(&path)? {
        Lock::Whole(pins) => Some(pins),
        Lock::Absent => None,
        Lock::Damaged(_) if args.accept => None,
        Lock::Damaged(cause) => {
            bail!("cannot use the lock file {path:?}: {cause}; mend it, or give --accept to replace it")
        }
    };
    let listed = listing::list(targets, &args.server, Duration::from_secs(args.timeout)).await?;

    let mut lines = match &pinned {
        Some(pinned) => report::difference(pinned, &listed),
        None => report::first(&listed),
    };
    let (file, tools) = (paint(BOLD, path.display()), count(listed.0.len(), "tool", "tools"));
    let (verdict, code) = match pinned {
        Some(_) if lines.is_empty() => {
            (format!("{} No change: {file} pins {tools}", paint(GOOD, "✓")), ExitCode::SUCCESS)
        }
        Some(_) if !args.accept => (
            format!(
                "{} The tools differ from {file}. New and changed ones are withheld until you run this with --accept",
                paint(BAD, "✗")
            ),
            ExitCode::FAILURE,
        ),
        _ => {
            lock::write(&path, &listed)?;
            (format!("{} Pinned {tools} in {file}", paint(GOOD, "✓")), ExitCode::SUCCESS)
        }
    };
    lines.push(verdict);
    // A reader that leaves early, as `head` does, must not turn a difference into a success.
    _ = say!("{}", lines.join("\n"));
    Ok(code)
}
