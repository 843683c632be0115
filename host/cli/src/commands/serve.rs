//! The proxy itself.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Context, Result};
use callgate_mcp::{Bounds, Json};
use callgate_upstream::CommandLine;
use clap::Args;
use clap::builder::RangedU64ValueParser as Within;

use crate::state::StateArgs;

#[derive(Args)]
pub(crate) struct ServeArgs {
    /// The policy file, in YAML or JSON
    #[arg(short, long, value_name = "FILE", required = true)]
    config: Option<PathBuf>,

    /// The size of the largest message, in either direction
    #[arg(long, value_name = "N", default_value_t = Bounds::default().max_bytes, value_parser = Within::<usize>::new().range(1..))]
    max_message_bytes: usize,

    /// How deeply a message may be nested
    #[arg(long, value_name = "N", default_value_t = Bounds::default().max_depth, value_parser = Within::<usize>::new().range(1..=Json::MAX_DEPTH as u64))]
    max_depth: usize,

    /// The command that starts the MCP server
    #[arg(last = true, value_name = "SERVER", required = true)]
    server: Vec<OsString>,
}

pub(crate) async fn run(args: ServeArgs, state: &StateArgs) -> Result<ExitCode> {
    let mut words = args.server.into_iter();
    let server =
        CommandLine { program: words.next().context("name the server after `--`")?, args: words.collect() };
    let gate = state.live_gate(&args.config.context("name the policy with -c")?).await?;
    callgate_proxy::reload_on_hangup(&gate)?;
    let bounds = Bounds { max_bytes: args.max_message_bytes, max_depth: args.max_depth };
    Ok(exit_code(callgate_proxy::serve_stdio(gate, &server, bounds).await?))
}

/// As a shell reports it.
fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code();
    #[cfg(unix)]
    let code = code.or_else(|| Some(128 + std::os::unix::process::ExitStatusExt::signal(&status)?));
    code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}
