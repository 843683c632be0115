//! `scan`: lists servers' tools, grades them, and recommends a policy.

mod job;
mod published;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use callgate_catalog::clients::ConfiguredServer;
use callgate_catalog::{Catalog, Listing, ListingSource, Record, recommend};
use callgate_oauth::OAuth;
use callgate_policy::Policy;
use callgate_upstream::Target;
use callgate_web::Trust;
use clap::{ArgGroup, Args};

use self::job::{ScanJob, scan_all};
use self::published::{PublishedArgs, PublishedScan, Scanned};
use super::catalog::show;
use super::consent::{self, Selection};
use super::target::ServerArgs;
use crate::state::StateArgs;
use crate::terminal::{self, BOLD, DIM, GOOD, paint, print_json, say};

const OTHER_SOURCES: [&str; 4] = ["url", "url_variable", "tools", "client"];

#[derive(Args)]
// With a name, the words after `--` are the package's arguments. Any other two sources conflict.
#[command(
    group(ArgGroup::new("source").required(true).multiple(true).args(["name", "command"]).args(OTHER_SOURCES)),
    group(ArgGroup::new("by_command").arg("command").args(OTHER_SOURCES)),
    group(ArgGroup::new("by_name").arg("name").args(OTHER_SOURCES)),
)]
pub(crate) struct ScanArgs {
    /// Read a saved list of tools instead of asking a server
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,

    /// Scan every server in a client's config, given by the client's name or as a file
    #[arg(long, value_name = "NAME|FILE")]
    client: Option<String>,

    /// Start the servers that the client's configs in the current project name, without asking
    #[arg(short, long)]
    yes: bool,

    /// Write the recommended policy to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Replace that file if it exists
    #[arg(long, requires = "output")]
    force: bool,

    /// Print the record as JSON; with --client, an array of records
    #[arg(long)]
    json: bool,

    /// How long each server has to start and list its tools
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    timeout: Duration,

    #[command(flatten)]
    published: PublishedArgs,

    #[command(flatten)]
    server: ServerArgs,
}

pub(crate) async fn run(args: ScanArgs, state: &StateArgs) -> Result<ExitCode> {
    if let Some(path) = args.output.as_ref().filter(|path| !args.force && path.symlink_metadata().is_ok()) {
        bail!("{} exists already: name another file, or give --force to replace it", path.display());
    }
    if let Some(name) = &args.published.name {
        let (trust, words) = (args.server.trust()?, args.server.arguments()?);
        let oauth = state.own_oauth(&trust)?;
        let scan =
            PublishedScan { name, flags: &args.published, args: words, trust, time_limit: args.timeout };
        let Scanned { mut record, usage } = scan.run(oauth).await?;
        save(&mut record, state);
        return report(&args, &[record], &usage).map(|()| ExitCode::SUCCESS);
    }
    let selection = match &args.client {
        Some(client) => consent::servers_of(client, args.yes, &[], &[])?,
        None => Selection::default(),
    };
    let (mut records, mut failed) = (Vec::new(), !selection.missed.is_empty());
    for outcome in save_to_catalog(gather(&args, &selection.servers, state).await?, state) {
        match outcome {
            Ok(record) => records.push(record),
            Err(error) => {
                terminal::error(&error);
                failed = true;
            }
        }
    }
    if !records.is_empty() {
        let is_remote = records.iter().any(|record| record.server.source.starts_with("http"));
        report(&args, &records, if is_remote { "--upstream URL" } else { "-- SERVER" })?;
    } else if args.json && args.client.is_some() {
        print_json(&records)?;
    }
    Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Scans the servers of a client's config and saves their records. The outcomes are in the servers' order.
pub(crate) async fn scan_configured(
    servers: &[ConfiguredServer],
    state: &StateArgs,
    time_limit: Duration,
) -> Result<Vec<Result<Record>>> {
    let trust = Trust::default();
    let jobs = servers.iter().map(|server| ScanJob::configured(server, trust.clone()));
    Ok(save_to_catalog(scan_all(jobs.collect(), &state.own_oauth(&trust)?, time_limit).await, state))
}

/// Scans one server, and prints nothing.
pub(crate) async fn scan_target(
    target: Target,
    oauth: &OAuth,
    trust: Trust,
    time_limit: Duration,
) -> Result<Record> {
    ScanJob::named(target, trust).run(oauth.clone(), time_limit).await.map_err(anyhow::Error::msg)
}

async fn gather(
    args: &ScanArgs,
    configured: &[ConfiguredServer],
    state: &StateArgs,
) -> Result<Vec<Result<Record>>> {
    if let Some(path) = &args.tools {
        let listing = Listing::open(path).with_context(|| format!("cannot scan {}", path.display()))?;
        return Ok(vec![Ok(Record::new(&listing, ListingSource::File(path)))]);
    }
    let trust = args.server.trust()?;
    let oauth = state.own_oauth(&trust)?;
    let jobs = match &args.client {
        Some(_) => configured.iter().map(|server| ScanJob::configured(server, trust.clone())).collect(),
        None => vec![ScanJob::named(args.server.target(false)?.context("name a server to scan")?, trust)],
    };
    Ok(scan_all(jobs, &oauth, args.timeout).await)
}

fn save_to_catalog(mut outcomes: Vec<Result<Record>>, state: &StateArgs) -> Vec<Result<Record>> {
    outcomes.iter_mut().flatten().for_each(|record| save(record, state));
    outcomes
}

/// Also notes in the record what has changed. A record that cannot be kept is still worth showing.
fn save(record: &mut Record, state: &StateArgs) {
    let mut save = || -> Result<()> {
        let catalog = Catalog::new(state.folder()?);
        record.server.changes = catalog.changes(record);
        Ok(catalog.save(record)?)
    };
    if let Err(error) = save() {
        tracing::warn!("the record is not kept: {error}");
    }
}

/// `server` is how the proxy's command line names what was scanned.
fn report(args: &ScanArgs, records: &[Record], server: &str) -> Result<()> {
    let text = recommend(records);
    if let Some(path) = &args.output {
        write(path, &text, args.force).with_context(|| format!("cannot write {}", path.display()))?;
    }
    match records {
        [record] if args.json && args.client.is_none() => return print_json(record),
        _ if args.json => return print_json(&records),
        _ => {}
    }
    let policy = Policy::parse("recommended", text.as_bytes()).ok();
    for record in records {
        show(record, policy.as_ref(), "recommended")?;
    }
    match &args.output {
        Some(path) => {
            say!("{} wrote the recommended policy to {}", paint(GOOD, "✓"), paint(BOLD, path.display()))?;

            say!("  {}", paint(DIM, format!("Use it with: callgate -c {} {server}", path.display())))?;
        }
        None => say!("{}", paint(DIM, "Add `-o policy.yaml` to write the recommended policy."))?,
    }
    Ok(())
}

/// Writes the file by a rename, so that a proxy which follows the file never reads half of it.
fn write(path: &Path, text: &str, force: bool) -> std::io::Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let mut builder = tempfile::Builder::new();
    if let Ok(old) = path.metadata() {
        builder.permissions(old.permissions());
    }
    let mut file = builder.tempfile_in(path.parent().unwrap_or(&path))?;
    file.write_all(text.as_bytes())?;
    let placed = if force { file.persist(&path) } else { file.persist_noclobber(&path) };
    placed.map(drop).map_err(|failure| failure.error)
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse::<f64>().ok().filter(|seconds| (0.001..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a number of seconds, above 0 and up to a day")
}
