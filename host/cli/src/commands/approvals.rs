//! `approvals`: answers the calls that wait for a person, whichever proxy holds them.

use std::process::ExitCode;

use anstyle::Style;
use anyhow::{Result, bail};
use callgate_gate::{
    Admin, Answer, AnswerError, Approval, Approver, Objection, Prefixed, Remember, StandingApproval, Term,
};
use callgate_mcp::Json;
use clap::Subcommand;
use jiff::Timestamp;

use crate::state::StateArgs;
use crate::terminal::{self, BAD, BOLD, DIM, GOOD, WARY, paint, say};

#[derive(Subcommand)]
pub(crate) enum ApprovalsCommand {
    /// Show the requests that are pending
    List {
        /// Show the standing approvals instead
        #[arg(long)]
        standing: bool,
        /// Print them as a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Let a call run, once unless --for is given
    Approve {
        /// The request's id
        id: String,
        /// Also let the same call run again: for its `session`, for a time such as `8h`, or `always`
        #[arg(long = "for", value_name = "TERM")]
        term: Option<Term>,
        /// With --for, cover the tool's calls with other arguments too
        #[arg(long, requires = "term")]
        any_arguments: bool,
    },
    /// Refuse a call
    Deny {
        /// The request's id
        id: String,
        /// What the agent is told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// End a standing approval
    Revoke {
        /// The standing approval's id
        id: String,
    },
}

pub(crate) async fn run(command: ApprovalsCommand, state: &StateArgs) -> Result<ExitCode> {
    let Err(error) = carry_out(command, state.admin()?).await else { return Ok(ExitCode::SUCCESS) };
    match error.downcast_ref() {
        Some(AnswerError::NotPending(_) | AnswerError::NotStanding(_)) => {
            bail!("{error}. {}", state.where_looked()?)
        }
        _ => Err(error),
    }
}

async fn carry_out(command: ApprovalsCommand, admin: Admin) -> Result<()> {
    match command {
        ApprovalsCommand::List { standing: false, json: true } => {
            say!("{}", serde_json::to_string(&admin.pending().await?)?)?
        }
        ApprovalsCommand::List { standing: true, json: true } => {
            say!("{}", serde_json::to_string(&admin.standing().await?)?)?
        }
        ApprovalsCommand::List { standing: false, json: false } => list_pending(&admin.pending().await?)?,
        ApprovalsCommand::List { standing: true, json: false } => list_standing(&admin.standing().await?)?,
        ApprovalsCommand::Approve { id, term, any_arguments } => {
            let yes = term.map_or(Answer::Approve, |term| Answer::Remember(Remember { term, any_arguments }));
            answer(&admin, &id, &yes).await?;
        }
        ApprovalsCommand::Deny { id, reason } => answer(&admin, &id, &Answer::Refuse(reason)).await?,
        ApprovalsCommand::Revoke { id } => {
            let StandingApproval { kind, tool, caller, .. } =
                admin.revoke(id.trim(), local_approver()).await?.item;
            say!(
                "{} {} {}",
                paint(WARY, "revoked"),
                terminal::item(BOLD, kind, &tool),
                paint(DIM, format!("for {caller}"))
            )?;
        }
    }
    Ok(())
}

/// Whoever runs this, under the name of their account.
pub(crate) fn local_approver() -> Approver {
    let account = ["USER", "USERNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    Approver::Admin { id: account.map_or_else(|| "admin".into(), |account| format!("admin ({account})")) }
}

async fn answer(admin: &Admin, id: &str, answer: &Answer) -> Result<()> {
    let Approval { id, kind, tool, caller, .. } =
        admin.answer(id.trim(), local_approver(), answer).await?.item;
    let word =
        if matches!(answer, Answer::Refuse(_)) { paint(BAD, "refused") } else { paint(GOOD, "approved") };
    say!("{word} {} {}", terminal::item(BOLD, kind, &tool), paint(DIM, format!("for {caller}")))?;
    if let Answer::Remember(remember) = answer {
        say!(
            "It is approved {remember}. `callgate approvals revoke {}` ends that.",
            paint(Style::new(), id)
        )?;
    }
    Ok(())
}

fn list_pending(pending: &[Prefixed<Approval>]) -> Result<()> {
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
        if request.dangerous {
            say!("  {}", paint(BAD, format!("DANGEROUS: {}", request.reason)))?;
        } else {
            say_field("why", &request.reason)?;
        }
        say_files(&request.objections)?;
        let approvers = request.approver_lists();
        if approvers.name_anyone() {
            say_field("approvers", &approvers.to_string())?;
        }
        say_arguments(&request.arguments)?;
        if !request.arguments.text().chars().all(is_ordinary) || !request.tool.is_ascii() {
            say!(
                "  {}",
                paint(
                    WARY,
                    "Some characters are not ASCII, and may only look like others. The console marks those that do."
                )
            )?;
        }
        say!("")?;
    }
    if pending.is_empty() {
        return Ok(say!("No call is waiting for a person.")?);
    }
    say!("Answer with `callgate approvals approve ID` or `callgate approvals deny ID --reason TEXT`.")?;
    if pending.iter().any(|request| !request.item.dangerous) {
        say!(
            "To not be asked about the same call again, approve it with `--for session`, `--for 8h` or `--for always`."
        )?;
    }
    Ok(())
}

fn list_standing(all: &[Prefixed<StandingApproval>]) -> Result<()> {
    for Prefixed { item: standing, .. } in all {
        let about = format!("on {}, by {}", standing.server_label(), standing.caller);
        say!(
            "{}  {}  {}",
            paint(GOOD, &standing.id),
            terminal::item(BOLD, standing.kind, &standing.tool),
            paint(DIM, about)
        )?;
        let end = standing.expires_ms.map(|ms| Timestamp::from_millisecond(ms.cast_signed())).transpose()?;
        let term = match (end, &standing.session) {
            (None, _) => "always".into(),
            (Some(end), None) => format!("until {end:.0}"),
            (Some(end), Some(_)) => format!("for its session, until {end:.0} at the latest"),
        };
        say_field("approved", &format!("{term}, by {}", standing.by.id()))?;
        say_field("despite", &standing.reason)?;
        say_files(&standing.objections)?;
        if standing.any_arguments {
            say!("  {}", paint(WARY, "with any arguments"))?;
        } else if standing.arguments.is_null() {
            say!("  {}", paint(DIM, "with the same arguments, which are too long to show"))?;
        }
        say_arguments(&standing.arguments)?;
        say!("")?;
    }
    let hint = "End one with `callgate approvals revoke ID`.";
    Ok(say!("{}", if all.is_empty() { "There is no standing approval." } else { hint })?)
}

/// ASCII, the Latin letters that visibly differ from it, and the dashes and quotes of prose.
fn is_ordinary(character: char) -> bool {
    character.is_ascii()
        || (matches!(character, 'À'..='ž') && !"×ıĲĳĸ".contains(character))
        || "–—‘’“”…".contains(character)
}

fn say_files(objections: &[Objection]) -> Result<()> {
    Objection::files_of(objections).map_or(Ok(()), |files| say_field("held by", &files))
}

fn say_arguments(arguments: &Json) -> Result<()> {
    arguments.members().try_for_each(|(name, value)| say_field(name.text(), value.text()))
}

fn say_field(name: &str, value: &str) -> Result<()> {
    Ok(say!("  {} {}", paint(DIM, format!("{name}:")), paint(Style::new(), value))?)
}
