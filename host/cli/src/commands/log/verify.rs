//! `log verify`: checks each writer's chain of hashes.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use crate::terminal::{self, BOLD, DIM, GOOD, count, paint, say};

pub(super) fn run(folder: &Path, prefix: Option<&str>, json: bool) -> Result<ExitCode> {
    let verified = callgate_audit::verify(folder, prefix)?;
    if json {
        say!("{}", serde_json::to_string(&verified)?)?;
    } else if !verified.breaks.is_empty() {
        verified.breaks.iter().for_each(|found| terminal::error(found));
    } else if verified.chains.is_empty() {
        say!("Nothing is recorded in {}, so nothing was verified.", paint(BOLD, folder.display()))?;
    } else {
        for chain in &verified.chains {
            let pruned = match chain.pruned {
                0 => String::new(),
                pruned => paint(DIM, format!("  ({pruned} earlier deleted by retention)")),
            };
            say!(
                "{}  head {} at record {}{pruned}",
                paint(BOLD, &chain.writer),
                paint(DIM, &chain.head),
                chain.seq
            )?;
        }
        say!(
            "{} {} in {} from {}.",
            paint(GOOD, "Intact:"),
            count(verified.chains.iter().map(|chain| chain.records as usize).sum(), "record", "records"),
            count(verified.chains.iter().map(|chain| chain.files).sum(), "file", "files"),
            count(verified.chains.len(), "writer", "writers"),
        )?;
    }
    Ok(if verified.breaks.is_empty() && !verified.chains.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
