//! `console`: serves the web console.

mod approvers;
mod catalog;
mod included_approvers;
mod listen;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use callgate_audit::Search;
use callgate_console::{Approvers, Console, SingleSignOn, Token};
use callgate_oauth::OAuth;
use callgate_policy::parse_duration;
use callgate_web::Client;
use clap::Args;
use url::Url;

use self::listen::ListenArgs;

use crate::state::StateArgs;
use crate::terminal::say;

pub(crate) const TOKEN_VARIABLE: &str = "CALLGATE_CONSOLE_TOKEN";
const SESSION_LIFETIME: Duration = Duration::from_secs(8 * 3600);

#[derive(Args)]
#[command(after_help = "The admin's token is random, unless CALLGATE_CONSOLE_TOKEN holds one.")]
pub(crate) struct ConsoleArgs {
    #[command(flatten)]
    listen: ListenArgs,

    /// Show only this policy's calls, and let its `approvers` sign in
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// How long a sign-in through the policy's identity provider lasts [default: 8h]
    #[arg(long, value_name = "DURATION", value_parser = lifetime, requires = "config")]
    session_lifetime: Option<Duration>,
}

impl ConsoleArgs {
    /// Returns the arguments for a console on loopback, to which only the admin can sign in.
    pub(crate) fn local(port: u16) -> Self {
        Self { listen: ListenArgs::local(port), config: None, session_lifetime: None }
    }

    fn approvers(&self, policy: &Path, state: &StateArgs, address: SocketAddr) -> Result<Approvers> {
        let root = match &self.listen.public_url {
            Some(url) => url.clone(),
            None => Url::parse(&self.listen.origin(address))?,
        };
        let oauth = OAuth::new(Client::default(), state.callers_tokens(policy)?);
        let lifetime = self.session_lifetime.unwrap_or(SESSION_LIFETIME);
        approvers::from_policy(policy, SingleSignOn { oauth, root, lifetime })
    }
}

/// Serves until a signal says to stop.
pub(crate) async fn run(args: ConsoleArgs, state: &StateArgs) -> Result<ExitCode> {
    let token = match std::env::var_os(TOKEN_VARIABLE) {
        Some(text) => Token::chosen(text.to_string_lossy().into_owned())
            .map_err(|rule| anyhow!("{TOKEN_VARIABLE} {rule}"))?,
        None => Token::random()?,
    };
    let (listener, tls) = args.listen.listen().await?;
    let address = listener.local_addr()?;
    let approvers =
        args.config.as_deref().map(|policy| args.approvers(policy, state, address)).transpose()?;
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
    let log = Arc::new(state.console_log()?);

    let stopped = callgate_os::signals::first_stop()?;
    announce(&args.listen, address, &token)?;
    let console = Console {
        admin,
        search,
        log: Arc::clone(&log),
        catalog,
        token,
        token_owner: super::approvals::local_approver(),
        approvers,
        hosts: args.listen.hosts(),
        public_url: args.listen.public_url,
    };
    tokio::select! {
        never = console.serve(listener, tls) => match never {},
        never = audit_source.follow() => match never {},
        never = log.maintain() => match never {},
        () = stopped => {}
    }
    log.flush();
    Ok(ExitCode::SUCCESS)
}

/// Prints the admin's link. The token is in the fragment, which a browser sends to nobody.
fn announce(listen: &ListenArgs, address: SocketAddr, token: &Token) -> Result<()> {
    let token: String = url::form_urlencoded::byte_serialize(token.expose().as_bytes()).collect();
    let Some(url) = &listen.public_url else {
        return Ok(say!("console at {}/#token={token}", listen.local_origin(address))?);
    };
    say!("listening on {}", listen.origin(address))?;
    // A service's output goes to a log that many can read, and whoever chose the token knows it.
    let is_chosen = std::env::var_os(TOKEN_VARIABLE).is_some();
    Ok(say!("console at {url}{}", if is_chosen { String::new() } else { format!("#token={token}") })?)
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text).ok_or("give a time such as 30m or 8h")
}
