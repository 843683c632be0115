//! The ways from the client to the server that are compared.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::peers;

/// What stands between the client and the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    Direct,
    Relay,
    /// Callgate with one rule, one shared limit and the audit log.
    NoPlugin,
    /// The same, and `shell-guard`.
    ShellGuard,
}

impl Route {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Relay => "relay",
            Self::NoPlugin => "Callgate, no plugin",
            Self::ShellGuard => "Callgate, shell-guard",
        }
    }

    /// The command that a client starts. Callgate's policy and state go in `folder`.
    pub(crate) fn command(self, folder: &Path) -> io::Result<Command> {
        match self {
            Self::Direct => this_program(peers::SERVER),
            Self::Relay => this_program(peers::RELAY),
            Self::NoPlugin => over_stdio(folder, json!([])),
            Self::ShellGuard => {
                over_stdio(folder, json!([{"builtin": "shell-guard", "settings": {"allow": ["ls"]}}]))
            }
        }
    }

    /// Commands that must be denied on this route, to show that what is timed is in force.
    pub(crate) fn denies(self) -> &'static [&'static str] {
        match self {
            Self::Direct | Self::Relay => &[],
            Self::NoPlugin => &[AGAINST_THE_RULE],
            Self::ShellGuard => &[AGAINST_THE_RULE, "ls; whoami"],
        }
    }
}

/// A command that the policy's rule denies.
pub(crate) const AGAINST_THE_RULE: &str = "ls private";
/// The file in a route's folder that takes its standard error.
pub(crate) const LOG: &str = "stderr.log";

pub(crate) fn scratch_folder() -> io::Result<TempDir> {
    // The system's temporary folder may be in memory, which would flatter the store and the log.
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))
}

pub(crate) fn log_in(folder: &Path) -> String {
    fs::read_to_string(folder.join(LOG)).unwrap_or_default()
}

pub(crate) fn this_program(role: &str) -> io::Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.arg(role);
    Ok(command)
}

fn over_stdio(folder: &Path, plugins: Value) -> io::Result<Command> {
    let mut command = callgate(folder, plugins)?;
    command.arg("--").arg(env::current_exe()?).arg(peers::SERVER);
    Ok(command)
}

/// Callgate with its policy and state in `folder`, and no server yet. The limit never fills.
pub(crate) fn callgate(folder: &Path, plugins: Value) -> io::Result<Command> {
    let rules = json!([
        {
            "name": "nothing private",
            "conditions": [{"not": {"path": "args.command", "op": "contains", "value": "private"}}],
        },
        {"name": "shared", "rate_limit": {"max": 1_000_000_000, "window": "1h", "per": "global"}},
    ]);
    let policy = json!({"version": "1", "tools": {(peers::TOOL): {"rules": rules}}, "plugins": plugins});
    // Not beside the state, whose every write would wake the policy's watcher.
    let file = folder.join("policy").join("policy.json");
    fs::create_dir(folder.join("policy"))?;
    fs::write(&file, policy.to_string())?;

    let mut command = Command::new(env!("CARGO_BIN_EXE_callgate"));
    command.arg("-c").arg(file).arg("--state-dir").arg(folder.join("state"));
    Ok(command)
}
