//! `console`: serves the web console.

mod approvers;
mod catalog;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use callgate_audit::Search;
use callgate_console::{Console, Token};
use clap::Args;
use tokio::net::TcpListener;

use crate::state::StateArgs;
use crate::terminal::say;

pub(crate) const TOKEN_VARIABLE: &str = "CALLGATE_CONSOLE_TOKEN";

#[derive(Args)]
#[command(after_help = "The admin's token is random, unless CALLGATE_CONSOLE_TOKEN holds one.")]
pub(crate) struct ConsoleArgs {
    /// The port to listen on; 0 picks one
    #[arg(long, value_name = "N", default_value_t = 0)]
    port: u16,

    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value_t = Ipv4Addr::LOCALHOST.into())]
    bind: IpAddr,

    /// A name by which browsers may reach the console; repeat it for more
    #[arg(long = "allow-host", value_name = "NAME")]
    hosts: Vec<String>,

    /// Show only this policy's calls, and let its `approvers` sign in with their own tokens
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ConsoleArgs {
    /// For the admin alone, on loopback.
    pub(crate) fn local(port: u16) -> Self {
        Self { port, bind: Ipv4Addr::LOCALHOST.into(), hosts: Vec::new(), config: None }
    }
}

/// Serves until a signal says to stop.
pub(crate) async fn run(args: ConsoleArgs, state: &StateArgs) -> Result<ExitCode> {
    let token = match std::env::var_os(TOKEN_VARIABLE) {
        Some(text) => Token::chosen(text.to_string_lossy().into_owned())
            .map_err(|rule| anyhow!("{TOKEN_VARIABLE} {rule}"))?,
        None => Token::random()?,
    };
    let identify_approver = args.config.as_deref().map(approvers::from_policy).transpose()?;
    let prefix = args
        .config
        .as_deref()
        .map(|policy| state.prefix(policy))
        .transpose()?
        .or_else(|| state.state_prefix.clone());
    let mut audit_source = state.audit_source()?;
    let search = Search::new(audit_source.folder(), prefix.as_deref());
    let catalog = catalog::reader(state.folder()?, args.config.clone());
    let admin = state.admin_under(prefix)?;

    let address = SocketAddr::new(args.bind, args.port);
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    if !args.bind.is_loopback() {
        tracing::warn!(
            "the console speaks plain HTTP, so tokens can be read on the way: put TLS in front of it"
        );
    }
    let stopped = callgate_os::signals::first_stop()?;
    say!("console at {}", link(listener.local_addr()?, &token))?;
    let console = Console {
        admin,
        search,
        catalog,
        token,
        token_owner: super::approvals::local_approver(),
        identify_approver,
        hosts: args.hosts,
    };
    tokio::select! {
        never = console.serve(listener) => match never {},
        never = audit_source.follow() => match never {},
        () = stopped => Ok(ExitCode::SUCCESS),
    }
}

/// The token is in the fragment, which a browser sends to nobody.
fn link(mut address: SocketAddr, token: &Token) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    let token: String = url::form_urlencoded::byte_serialize(token.expose().as_bytes()).collect();
    format!("http://{address}/#token={token}")
}
