//! `log`: reads the audit log.

use std::io::{BufWriter, Write};
use std::process::ExitCode;
use std::time::Duration;

use anstyle::Style;
use anyhow::Result;
use callgate_audit::{CallRecord, Decision, Reader, Record, Recorded};
use clap::Args;

use crate::state::StateArgs;
use crate::terminal::{self, BAD, BOLD, DIM, GOOD, WARY, paint};

const FOLLOW_PAUSE: Duration = Duration::from_millis(200);

#[derive(Args)]
pub(crate) struct LogArgs {
    /// Print each event as a line of JSON
    #[arg(long)]
    json: bool,

    /// Keep printing events as they happen
    #[arg(short, long)]
    follow: bool,
}

pub(crate) fn run(args: &LogArgs, state: &StateArgs) -> Result<ExitCode> {
    let folder = state.folder()?;
    let mut reader = Reader::open(&folder, state.state_prefix.as_deref())?;
    let mut out = BufWriter::new(anstream::stdout());
    let (mut empty, mut status) = (true, ExitCode::SUCCESS);
    loop {
        for entry in reader.by_ref() {
            empty = false;
            match entry {
                Ok(entry) if args.json => writeln!(out, "{}", entry.line)?,
                Ok(entry) => writeln!(out, "{}", describe(&entry.record))?,
                Err(error) => {
                    terminal::error(&error);
                    status = ExitCode::FAILURE;
                }
            }
        }
        if !args.follow {
            break;
        }
        out.flush()?;
        std::thread::sleep(FOLLOW_PAUSE);
        reader.poll()?;
    }
    if empty && !args.json {
        writeln!(out, "Nothing is recorded in {} yet.", paint(BOLD, folder.display()))?;
    }
    out.flush()?;
    Ok(status)
}

pub(crate) fn describe(record: &Record) -> String {
    let plain = |text: &Option<String>| paint(Style::new(), text.as_deref().unwrap_or_default());
    let what = match &record.event {
        Recorded::Call(call) => describe_call(call),
        Recorded::Request(request) => {
            let method = if request.method.is_empty() { "a message" } else { &request.method };
            format!("{}  {}  {}", paint(BAD, "refused "), paint(BOLD, method), plain(&request.reason))
        }
        Recorded::Reload(reload) if reload.ok => {
            let version = format!("version {:.12}", reload.policy.as_deref().unwrap_or_default());
            format!("{}  {}", paint(WARY, "reloaded"), paint(DIM, version))
        }
        Recorded::Reload(reload) => format!("{}  {}", paint(BAD, "reload failed"), plain(&reload.error)),
        Recorded::Outcome(outcome) => {
            let what =
                format!("{} after {:.1} ms", outcome.outcome.as_str(), outcome.duration_us as f64 / 1000.0);
            format!(
                "{}  {}  {}  {}",
                paint(DIM, "outcome "),
                paint(BOLD, &outcome.tool),
                paint(DIM, what),
                plain(&outcome.reason)
            )
        }
        Recorded::Unknown(event) => paint(DIM, event),
    };
    format!("{}  {what}", paint(DIM, format!("{:.0}", record.time)))
}

fn describe_call(call: &CallRecord) -> String {
    let decision = match call.decision {
        Decision::Allow => paint(GOOD, "allowed "),
        Decision::Deny => paint(BAD, "denied  "),
        Decision::Unknown => paint(WARY, "unknown "),
    };
    let mut parts = vec![decision, paint(BOLD, &call.tool)];
    parts.extend(call.caller.iter().filter(|id| *id != "anonymous").map(|id| paint(DIM, format!("by {id}"))));
    let objection = |by: Option<&String>, reason: &Option<String>| {
        by.into_iter().chain(reason).map(String::as_str).collect::<Vec<_>>().join(": ")
    };
    if call.reason.is_some() {
        parts.push(paint(Style::new(), objection(call.plugin.as_ref().or(call.rule.as_ref()), &call.reason)));
    }
    for monitored in &call.monitored {
        let text = objection(monitored.plugin.as_ref().or(monitored.rule.as_ref()), &monitored.reason);
        parts.push(paint(WARY, format!("(monitored {text})")));
    }
    parts.join("  ")
}
