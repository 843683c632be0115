//! The ways from the client to the server that are compared.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{relay, server};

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
            Self::Direct => this_program(server::ROLE),
            Self::Relay => this_program(relay::ROLE),
            Self::NoPlugin | Self::ShellGuard => over_stdio(folder, &self.policy(), INFO),
        }
    }

    /// Callgate's policy, on the routes that have one.
    pub(crate) fn policy(self) -> Value {
        policy(match self {
            Self::ShellGuard => json!([{"builtin": "shell-guard", "settings": {"allow": ["ls"]}}]),
            _ => json!([]),
        })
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
/// The `max` of a limit that no run reaches.
pub(crate) const NEVER_FULL: u64 = 1_000_000_000;
/// The file in a route's folder that takes its standard error.
pub(crate) const LOG: &str = "stderr.log";
/// The folder beside it that takes Callgate's state and its cache of compiled plugins.
pub(crate) const STATE: &str = "state";
/// The log level that is measured.
pub(crate) const INFO: &str = "info";
/// The log level at which Callgate tells of a snapshot.
pub(crate) const DEBUG: &str = "debug";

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

/// Sends a signal, such as `TERM`, to a child that has not been waited for.
pub(crate) fn signal(name: &str, process_id: u32) -> io::Result<()> {
    Command::new("sh").arg("-c").arg(format!("kill -{name} {process_id}")).status().map(drop)
}

pub(crate) fn over_stdio(folder: &Path, policy: &Value, log_level: &str) -> io::Result<Command> {
    let mut command = callgate(folder, policy)?;
    command.args(["--log-level", log_level, "--"]).arg(env::current_exe()?).arg(server::ROLE);
    Ok(command)
}

/// One rule, one shared limit that never fills, and these plugins.
pub(crate) fn policy(plugins: Value) -> Value {
    let limit = json!({"name": "shared", "rate_limit": {"max": NEVER_FULL, "window": "1h", "per": "global"}});
    json!({"version": "1", "tools": {(server::TOOL): {"rules": [rule(), limit]}}, "plugins": plugins})
}

pub(crate) fn rule() -> Value {
    json!({
        "name": "nothing private",
        "conditions": [{"not": {"path": "args.command", "op": "contains", "value": "private"}}],
    })
}

/// Writes a file that the policy in `folder` can name.
pub(crate) fn write_beside_policy(folder: &Path, name: &str, content: &str) -> io::Result<PathBuf> {
    // Not beside the state, whose every write would wake the policy's watcher.
    let file = folder.join("policy").join(name);
    fs::create_dir_all(folder.join("policy"))?;
    fs::write(&file, content)?;
    Ok(file)
}

/// Callgate with its policy and state in `folder`, and no server yet.
pub(crate) fn callgate(folder: &Path, policy: &Value) -> io::Result<Command> {
    let file = write_beside_policy(folder, "policy.json", &policy.to_string())?;

    let mut command = Command::new(env!("CARGO_BIN_EXE_callgate"));
    command.arg("-c").arg(file).arg("--state-dir").arg(folder.join(STATE));
    Ok(command)
}
