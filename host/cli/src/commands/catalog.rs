//! `catalog`: shows the records that scans have kept, and searches a registry for more servers.

mod search;
mod show;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use callgate_catalog::lookup::{Registry, ServerName};
use callgate_catalog::{Catalog, Record, recommend, recommend_tool, treatment};
use callgate_mcp::shorten;
use callgate_policy::Policy;
use callgate_web::Trust;
use clap::Args;

pub(super) use self::show::show;
use self::show::{headline, show_tool};
use crate::state::StateArgs;
use crate::terminal::{DIM, paint, print_json, say};

#[derive(Args)]
pub(crate) struct CatalogArgs {
    /// The server to show; without it, all are listed
    name: Option<String>,

    /// One of its tools, to show with its class, the evidence and the rule to paste
    tool: Option<String>,

    /// Show what this policy does to each tool, instead of the recommended one
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Find servers in the MCP Registry
    #[arg(long, value_name = "WORDS", num_args = 1.., conflicts_with_all = ["name", "config"])]
    search: Vec<String>,

    /// Another registry to search
    #[arg(long, value_name = "URL", requires = "search", conflicts_with = "name")]
    registry: Option<String>,

    /// Certificates in PEM to trust beside the system's
    #[arg(long, value_name = "FILE", requires = "search", conflicts_with = "name")]
    ca_file: Option<PathBuf>,

    /// Print JSON: an array of records or of matches, with NAME the newest record, or with TOOL that tool
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: CatalogArgs, state: &StateArgs) -> Result<ExitCode> {
    if args.search.is_empty() {
        show_records(&args, state).await?;
    } else {
        let trust = Trust::with_ca_file(args.ca_file.as_deref())?;
        let registry = Registry::new(args.registry.as_deref().unwrap_or(Registry::OFFICIAL), trust)?;
        search::run(&registry, &args.search.join(" "), args.json).await?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn show_records(args: &CatalogArgs, state: &StateArgs) -> Result<()> {
    let snapshot = match &args.config {
        Some(path) => Some(state.loader(path).load().await?),
        None => None,
    };
    let policy: Option<&Policy> = snapshot.as_ref().map(|snapshot| -> &Policy { snapshot.policy() });
    let mut records = Catalog::new(state.folder()?).all()?;
    if let Some(name) = &args.name {
        records = named(records, name)?;
    }
    if let Some(tool) = &args.tool {
        return one_tool(&records, tool, policy, args.json);
    }
    if args.json {
        let shown = |record: &Record| match policy {
            Some(_) => record.with_treatments(policy),
            None => serde_json::to_value(record),
        };
        let all = records.iter().map(shown).collect::<Result<Vec<_>, _>>()?;
        match all.first().filter(|_| args.name.is_some()) {
            Some(newest) => print_json(newest)?,
            None => print_json(&all)?,
        }
    } else if records.is_empty() {
        say!(
            "No server has been scanned yet. Try `callgate scan -- SERVER` or `callgate scan npm:PACKAGE`."
        )?;
    } else {
        for record in &records {
            if policy.is_some() {
                show(record, policy, "policy")?;
            } else if args.name.is_some() {
                show(record, recommended(record).as_ref(), "recommended")?;
            } else {
                say!("{}  {}", headline(record), paint(DIM, shorten(&record.server.source, 60)))?;
            }
        }
    }
    Ok(())
}

/// Returns the records that a name fits best, newest first. The name may also be the one that `scan` was given.
fn named(mut records: Vec<Record>, name: &str) -> Result<Vec<Record>> {
    let package = name.parse::<ServerName>().ok().filter(|package| package.ecosystem.is_some());
    records.retain(|Record { server, .. }| match &package {
        // A server may call itself `npm:` and anything, so only the verified package counts.
        Some(package) if server.confined.is_some() => server
            .verified
            .package
            .as_ref()
            .and_then(|it| it.parse().ok())
            .is_some_and(|it| package.covers(&it)),
        Some(_) => false,
        None => server.name.eq_ignore_ascii_case(name) || server.claimed.name.as_deref() == Some(name),
    });
    ensure!(
        !records.is_empty(),
        "no server named {name:?} has been scanned: `callgate catalog` lists those that have"
    );
    if records.iter().any(|record| record.server.name == name) {
        records.retain(|record| record.server.name == name);
    }
    records.sort_by(|one, other| other.server.scanned_at.cmp(&one.server.scanned_at));
    Ok(records)
}

fn one_tool(records: &[Record], name: &str, policy: Option<&Policy>, json: bool) -> Result<()> {
    let mut tools = records.iter().flat_map(|record| record.tools.iter().map(move |tool| (record, tool)));
    let (record, tool) = tools
        .find(|(_, tool)| tool.name == name)
        .with_context(|| format!("that server has no tool named {name:?}: leave it out to see its tools"))?;
    let rule = recommend_tool(record, name, policy);
    let treat = |policy: &Policy| treatment(policy, &record.server.name, tool);
    let treated = match policy {
        Some(policy) => Some(("Policy", treat(policy))),
        None => recommended(record).map(|policy| ("Recommended", treat(&policy))),
    };
    if !json {
        return show_tool(record, tool, treated, &rule);
    }
    let mut shown = serde_json::to_value(tool)?;
    if let Some(members) = shown.as_object_mut() {
        members.insert("treatment".into(), treated.map(|(_, words)| words).into());
        members.insert("rule".into(), rule.into());
    }
    print_json(&shown)
}

fn recommended(record: &Record) -> Option<Policy> {
    Policy::parse("recommended", recommend(std::slice::from_ref(record)).as_bytes()).ok()
}
