//! A server that runs as a child process, with everything that it starts.

use std::ffi::OsString;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use callgate_mcp::{Bounds, Message, printable};
use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::{Delivery, Link};

/// How long a server has to leave after its input closes, and then after SIGTERM.
const AFTER_EOF: Duration = Duration::from_secs(2);
const AFTER_TERM: Duration = Duration::from_secs(1);
const MAX_LOG_LINE_BYTES: u64 = 8192;

/// How to start a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandLine {
    /// The program, looked up on `PATH`.
    pub program: OsString,
    /// Its arguments.
    pub args: Vec<OsString>,
}

/// A running server. Dropping it kills its whole process group.
pub struct Child {
    process: Box<dyn ChildWrapper>,
    link: Link,
    log: JoinHandle<()>,
    stopped: bool,
}

impl Child {
    /// Starts the server. What it sends that belongs to no request goes to `unrelated`.
    pub fn spawn(
        command: &CommandLine,
        bounds: Bounds,
        unrelated: mpsc::UnboundedSender<Delivery<Message>>,
    ) -> io::Result<Self> {
        let mut wrapped = CommandWrap::with_new(platform::program(&command.program), |process| {
            process.args(&command.args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        });
        platform::contain(&mut wrapped);
        let mut process = wrapped.spawn()?;
        let pipes = (process.stdin().take(), process.stdout().take(), process.stderr().take());
        let (Some(input), Some(output), Some(errors)) = pipes else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let link = Link::over_pipes(output, input, bounds, unrelated);
        Ok(Self { process, link, log: tokio::spawn(log_lines(errors)), stopped: false })
    }

    /// The connection to it.
    pub fn link(&self) -> &Link {
        &self.link
    }

    /// Waits until it exits or closes its output.
    pub async fn gone(&mut self) {
        tokio::select! {
            _ = self.process.inner_mut().wait() => {}
            () = self.link.ended() => {}
        }
    }

    /// Ends it as the specification says: close its input, then SIGTERM, then SIGKILL. Once `hurry` is
    /// ready, the first wait is cut short. Its link goes on reading what it left in the pipe.
    pub async fn stop(&mut self, hurry: impl Future<Output = ()>) -> io::Result<ExitStatus> {
        let leave = async {
            self.link.close_input().await;
            self.process.inner_mut().wait().await
        };
        tokio::select! {
            _ = timeout(AFTER_EOF, leave) => {}
            () = hurry => {}
        }
        // Also when it has left already, for it may have left others behind.
        let deadline = tokio::time::Instant::now() + AFTER_TERM;
        platform::terminate(self.process.as_ref());
        while (self.process.inner_mut().try_wait()?.is_none()
            || platform::group_is_alive(self.process.as_ref()))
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
        self.link.end("the server has exited");
    }
}

async fn log_lines(errors: ChildStderr) {
    let (mut errors, mut line) = (BufReader::new(errors), Vec::new());
    while let Ok(1..) = (&mut errors).take(MAX_LOG_LINE_BYTES).read_until(b'\n', &mut line).await {
        tracing::info!("server: {}", printable(String::from_utf8_lossy(&line).trim_end()));
        line.clear();
    }
}

#[cfg(unix)]
mod platform {
    use process_wrap::tokio::{ChildWrapper, CommandWrap, ProcessGroup};

    const SIGTERM: i32 = 15;
    /// Harmless to a process that is running, so it tells whether there is one.
    const SIGCONT: i32 = if cfg!(target_os = "linux") { 18 } else { 19 };

    pub(super) fn program(name: &std::ffi::OsStr) -> &std::ffi::OsStr {
        name
    }

    pub(super) fn contain(command: &mut CommandWrap) {
        #[cfg(target_os = "linux")]
        command.wrap(process_wrap::tokio::PropagateThreadDeath::default());
        command.wrap(ProcessGroup::leader());
    }

    pub(super) fn terminate(group: &dyn ChildWrapper) {
        _ = group.signal(SIGTERM);
    }

    pub(super) fn group_is_alive(group: &dyn ChildWrapper) -> bool {
        group.signal(SIGCONT).is_ok()
    }
}

#[cfg(windows)]
mod platform {
    use std::ffi::{OsStr, OsString};

    use process_wrap::tokio::{ChildWrapper, CommandWrap, JobObject, KillOnDrop};

    /// Windows finds only `.exe` files by itself, and `npx` is `npx.cmd`.
    pub(super) fn program(name: &OsStr) -> OsString {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let mut candidates = std::env::split_paths(&path).flat_map(|folder| {
            ["exe", "cmd", "bat"].map(|kind| folder.join(name).with_added_extension(kind))
        });
        candidates.find(|file| file.is_file()).map_or_else(|| name.into(), Into::into)
    }

    pub(super) fn contain(command: &mut CommandWrap) {
        command.wrap(KillOnDrop).wrap(JobObject);
    }

    pub(super) fn terminate(_: &dyn ChildWrapper) {}

    pub(super) fn group_is_alive(_: &dyn ChildWrapper) -> bool {
        false
    }
}
