//! Runs an installed package's server for as long as it takes to list its tools.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs, io};

use callgate_mcp::Bounds;
use callgate_os::confine::{self, Bubblewrap, Confined};
use callgate_upstream::{CommandLine, Environment};

use super::{InstallError, Installed};
use crate::listing::{Listing, list_child};
use crate::scan_error::ScanError;

/// The value that a server gets for a secret that it asks for.
pub(crate) const PLACEHOLDER: &str = "callgate-placeholder";

/// A folder that a confined server can write to. It holds none of the user's files.
pub(crate) const EMPTY_FOLDER: &str = "/tmp";

const MAX_MEMORY_BYTES: u64 = 1 << 30;
const MAX_THREADS: u64 = 1024;
const MEASURED_EVERY: Duration = Duration::from_millis(50);

/// How a scanned server is isolated from this machine.
pub enum Isolation {
    /// It has no network, and none of the user's files or variables.
    Confined(Bubblewrap),
    /// It runs with all of the user's access.
    Unconfined,
}

impl Isolation {
    /// Fails if this machine cannot confine a server, unless the user has asked to do without.
    pub async fn choose(unconfined: bool) -> Result<Self, InstallError> {
        if unconfined {
            return Ok(Self::Unconfined);
        }
        let found = tokio::task::spawn_blocking(Bubblewrap::find).await.map_err(io::Error::other).flatten();
        found.map(Self::Confined).map_err(InstallError::CannotConfine)
    }
}

impl Installed {
    /// Starts the server with these arguments and variables, asks for its tools, and stops it.
    pub async fn list_tools(
        &self,
        isolation: &Isolation,
        args: &[String],
        variables: &[(String, String)],
        time_limit: Duration,
    ) -> Result<Listing, ScanError> {
        let command: Vec<_> =
            self.program.command.iter().cloned().chain(args.iter().map(Into::into)).collect();
        let command_line = match isolation {
            Isolation::Confined(bubblewrap) => self.confined(bubblewrap, &command, variables),
            Isolation::Unconfined => self.unconfined(command, variables),
        };
        let command_line = command_line
            .map_err(|error| ScanError::CannotStart { program: self.name.clone().into(), error })?;
        list_child(&command_line, Bounds::default(), time_limit, over_limits).await
    }

    fn confined(
        &self,
        bubblewrap: &Bubblewrap,
        command: &[OsString],
        variables: &[(String, String)],
    ) -> io::Result<CommandLine> {
        let path = self.search_path("/usr/local/bin:/usr/bin:/bin".into())?;
        let variables = [&[path, ("LANG".into(), "C.UTF-8".into())], variables].concat();
        let readable = [self.program.runtime.as_slice(), &[self.scratch.package()]].concat();
        let (program, args) =
            bubblewrap.command_line(&Confined { command, readable: &readable, variables: &variables });
        Ok(CommandLine {
            program,
            args,
            environment: Environment::Only(Vec::new()),
            ..CommandLine::default()
        })
    }

    /// The server still gets a home of its own, so that an honest one leaves nothing behind.
    fn unconfined(&self, command: Vec<OsString>, variables: &[(String, String)]) -> io::Result<CommandLine> {
        let home = self.scratch.path("home");
        fs::create_dir_all(&home)?;
        let path = self.search_path(env::var_os("PATH").unwrap_or_default())?;
        let variables = [&[path, ("HOME".into(), home.display().to_string())], variables].concat();
        let mut words = command.into_iter();
        let program = words.next().unwrap_or_default();
        Ok(CommandLine {
            program,
            args: words.collect(),
            environment: Environment::Only(variables),
            folder: Some(home),
            ..CommandLine::default()
        })
    }

    fn search_path(&self, rest: OsString) -> io::Result<(String, String)> {
        let folders: Vec<PathBuf> =
            self.program.search_path.iter().cloned().chain(env::split_paths(&rest)).collect();
        Ok((
            "PATH".into(),
            env::join_paths(folders).map_err(io::Error::other)?.to_string_lossy().into_owned(),
        ))
    }
}

/// Completes when a server and its descendants use too much. The kernel's own limits are for one process each.
async fn over_limits(process: u32) -> ScanError {
    loop {
        tokio::time::sleep(MEASURED_EVERY).await;
        let usage = confine::usage(process);
        if usage.memory_bytes > MAX_MEMORY_BYTES {
            return ScanError::TooMuchMemory(MAX_MEMORY_BYTES);
        }
        if usage.threads > MAX_THREADS {
            return ScanError::TooManyThreads(MAX_THREADS);
        }
    }
}
