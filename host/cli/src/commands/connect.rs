//! Connects to servers for `scan` and `pin`, and keeps their secrets off the terminal.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use callgate_catalog::clients::ConfiguredServer;
use callgate_catalog::{Launch, Mask};
use callgate_mcp::shorten;
use callgate_upstream::{CommandLine, Environment, Target};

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

pub(super) fn target_of(launch: &Launch) -> Result<Target, String> {
    match launch {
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
