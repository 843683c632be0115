//! How a server is reached, in the words of a config or a command line.

use std::fmt;
use std::path::PathBuf;

use callgate_upstream::{Environment, Target};

/// How a server is reached. It holds secrets, so `Debug` shows none of it.
#[derive(Clone, PartialEq, Eq)]
pub enum Launch {
    /// As a child process.
    Command {
        /// The program, looked up on `PATH`.
        program: String,
        /// Its arguments.
        args: Vec<String>,
        /// The variables that are set for it.
        env: Vec<(String, String)>,
        /// Where it runs, if not where Callgate does.
        cwd: Option<PathBuf>,
    },
    /// Over HTTP.
    Url {
        /// Its address.
        url: String,
        /// Sent with every request.
        headers: Vec<(String, String)>,
        /// Whether it is known to speak HTTP+SSE.
        sse: bool,
    },
}

impl From<&Target> for Launch {
    fn from(target: &Target) -> Self {
        match target {
            Target::Command(command) => Self::Command {
                program: command.program.to_string_lossy().into_owned(),
                args: command.args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect(),
                env: match &command.environment {
                    Environment::Only(own) => own.clone(),
                    Environment::Without(_) => Vec::new(),
                },
                cwd: command.folder.clone(),
            },
            Target::Url(remote) => Self::Url {
                url: remote.url.to_string(),
                headers: remote
                    .headers
                    .iter()
                    .map(|(name, value)| {
                        (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
                    })
                    .collect(),
                sse: remote.sse,
            },
        }
    }
}

impl fmt::Debug for Launch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Command { .. } => "Launch::Command",
            Self::Url { .. } => "Launch::Url",
        })
    }
}
