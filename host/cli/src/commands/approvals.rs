//! `approvals`: answers the calls that wait for a person, whichever proxy holds them.

use std::process::ExitCode;

use anstyle::Style;
use anyhow::Result;
use callgate_gate::{Answer, Approval, Approver, Prefixed};
use clap::Subcommand;

use crate::state::StateArgs;
use crate::terminal::{self, BAD, BOLD, DIM, GOOD, WARY, paint, say};

#[derive(Subcommand)]
pub(crate) enum ApprovalsCommand {
    /// Show the requests that are pending
    List {
        /// Print them as a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Let a call run, once
    Approve {
        /// The request's id
        id: String,
    },
    /// Refuse a call
    Deny {
        /// The request's id
        id: String,
        /// What the agent is told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
}

pub(crate) async fn run(command: ApprovalsCommand, state: &StateArgs) -> Result<ExitCode> {
    let admin = state.admin()?;
    let (id, answer, word) = match command {
        ApprovalsCommand::List { json: true } => {
            say!("{}", serde_json::to_string(&admin.pending().await?)?)?;
            return Ok(ExitCode::SUCCESS);
        }
        ApprovalsCommand::List { json: false } => return list(&admin.pending().await?),
        ApprovalsCommand::Approve { id } => (id, Answer::Approve, paint(GOOD, "approved")),
        ApprovalsCommand::Deny { id, reason } => (id, Answer::Refuse(reason), paint(BAD, "refused")),
    };
    let request = admin.answer(id.trim(), local_approver(), &answer).await?.item;
    say!(
        "{word} {} {}",
        terminal::item(BOLD, request.kind, &request.tool),
        paint(DIM, format!("by {}", request.caller))
    )?;
    Ok(ExitCode::SUCCESS)
}

/// Whoever runs this, under the name of their account.
pub(crate) fn local_approver() -> Approver {
    let account = ["USER", "USERNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    Approver::Admin { id: account.map_or_else(|| "admin".into(), |account| format!("admin ({account})")) }
}

fn list(pending: &[Prefixed<Approval>]) -> Result<ExitCode> {
    let now = callgate_gate::now_ms();
    for Prefixed { item: request, .. } in pending {
        let about = format!(
            "on {}, by {}, lapses in {} s",
            request.server_label(),
            request.caller,
            request.expires_ms.saturating_sub(now).div_ceil(1000)
        );
        say!(
            "{}  {}  {}",
            paint(WARY, &request.id),
            terminal::item(BOLD, request.kind, &request.tool),
            paint(DIM, about)
        )?;
        say!("  {} {}", paint(DIM, "why:"), paint(Style::new(), &request.reason))?;
        for (name, value) in request.arguments.members() {
            say!("  {} {}", paint(DIM, format!("{name}:")), paint(Style::new(), value))?;
        }
        if !request.arguments.text().is_ascii() || !request.tool.is_ascii() {
            say!(
                "  {}",
                paint(
                    WARY,
                    "Some characters are not ASCII, and may only look like others. The console marks them."
                )
            )?;
        }
        say!("")?;
    }
    let hint = "Answer with `callgate approvals approve ID` or `callgate approvals deny ID --reason TEXT`.";
    say!("{}", if pending.is_empty() { "No call is waiting for a person." } else { hint })?;
    Ok(ExitCode::SUCCESS)
}
