//! `status`: the console's summary, for a terminal.

use std::collections::BTreeMap;
use std::io;
use std::process::ExitCode;
use std::time::Duration;

use anstyle::Style;
use anyhow::Result;
use callgate_audit::{Search, Summary};
use callgate_gate::{Approval, FullestLimits, LimitUsage, Prefixed, ProxyStatus};
use callgate_mcp::printable;
use clap::Args;
use serde::Serialize;

use super::provenance;
use crate::state::StateArgs;
use crate::terminal::{self, BAD, BOLD, DIM, GOOD, WARY, count, paint, say};

const DAY: Duration = Duration::from_secs(86_400);
const MAX_ROWS: usize = 10;
const BAR: usize = 10;

#[derive(Args)]
pub(crate) struct StatusArgs {
    /// Print it as one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    now_ms: u64,
    proxies: Vec<Prefixed<ProxyStatus>>,
    approvals: Vec<Prefixed<Approval>>,
    summary: Summary,
    #[serde(flatten)]
    fullest: FullestLimits,
    store_lost_ms: Option<u64>,
}

pub(crate) async fn run(args: &StatusArgs, state: &StateArgs) -> Result<ExitCode> {
    let admin = state.admin()?;
    let mut audit_source = state.audit_source()?;
    audit_source.catch_up().await?;
    let report = Report {
        now_ms: callgate_gate::now_ms(),
        proxies: admin.proxies().await?,
        approvals: admin.pending().await?,
        summary: Search::new(audit_source.folder(), state.state_prefix.as_deref()).summary(DAY, 24)?,
        fullest: admin.limits().await?,
        store_lost_ms: admin.store_lost_ms().await?,
    };
    if args.json {
        say!("{}", serde_json::to_string(&report)?)?;
    } else if report.is_empty() {
        say!("No proxy is running, and no call was made in the last 24 hours.\n")?;
        say!("  Guard your servers:  {}", paint(BOLD, "callgate wrap"))?;
        say!("  See it at work:      {}\n", paint(BOLD, "callgate demo --console"))?;
        say!("{}", paint(DIM, state.where_looked()?))?;
    } else {
        report.lost_store()?;
        report.failed_reloads()?;
        report.differing_policies()?;
        report.downgrades()?;
        report.open_breakers()?;
        report.approvals()?;
        report.proxies()?;
        report.calls()?;
        report.limits()?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Report {
    fn is_empty(&self) -> bool {
        self.proxies.is_empty()
            && self.approvals.is_empty()
            && self.fullest.limits.is_empty()
            && self.summary.calls == 0
            && self.store_lost_ms.is_none()
    }

    fn lost_store(&self) -> io::Result<()> {
        let Some(noticed_ms) = self.store_lost_ms else { return Ok(()) };
        say!("{} noticed {} ago", paint(BAD, "STORE LOST"), span(self.now_ms.saturating_sub(noticed_ms)))?;
        say!("  It came back empty, or was deleted or replaced.")?;
        say!("  Limits started again at zero, and approvals and plugins' states are gone.\n")
    }

    fn failed_reloads(&self) -> io::Result<()> {
        for Prefixed { item: proxy, .. } in &self.proxies {
            let Some(error) = &proxy.reload_error else { continue };
            say!("{} {}", paint(BAD, "RELOAD FAILED"), paint(BOLD, &proxy.policy_file))?;
            say!("  Process {} still enforces the last good policy.", process(proxy))?;
            error.lines().try_for_each(|line| say!("  {}", paint(Style::new(), line)))?;
            say!("")?;
        }
        Ok(())
    }

    /// Proxies with one prefix and one path for their policy are replicas, and should agree.
    fn differing_policies(&self) -> io::Result<()> {
        let mut replicas = BTreeMap::<_, BTreeMap<&str, Vec<String>>>::new();
        for Prefixed { item: proxy, prefix } in self.proxies.iter().filter(|it| !it.item.policy.is_empty()) {
            let by_digest = replicas.entry((prefix, &proxy.policy_file)).or_default();
            by_digest.entry(&proxy.policy).or_default().push(process(proxy));
        }
        for ((_, file), by_digest) in replicas.iter().filter(|(_, by_digest)| by_digest.len() > 1) {
            say!("{} {}", paint(WARY, "POLICIES DIFFER"), paint(BOLD, file))?;
            for (digest, processes) in by_digest {
                say!("  {}  process {}", paint(BOLD, format!("{digest:.12}")), processes.join(", "))?;
            }
            say!("")?;
        }
        Ok(())
    }

    fn downgrades(&self) -> io::Result<()> {
        for Prefixed { item: proxy, .. } in &self.proxies {
            for recent in proxy.changes.iter().filter(|recent| recent.alarm) {
                let ago = span(self.now_ms.saturating_sub(recent.time_ms));
                say!("{} {}", paint(BAD, "DOWNGRADED"), paint(BOLD, &proxy.policy_file))?;
                say!("  A change {ago} ago {}.", paint(Style::new(), &recent.change.summary))?;
                say!("  Process {} enforces the older version.\n", process(proxy))?;
            }
        }
        Ok(())
    }

    fn open_breakers(&self) -> io::Result<()> {
        for Prefixed { item: proxy, .. } in &self.proxies {
            for open in &proxy.breakers {
                let (style, whom) = match open.everyone {
                    true => (BAD, "all sessions".into()),
                    false => (WARY, count(open.sessions, "session", "sessions")),
                };
                let since = span(self.now_ms.saturating_sub(open.since_ms));
                say!("{} {}, for {since}", paint(style, "NOT ANSWERING"), paint(BOLD, &open.server))?;
                say!("  In process {}, its circuit breaker is open for {whom}.", process(proxy))?;
                say!("  The server rejoins by itself when it answers again.\n")?;
            }
        }
        Ok(())
    }

    fn approvals(&self) -> io::Result<()> {
        if self.approvals.is_empty() {
            return Ok(());
        }
        say!(
            "{}",
            paint(WARY, format!("{} for a person", count(self.approvals.len(), "call waits", "calls wait")))
        )?;
        for Prefixed { item: request, .. } in self.approvals.iter().take(MAX_ROWS) {
            let about = format!(
                "by {}, lapses in {}",
                request.caller,
                span(request.expires_ms.saturating_sub(self.now_ms))
            );
            let warning = if request.dangerous { paint(BAD, "DANGEROUS ") } else { String::new() };
            say!(
                "  {}  {warning}{}  {}",
                paint(WARY, &request.id),
                terminal::item(BOLD, request.kind, &request.tool),
                paint(DIM, about)
            )?;
        }
        say!("  {}\n", paint(DIM, "`callgate approvals list` shows them all, with their arguments."))
    }

    fn proxies(&self) -> io::Result<()> {
        say!("{}", paint(BOLD, format!("{} running", count(self.proxies.len(), "proxy", "proxies"))))?;
        let mut described: Vec<&ProxyStatus> = Vec::new();
        for Prefixed { item: proxy, .. } in &self.proxies {
            let about = format!(
                "process {}, up {}",
                process(proxy),
                span(self.now_ms.saturating_sub(proxy.started_ms))
            );
            say!("  {}  {}", paint(Style::new(), &proxy.serves), paint(DIM, about))?;
            say!("    {}", paint(DIM, format!("policy {:.12}  {}", proxy.policy, proxy.policy_file)))?;
            if !proxy.plugins.is_empty() {
                say!("    {}", paint(DIM, format!("plugins {}", proxy.plugins.join(", "))))?;
            }
            // Replicas, and the proxies of one client's servers, would all repeat the same list.
            if let Some(same) = described.iter().find(|it| it.provenance == proxy.provenance) {
                say!("      {}", paint(DIM, format!("the same versions as in process {}", process(same))))?;
            } else if !proxy.provenance.is_empty() {
                proxy.provenance.iter().try_for_each(|part| say!("      {}", provenance::part(part)))?;
                described.push(proxy);
            }
            for recent in &proxy.changes {
                let ago = format!("{} ago", span(self.now_ms.saturating_sub(recent.time_ms)));
                say!("    {}  {}", paint(DIM, ago), provenance::change(&recent.change))?;
            }
        }
        Ok(())
    }

    fn calls(&self) -> io::Result<()> {
        let Summary { calls, denied, held, top_denials, .. } = &self.summary;
        let noun = if *calls == 1 { "call" } else { "calls" };
        say!("\n{}\n  {calls} {noun}, {denied} denied, {held} held", paint(BOLD, "Last 24 hours"))?;
        if !top_denials.is_empty() {
            say!("\n{}", paint(BOLD, "Denied most by"))?;
        }
        top_denials
            .iter()
            .try_for_each(|denial| say!("  {:>6}  {}", denial.count, paint(Style::new(), &denial.rule)))
    }

    fn limits(&self) -> io::Result<()> {
        if !self.fullest.limits.is_empty() {
            say!("\n{}", paint(BOLD, "Fullest limits"))?;
        }
        for Prefixed { item: usage, .. } in self.fullest.limits.iter().take(MAX_ROWS) {
            let share = usage.used / usage.max;
            let style = if share >= 1.0 {
                BAD
            } else if share >= 0.8 {
                WARY
            } else {
                GOOD
            };
            let full = ((share * BAR as f64) as usize).min(BAR);
            let bar = paint(style, "█".repeat(full)) + &paint(DIM, "░".repeat(BAR - full));
            let amount = format!("{} of {} in {}", usage.used, usage.max, span(usage.window_ms));
            say!("  {bar}  {}  {amount}  {}", paint(Style::new(), &usage.rule), paint(DIM, whose(usage)))?;
        }
        if self.fullest.limits.len() > MAX_ROWS {
            say!("  {}", paint(DIM, "`callgate status --json` and the console show more."))?;
        }
        Ok(())
    }
}

/// Names a process, with its host. In containers, every replica has the same process id.
fn process(ProxyStatus { pid, host, .. }: &ProxyStatus) -> String {
    if host.is_empty() { pid.to_string() } else { format!("{pid} on {}", printable(host)) }
}

fn whose(LimitUsage { per, owner, .. }: &LimitUsage) -> String {
    match (per.as_str(), owner) {
        ("global", _) => "for everyone".into(),
        ("", None) => String::new(),
        ("", Some(owner)) => format!("for {owner}"),
        ("caller" | "caller.id", Some(id)) => format!("for the caller {id}"),
        ("session", Some(label)) => format!("for the session {label}"),
        (per, Some(owner)) => format!("by {per}: {owner}"),
        (per, None) => format!("by {per}"),
    }
}

/// Writes a duration in the largest unit of which it has exactly one, or at least two: `1 h`, `90 min`, `2 h`.
fn span(ms: u64) -> String {
    let seconds = ms.div_ceil(1000);
    let fits = |&(size, _): &(u64, &str)| seconds == size || seconds >= 2 * size;
    let (size, unit) = [(86_400, "d"), (3600, "h"), (60, "min")].into_iter().find(fits).unwrap_or((1, "s"));
    format!("{} {unit}", seconds / size)
}
