//! Connects to servers for `scan`, `pin` and `login`, and keeps their secrets off the terminal.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use callgate_catalog::clients::{ConfiguredServer, oauth_flags};
use callgate_catalog::{Launch, Mask, ScanError};
use callgate_gate::LoadError;
use callgate_mcp::shorten;
use callgate_oauth::OAuth;
use callgate_policy::{Caller, MAX_FILE_BYTES, Policy};
use callgate_upstream::{Cause, CommandLine, Environment, Lost, SignIns, Target};

use crate::files::read_capped;

const LAST_LINES: usize = 5;
const MAX_LINE_BYTES: usize = 300;

/// The last lines that a server logged.
#[derive(Default)]
struct LogTail(Mutex<VecDeque<String>>);

/// Returns what to add to an error about a server whose variables were not all filled in, since that may be the cause.
pub(super) fn hint(server: &ConfiguredServer) -> String {
    let names = |names: &[String]| shorten(&names.join(", "), MAX_LINE_BYTES).into_owned();
    match (server.emptied.as_slice(), server.unfilled.as_slice()) {
        ([], []) => String::new(),
        ([], unfilled) => format!("; its entry uses variables that have no value here: {}", names(unfilled)),
        (emptied, _) => format!("; Claude Code sends no remote server the value of {}", names(emptied)),
    }
}

/// Reads the policy without a `Loader`, which would refuse a policy whose lock file is damaged.
pub(super) fn read_policy(path: &Path) -> Result<Policy, LoadError> {
    let bytes =
        read_capped(path, MAX_FILE_BYTES).map_err(|error| LoadError::Unreadable(path.into(), error))?;
    let variables = |name: &str| std::env::var(name).ok();
    let secret_files = |file: &Path| callgate_gate::read_secret_file(&path.with_file_name("").join(file));
    let home = callgate_os::places::home();
    let environment = callgate_policy::Environment {
        variables: Some(&variables),
        secret_files: Some(&secret_files),
        home: home.as_deref(),
        ..Default::default()
    };
    Ok(Policy::parse_with(&path.to_string_lossy(), &bytes, environment)?)
}

/// Returns the server with the sign-in that the person at this machine has made. It starts none.
pub(super) fn signed_in(target: Target, oauth: &OAuth) -> Target {
    SignIns { own: Some(oauth.clone()), ..SignIns::default() }.attach(target, "server", &Caller::anonymous())
}

/// Says why a server was not listed. If it needs a sign-in, that includes `login` with these arguments.
pub(super) fn explain(error: &ScanError, login_args: &[String]) -> String {
    if !matches!(error, ScanError::Lost(Lost { cause: Cause::NotSignedIn(_), .. })) {
        return error.to_string();
    }
    let args = shlex::try_join(login_args.iter().map(String::as_str)).unwrap_or_default();
    format!("{error}: run `callgate login {args}`, and then this command again")
}

/// Returns the arguments with which `login` signs in to a server that no policy names.
pub(super) fn login_args(target: &Target) -> Vec<String> {
    let Target::Url(remote) = target else { return Vec::new() };
    let flags = remote.oauth.iter().flat_map(|spec| oauth_flags(spec, "VARIABLE"));
    [Mask::of(&Launch::from(target)).source()].into_iter().chain(flags).map(String::from).collect()
}

pub(super) fn target_of(server: &ConfiguredServer) -> Result<Target, String> {
    match &server.launch {
        Launch::Command { program, args, env, cwd } => Ok(Target::Command(CommandLine {
            program: program.into(),
            args: args.iter().map(Into::into).collect(),
            environment: Environment::Only(env.clone()),
            folder: cwd.clone(),
            ..CommandLine::default()
        })),
        Launch::Url { url, headers, sse } => {
            let headers: Vec<_> =
                headers.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
            callgate_proxy::remote(url, &headers, *sse, server.oauth.clone())
        }
    }
}

/// Does `work` on a thread with a log of its own. An error is masked, and ends with what the server logged last.
pub(super) async fn with_own_log<T: Send + 'static>(
    launch: Launch,
    work: impl Future<Output = Result<T, String>> + Send + 'static,
) -> Result<T, String> {
    let on_own_thread = move || {
        let tail = Arc::new(LogTail::default());
        let log = tracing_subscriber::fmt().without_time().with_level(false).with_target(false);
        let _log = tracing::subscriber::set_default(log.with_writer(Arc::clone(&tail)).finish());
        let outcome = match launch {
            // Pooled connections are shared, so they stay on the runtime that outlives this work.
            Launch::Url { .. } => tokio::runtime::Handle::current().block_on(work),
            Launch::Command { .. } => {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
                runtime.map_err(|error| error.to_string())?.block_on(work)
            }
        };
        outcome.map_err(|cause| {
            let (mask, lines) =
                (Mask::of(&launch), tail.0.lock().map(|lines| lines.clone()).unwrap_or_default());
            let clean = |text: &str| shorten(&mask.text(text), MAX_LINE_BYTES).into_owned();
            lines.iter().fold(clean(&cause), |all, line| format!("{all} | {}", clean(line)))
        })
    };
    tokio::task::spawn_blocking(on_own_thread).await.unwrap_or_else(|error| Err(error.to_string()))
}

impl Write for &LogTail {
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
