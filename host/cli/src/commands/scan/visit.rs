//! Scans running servers, a few at a time, and keeps their secrets off the terminal.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow};
use callgate_catalog::clients::ConfiguredServer;
use callgate_catalog::{AuthKind, Launch, Mask, Origin, Record, list_tools, offers_oauth};
use callgate_mcp::{Bounds, printable, shorten};
use callgate_upstream::{CommandLine, Connector, Environment, Target, Web};
use futures_util::{StreamExt, stream};
use indicatif::ProgressBar;

const AT_ONCE: usize = 4;
const LAST_LINES: usize = 5;
const OAUTH_PATIENCE: Duration = Duration::from_secs(3);

/// A server to scan.
pub(super) struct Visit {
    name: Option<String>,
    launch: Launch,
    written_secrets: Vec<String>,
    target: Result<Target, String>,
    web: Arc<Web>,
}

/// The last lines that a server logged. They may repeat its secrets, so they do not go to the usual log.
#[derive(Default)]
struct Overheard(Mutex<VecDeque<String>>);

pub(super) async fn visit_all(visits: Vec<Visit>, patience: Duration) -> Vec<Result<Record>> {
    let (total, spinner) = (visits.len(), ProgressBar::new_spinner());
    spinner.enable_steady_tick(Duration::from_millis(100));
    let scans = visits.into_iter().enumerate().map(|(index, visit)| {
        let mask = Mask::of(&visit.launch);
        let name = shorten(visit.name.as_deref().unwrap_or(mask.source()), 100).into_owned();
        let progress = format!("scanning {} ({} of {total})", printable(&name), index + 1);
        if spinner.is_hidden() && total > 1 {
            _ = writeln!(io::stderr(), "{progress}");
        }
        spinner.set_message(progress);
        async move {
            let outcome = tokio::task::spawn_blocking(move || visit.apart(&mask, patience)).await;
            let outcome = outcome.unwrap_or_else(|error| Err(error.to_string()));
            (index, outcome.map_err(|cause| anyhow!("cannot scan {name}: {cause}")))
        }
    });
    let mut outcomes: Vec<_> = stream::iter(scans).buffer_unordered(AT_ONCE).collect().await;
    spinner.finish_and_clear();
    outcomes.sort_by_key(|(index, _)| *index);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

impl Visit {
    pub(super) fn named(target: Target, web: Arc<Web>) -> Self {
        Self {
            name: None,
            launch: Launch::from(&target),
            written_secrets: Vec::new(),
            target: Ok(target),
            web,
        }
    }

    pub(super) fn configured(server: &ConfiguredServer, web: Arc<Web>) -> Self {
        let target = match &server.launch {
            Launch::Command { program, args, env, cwd } => Ok(Target::Command(CommandLine {
                program: program.into(),
                args: args.iter().map(Into::into).collect(),
                environment: Environment::Only(env.clone()),
                folder: cwd.clone(),
            })),
            Launch::Url { url, headers, sse } => {
                let headers: Vec<_> =
                    headers.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
                callgate_proxy::remote(url, &headers, &[], *sse)
            }
        };
        let (name, written_secrets) = (Some(server.name.clone()), server.written_secrets.clone());
        Self { name, launch: server.launch.clone(), written_secrets, target, web }
    }

    /// Runs a child's scan on this thread alone, which is what gives it a log of its own.
    fn apart(&self, mask: &Mask, patience: Duration) -> Result<Record, String> {
        let heard = Arc::new(Overheard::default());
        let log = tracing_subscriber::fmt().without_time().with_level(false).with_target(false);
        let _log = tracing::subscriber::set_default(log.with_writer(Arc::clone(&heard)).finish());
        let outcome = match self.launch {
            // Pooled connections are shared, so they stay on the runtime that outlives this scan.
            Launch::Url { .. } => tokio::runtime::Handle::current().block_on(self.scan(patience)),
            Launch::Command { .. } => {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
                runtime.map_err(|error| error.to_string())?.block_on(self.scan(patience))
            }
        };
        outcome.map_err(|cause| {
            let lines = heard.0.lock().map(|lines| lines.clone()).unwrap_or_default();
            let clean = |text: &str| shorten(&mask.text(text), 300).into_owned();
            lines.iter().fold(clean(&cause), |all, line| format!("{all} | {}", clean(line)))
        })
    }

    async fn scan(&self, patience: Duration) -> Result<Record, String> {
        let connector = Connector::new(Arc::clone(&self.web), Bounds::default(), 1);
        let listing = match list_tools(&connector, self.target.clone()?, patience).await {
            Ok(listing) => listing,
            Err(error) if error.to_string().contains("HTTP 401") && self.has_oauth().await => {
                return Err(
                    "it wants an OAuth token: give one with --header 'Authorization: Bearer TOKEN'".into()
                );
            }
            Err(error) => return Err(error.to_string()),
        };
        let origin = Origin::Server {
            launch: &self.launch,
            name: self.name.as_deref(),
            written_secrets: &self.written_secrets,
        };
        let mut record = Record::new(&listing, origin);
        if record.server.auth.kind == AuthKind::Bearer && self.has_oauth().await {
            record.server.auth.kind = AuthKind::Oauth;
        }
        Ok(record)
    }

    async fn has_oauth(&self) -> bool {
        let Ok(Target::Url(remote)) = &self.target else { return false };
        tokio::time::timeout(OAUTH_PATIENCE, offers_oauth(&self.web, &remote.url)).await.unwrap_or(false)
    }
}

impl Write for &Overheard {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if let Ok(mut lines) = self.0.lock() {
            if lines.len() == LAST_LINES {
                lines.pop_front();
            }
            lines.push_back(String::from_utf8_lossy(line).trim().to_owned());
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
