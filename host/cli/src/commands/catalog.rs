//! `catalog`: shows the records that scans have kept.

use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::Style;
use anyhow::{Result, ensure};
use callgate_catalog::{Catalog, Record, ServerRecord, recommend, treatment};
use callgate_mcp::{printable, shorten};
use callgate_policy::{Policy, Risk};
use clap::Args;
use serde::Serialize;
use serde_json::Value;

use crate::state::StateArgs;
use crate::terminal::{BAD, BOLD, DIM, GOOD, WARY, count, paint, say};

#[derive(Args)]
pub(crate) struct CatalogArgs {
    /// The server to show; without it, all are listed
    name: Option<String>,

    /// Show what this policy does to each tool, instead of the recommended one
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Print the records as JSON: an array, or with NAME the newest one
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: CatalogArgs, state: &StateArgs) -> Result<ExitCode> {
    let snapshot = match &args.config {
        Some(path) => Some(state.loader(path).load().await?),
        None => None,
    };
    let policy: Option<&Policy> = snapshot.as_ref().map(|snapshot| -> &Policy { snapshot.policy() });
    let mut records = Catalog::new(state.folder()?).all()?;
    if let Some(name) = &args.name {
        records.retain(|Record { server, .. }| {
            server.name.eq_ignore_ascii_case(name) || server.claimed.name.as_ref() == Some(name)
        });
        ensure!(
            !records.is_empty(),
            "no server named {name:?} has been scanned: `callgate catalog` lists those that have"
        );
        if records.iter().any(|record| record.server.name == *name) {
            records.retain(|record| record.server.name == *name);
        }
        records.sort_by(|one, other| other.server.scanned_at.cmp(&one.server.scanned_at));
    }
    if args.json {
        let all = records.iter().map(|record| with_treatments(record, policy)).collect::<Result<Vec<_>>>()?;
        match all.first().filter(|_| args.name.is_some()) {
            Some(newest) => print_json(newest)?,
            None => print_json(&all)?,
        }
    } else if records.is_empty() {
        say!("No server has been scanned yet. Try `callgate scan -- SERVER`.")?;
    } else {
        for record in &records {
            if policy.is_some() {
                show(record, policy, "policy")?;
            } else if args.name.is_some() {
                let text = recommend(std::slice::from_ref(record));
                show(record, Policy::parse("recommended", text.as_bytes()).ok().as_ref(), "recommended")?;
            } else {
                say!("{}  {}", headline(record), paint(DIM, shorten(&record.server.source, 60)))?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn with_treatments(record: &Record, policy: Option<&Policy>) -> Result<Value> {
    let mut json = serde_json::to_value(record)?;
    if let (Some(policy), Some(Value::Array(shown))) = (policy, json.get_mut("tools")) {
        for (shown, tool) in shown.iter_mut().filter_map(Value::as_object_mut).zip(&record.tools) {
            shown.insert("treatment".into(), treatment(policy, &record.server.name, tool).into());
        }
    }
    Ok(json)
}

/// Everything past ASCII is escaped, so that a server's hidden characters cannot drive a terminal.
pub(super) fn print_json(value: &impl Serialize) -> Result<()> {
    let mut text = String::new();
    for unit in serde_json::to_string_pretty(value)?.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..=b'~') => text.push(byte.into()),
            _ => text.push_str(&format!("\\u{unit:04x}")),
        }
    }
    Ok(say!("{text}")?)
}

/// Prints a whole record. `label` says whose treatment of each tool is shown.
pub(super) fn show(record: &Record, policy: Option<&Policy>, label: &str) -> Result<()> {
    say!("{}", headline(record))?;
    for (label, value) in facts(&record.server) {
        say!("  {} {}", paint(DIM, format!("{label:<12}")), printable(&value))?;
    }
    for concern in &record.server.concerns {
        say!("  {}", paint(WARY, format!("! {concern}")))?;
    }
    say!("")?;
    let width = record.tools.iter().map(|tool| tool.name.chars().count()).max().unwrap_or(0).min(40);
    for tool in &record.tools {
        let treated =
            policy.map(|policy| format!("{label}: {}", treatment(policy, &record.server.name, tool)));
        say!(
            "  {}  {:<11}  {}  {}",
            paint(BOLD, format!("{:<width$}", tool.name)),
            tool.category.as_str(),
            paint(style(tool.risk), format!("{:<8}", tool.risk.as_str())),
            printable(&treated.unwrap_or_default()),
        )?;
        say!("    {}", paint(DIM, &tool.why))?;
        for concern in &tool.concerns {
            say!("    {}", paint(BAD, format!("! {concern}")))?;
        }
    }
    Ok(say!("")?)
}

fn headline(Record { server, tools, .. }: &Record) -> String {
    let risk = paint(style(server.risk), format!("{} risk", server.risk.as_str()));
    format!("{}: {risk}, {}", paint(BOLD, &server.name), count(tools.len(), "tool", "tools"))
}

fn facts(server: &ServerRecord) -> [(&'static str, String); 7] {
    let ServerRecord { verified, claimed, auth, .. } = server;
    let join = |parts: &[Option<String>]| {
        let known: Vec<_> = parts.iter().flatten().map(String::as_str).collect();
        if known.is_empty() { "nothing".to_owned() } else { known.join(", ") }
    };
    let labelled =
        |label: &str, value: &Option<String>| value.as_ref().map(|value| format!("{label} {value}"));
    let secrets = Some(auth.written_secrets.join(" ")).filter(|names| !names.is_empty());
    [
        ("Grade", server.why.clone()),
        ("Source", server.source.clone()),
        (
            "Verified",
            join(&[
                verified.file.clone(),
                labelled("SHA-256", &verified.sha256),
                labelled("pinned package", &verified.package),
                labelled("TLS name", &verified.tls_name),
            ]),
        ),
        (
            "It claims",
            join(&[
                claimed.name.clone(),
                labelled("version", &claimed.version),
                labelled("MCP", &claimed.revision),
            ]),
        ),
        (
            "Auth",
            join(&[
                Some(auth.kind.as_str().into()),
                auth.plain_http.then(|| "plain HTTP".into()),
                labelled("secrets written in the config:", &secrets),
            ]),
        ),
        (
            "Capabilities",
            if server.capabilities.is_empty() { "not stated".into() } else { server.capabilities.join(", ") },
        ),
        ("Scanned", server.scanned_at.clone()),
    ]
}

fn style(risk: Risk) -> Style {
    match risk {
        Risk::Low => GOOD,
        Risk::Medium => WARY,
        Risk::High | Risk::Critical => BAD,
    }
}
