//! `marks`: shows and clears what flow-guard remembers about callers that have read private data.

use std::process::ExitCode;

use anstyle::Style;
use anyhow::{Result, bail};
use callgate_gate::{Mark, Prefixed};
use clap::Subcommand;

use super::approvals::local_approver;
use crate::state::StateArgs;
use crate::terminal::{BOLD, DIM, GOOD, paint, say};

const NONE: &str = "No caller is marked.";

#[derive(Subcommand)]
pub(crate) enum MarksCommand {
    /// Show the callers that are marked
    List {
        /// Print them as a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Let a caller send data out again
    Clear {
        /// The caller's id, which is needed only if there are several marks
        caller: Option<String>,
        /// Clear every mark
        #[arg(long, conflicts_with = "caller")]
        all: bool,
    },
}

pub(crate) async fn run(command: MarksCommand, state: &StateArgs) -> Result<ExitCode> {
    let admin = state.admin()?;
    let marks = admin.marks().await?;
    match command {
        MarksCommand::List { json: true } => say!("{}", serde_json::to_string(&marks)?)?,
        MarksCommand::List { .. } | MarksCommand::Clear { caller: None, .. } if marks.is_empty() => {
            say!("{NONE}")?
        }
        MarksCommand::List { .. } => marks.iter().try_for_each(|mark| say!("{}", describe(mark)))?,
        MarksCommand::Clear { caller, all } => {
            for mark in choose(marks, caller.as_deref(), all)? {
                admin.clear_mark(&mark, &local_approver()).await?;
                say!("{} {}", paint(GOOD, "cleared"), describe(&mark))?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The hold's reason names the bare command, so that must never clear someone else's mark as well.
fn choose(mut marks: Vec<Prefixed<Mark>>, caller: Option<&str>, all: bool) -> Result<Vec<Prefixed<Mark>>> {
    marks.retain(|mark| caller.is_none_or(|caller| mark.item.caller == caller));
    match (caller, marks.len()) {
        (Some(caller), 0) => bail!("the caller {caller:?} is not marked; `callgate marks list` shows who is"),
        (None, count @ 2..) if !all => {
            bail!("there are {count} marks; name a caller that `callgate marks list` shows, or give --all")
        }
        _ => Ok(marks),
    }
}

fn describe(Prefixed { item, prefix }: &Prefixed<Mark>) -> String {
    let place = if prefix.is_empty() { String::new() } else { format!("  under {prefix}") };
    format!("{}  read {}{}", paint(BOLD, &item.caller), paint(Style::new(), &item.source), paint(DIM, place))
}
