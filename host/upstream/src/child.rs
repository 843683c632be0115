//! A server that runs as a child process, with everything that it starts.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use callgate_gate::ServerSecrets;
use callgate_mcp::{Bounds, printable};
use callgate_os::child;
use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::environment::Environment;
use crate::event::Inbox;
use crate::link::{Link, Transport};
use crate::lost::Cause;
use crate::pending::PendingRequests;
use crate::pipes::Pipes;
use crate::server_log::ServerLog;
use crate::start_error::Search;

/// How long a server has to exit after its input closes, and then after SIGTERM.
const AFTER_EOF: Duration = Duration::from_secs(2);
const AFTER_TERM: Duration = Duration::from_secs(1);
const AFTER_CLOSE: Duration = Duration::from_millis(200);
const MAX_LOG_LINE_BYTES: usize = 8192;

/// How to start a server.
#[derive(Clone, Default)]
pub struct CommandLine {
    /// The program, looked up on `PATH`.
    pub program: OsString,
    /// Its arguments.
    pub args: Vec<OsString>,
    /// Its environment.
    pub environment: Environment,
    /// Where it runs, if not where Callgate does.
    pub folder: Option<PathBuf>,
    /// The parts of the arguments and environment that are known to be secrets, whatever they look like.
    pub declared_secrets: ServerSecrets,
}

/// A running server. Dropping it kills its whole process group.
pub struct Child {
    process: Box<dyn ChildWrapper>,
    pub(crate) link: Arc<Link>,
    log: JoinHandle<()>,
    stopped: bool,
}

impl CommandLine {
    /// The file that would be run, which is looked for on the child's own `PATH`.
    pub fn program_file(&self) -> Option<PathBuf> {
        let variables = self.environment.variables();
        Search::new(self.folder.as_deref(), &variables).find(&child::program(&self.program)).ok()
    }
}

impl Child {
    /// Starts the server. An error names the cause, such as a missing folder or interpreter.
    pub fn spawn(command: &CommandLine, bounds: Bounds, inbox: Inbox) -> io::Result<Self> {
        let (program, variables) = (child::program(&command.program), command.environment.variables());
        let search = Search::new(command.folder.as_deref(), &variables);
        search.check_env_line(&program)?;
        let wrapped = CommandWrap::with_new(&program, |process| {
            process.args(&command.args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            process.env_clear().envs(variables.iter().cloned());
            if let Some(folder) = &command.folder {
                process.current_dir(folder);
            }
        });
        let mut process = child::spawn(wrapped).map_err(|error| search.explain(&program, error))?;
        let pipes = (process.stdin().take(), process.stdout().take(), process.stderr().take());
        let (Some(input), Some(output), Some(errors)) = pipes else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let inbox = Inbox { secrets: command.secrets(), ..inbox };
        let log = tokio::spawn(log_lines(Arc::clone(&inbox.server), inbox.secrets.clone(), errors));
        inbox.activity.child_started();
        let pending = PendingRequests::new(inbox, bounds);
        let link = Link::new(Arc::clone(&pending), Transport::Pipes(Pipes::open(&pending, output, input)));
        Ok(Self { process, link, log, stopped: false })
    }

    /// Its process id, until it has been seen to exit.
    pub fn id(&self) -> Option<u32> {
        self.process.id()
    }

    /// Waits until its output has ended, and all that it wrote has been delivered.
    pub async fn output_ended(&self) {
        self.link.ended().await;
    }

    /// Waits until it exits or closes its output.
    pub async fn gone(&mut self) {
        tokio::select! {
            _ = self.process.inner_mut().wait() => {}
            () = self.link.ended() => {}
        }
    }

    /// Returns its exit code, if it has exited or does so in a moment. Its pipes close just before it exits.
    pub(crate) async fn exit_code(&mut self) -> Option<i32> {
        child::exit_code(timeout(AFTER_CLOSE, self.process.inner_mut().wait()).await.ok()?.ok()?)
    }

    /// Ends it as the specification says: close its input, then SIGTERM, then SIGKILL. Once `hurry` is
    /// ready, the first wait is cut short. What it left in the pipe is still read.
    pub async fn stop(&mut self, hurry: impl Future<Output = ()>) -> io::Result<ExitStatus> {
        let leave = async {
            self.link.close().await;
            self.process.inner_mut().wait().await
        };
        tokio::select! {
            _ = timeout(AFTER_EOF, leave) => {}
            () = hurry => {}
        }
        // This is needed even if it has exited, since processes that it started may still run.
        let deadline = tokio::time::Instant::now() + AFTER_TERM;
        child::terminate(self.process.as_ref());
        while (self.process.inner_mut().try_wait()?.is_none() || child::is_leaving(self.process.as_ref()))
            && tokio::time::Instant::now() < deadline
        {
            sleep(Duration::from_millis(10)).await;
        }
        _ = self.process.start_kill();
        self.stopped = true;
        let status = self.process.inner_mut().wait().await;
        _ = timeout(AFTER_TERM, &mut self.log).await;
        status
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.stopped {
            _ = self.process.start_kill();
        }
        self.link.pending.end(Cause::Exited);
        self.link.pending.inbox.activity.child_ended();
    }
}

async fn log_lines(server: Arc<str>, secrets: ServerSecrets, errors: ChildStderr) {
    let (mut errors, mut line) = (BufReader::new(errors), Vec::new());
    let log = ServerLog::new(&server, |server, line| tracing::info!(event = "server_log", server, "{line}"));
    loop {
        // A long line is logged in parts. Reading ahead finds a secret that lies across two of them.
        if !line.ends_with(b"\n") {
            let room = MAX_LOG_LINE_BYTES + ServerSecrets::LOOKAHEAD_BYTES - line.len();
            _ = (&mut errors).take(room as u64).read_until(b'\n', &mut line).await;
        }
        if line.is_empty() {
            break;
        }
        let (part, len) = secrets.masked_start(&line, MAX_LOG_LINE_BYTES);
        log.line(format!("{server}: {}", printable(part.trim_end())));
        line.drain(..len);
        // Buffered lines are read without waiting, so a flood would otherwise keep other tasks from running.
        tokio::task::coop::consume_budget().await;
    }
    log.flush();
}
