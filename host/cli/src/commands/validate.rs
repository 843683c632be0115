//! `validate` and `schema`: help for writing a policy.

use std::process::ExitCode;

use anyhow::Result;

use crate::args::PolicyArgs;
use crate::state::StateArgs;
use crate::terminal::{self, BOLD, DIM, GOOD, count, paint, say};

pub(crate) async fn run(args: &PolicyArgs, state: &StateArgs) -> Result<ExitCode> {
    let snapshot = state.loader(&args.config).load().await?;
    let policy = snapshot.policy();
    terminal::problems(&policy.warnings());
    say!(
        "{} {} is valid: {}, {}, {}",
        paint(GOOD, "✓"),
        paint(BOLD, args.config.display()),
        count(policy.entry_count(), "entry", "entries"),
        count(policy.rule_count(), "rule", "rules"),
        count(snapshot.plugin_names().count(), "plugin", "plugins"),
    )?;
    for name in snapshot.plugin_names() {
        say!("  {}", paint(DIM, format!("{name}: compiled and configured")))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn print_schema() -> Result<ExitCode> {
    say!("{:#}", callgate_policy::schema())?;
    Ok(ExitCode::SUCCESS)
}
