//! Keeps off the plugins' servers that Claude Code had suppressed as duplicates, and says so.

use std::io;

use callgate_catalog::clients::{ClientConfig, ClientError, Duplicate, Plan};

use crate::terminal::{self, BOLD, DIM, paint, say, warn};

/// Returns whether no copy can come back.
pub(super) fn block(config: &ClientConfig, plan: &Plan, dry_run: bool) -> io::Result<bool> {
    let found = change(config.duplicates(plan), Duplicate::block, dry_run);
    match &found {
        Ok(duplicates) => {
            duplicates.iter().try_for_each(|it| show(it, "would run unguarded, so it is denied"))?
        }
        Err(error) => terminal::error(&format!(
            "a plugin's copy of a wrapped server may now run unguarded in Claude Code; mend this and wrap again: {error}"
        )),
    }
    Ok(found.is_ok())
}

pub(super) fn unblock(config: &ClientConfig, plan: &Plan, dry_run: bool) -> io::Result<()> {
    match change(config.blocked_duplicates(plan), Duplicate::unblock, dry_run) {
        Ok(duplicates) => duplicates.iter().try_for_each(|it| show(it, "is no longer denied"))?,
        Err(error) => {
            warn(&format!("the rules that wrap added to `deniedMcpServers`, if any, stay: {error}"))
        }
    }
    Ok(())
}

fn change(
    found: Result<Vec<Duplicate>, ClientError>,
    edit: fn(&Duplicate) -> Result<(), ClientError>,
    dry_run: bool,
) -> Result<Vec<Duplicate>, ClientError> {
    let duplicates = found?;
    duplicates.iter().filter(|_| !dry_run).try_for_each(edit)?;
    Ok(duplicates)
}

fn show(Duplicate { name, of, settings }: &Duplicate, what: &str) -> io::Result<()> {
    say!(
        "  {}, a copy of {}, {what} in {}",
        paint(BOLD, name),
        paint(BOLD, of),
        paint(DIM, settings.display())
    )
}
