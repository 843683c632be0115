//! Decides which servers of a client's configs `wrap`, `scan` and `pin` may start.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use callgate_catalog::clients::{ClientConfig, ClientError, ConfiguredServer, Reason, Withheld};
use callgate_catalog::{Launch, Mask};

use super::target::own_secrets;
use crate::terminal::{BOLD, DIM, paint, warn};

/// The servers that may be started.
#[derive(Default)]
pub(super) struct Selection {
    pub(super) servers: Vec<ConfiguredServer>,
    /// The names of those that are left out although their client may run them.
    pub(super) missed: Vec<String>,
    /// The variables that hold the policy's own secrets.
    policy_secrets: Vec<String>,
}

/// Selects from the configs of a client, given by its name or as a file. Naming a file is consent.
pub(super) fn servers_of(
    client: &str,
    yes: bool,
    skip: &[String],
    policy_secrets: &[String],
) -> Result<Selection> {
    // The client's name comes first, or a project could give consent by holding a file called `cursor`.
    let (configs, has_consent) = match ClientConfig::find(client) {
        Err(ClientError::Unknown(_)) if Path::new(client).exists() || client.contains(['/', '\\', '.']) => {
            (vec![ClientConfig::open(Path::new(client))?], true)
        }
        found => (found?, yes),
    };
    ensure!(configs.iter().any(|config| !config.servers(&[]).is_empty()), "{client} has no servers");
    let mut selection = Selection::hiding(policy_secrets);
    for config in &configs {
        selection.add(config, has_consent, |name| skip.iter().all(|skipped| skipped != name));
    }
    Ok(selection)
}

impl Selection {
    /// Starts a selection whose servers get none of these variables.
    pub(super) fn hiding(policy_secrets: &[String]) -> Self {
        Self { policy_secrets: policy_secrets.into(), ..Self::default() }
    }

    /// Adds the wanted servers of a config, and reports those that are not started. Without consent, it asks before
    /// it adds a project's.
    pub(super) fn add(&mut self, config: &ClientConfig, has_consent: bool, is_wanted: impl Fn(&str) -> bool) {
        let mut servers = Vec::new();
        for server in config.servers(&own_secrets(&self.policy_secrets)) {
            match server {
                Ok(server) if is_wanted(&server.name) => servers.push(server),
                Err(Withheld { name, reason }) if is_wanted(&name) => {
                    report_not_started(&name, &reason.to_string());
                    self.missed.extend(matches!(reason, Reason::UnknownSettings(_)).then_some(name));
                }
                _ => {}
            }
        }
        if has_consent || !config.is_in_project() || servers.is_empty() || ask(config, &servers) {
            self.servers.extend(servers);
            return;
        }
        let path = config.path().display();
        for ConfiguredServer { name, .. } in servers {
            report_not_started(
                &name,
                &format!("it comes from the project's {path}; if you trust that file, name it or give --yes"),
            );
            self.missed.push(name);
        }
    }
}

/// Returns whether a person at the terminal agrees.
fn ask(config: &ClientConfig, servers: &[ConfiguredServer]) -> bool {
    let prompt = || -> io::Result<bool> {
        let mut screen = anstream::stderr();
        writeln!(screen, "The project's {} has these servers:", paint(BOLD, config.path().display()))?;
        for ConfiguredServer { name, launch, .. } in servers {
            writeln!(screen, "  {}  {}", paint(BOLD, name), paint(DIM, describe(launch)))?;
        }
        write!(screen, "Start them, with your rights and your variables, to list their tools? [y/N] ")?;
        screen.flush()?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        Ok(matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes"))
    };
    io::stdin().is_terminal() && io::stderr().is_terminal() && prompt().unwrap_or(false)
}

/// Names the variables and headers too, since one such as `NODE_OPTIONS` changes what a familiar command runs.
fn describe(launch: &Launch) -> String {
    let (kind, pairs) = match launch {
        Launch::Command { env, .. } => ("variables", env),
        Launch::Url { headers, .. } => ("headers", headers),
    };
    let names: Vec<_> = pairs.iter().map(|(name, _)| name.as_str()).collect();
    let extras = if names.is_empty() { String::new() } else { format!(" ({kind}: {})", names.join(", ")) };
    format!("{}{extras}", Mask::of(launch).source())
}

fn report_not_started(name: &str, cause: &str) {
    warn(&format!("{name} was not started: {cause}"));
}
