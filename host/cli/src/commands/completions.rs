//! `completions`: a script that teaches a shell the commands and flags.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::args::Cli;

#[derive(Args)]
#[command(after_help = "Example: eval \"$(callgate completions bash)\"")]
pub(crate) struct CompletionsArgs {
    /// The shell to write the script for
    shell: Shell,
}

pub(crate) fn run(args: &CompletionsArgs) -> Result<ExitCode> {
    // The generator panics when a write fails, so it is not given standard output.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "callgate", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
