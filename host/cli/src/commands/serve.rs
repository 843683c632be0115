//! The proxy itself.

use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use callgate_mcp::{Bounds, Json};
use callgate_policy::Policy;
use callgate_proxy::{Endpoint, Listen, Proxy};
use callgate_store::Store;
use callgate_upstream::{CommandLine, Connector, Environment, Target, Web};
use clap::builder::RangedU64ValueParser as Within;
use clap::{Args, ValueEnum};
use url::Url;

use crate::logging::Log;
use crate::state::{DSN_VARIABLE, StateArgs};

/// After this long the proxy starts without its plugins, or a first compile could outlast a client's handshake.
const LOAD_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Args)]
pub(crate) struct ServeArgs {
    /// The policy file, in YAML or JSON
    #[arg(short, long, value_name = "FILE", required = true)]
    config: Option<PathBuf>,

    /// Enforce nothing, and record what would have been done
    #[arg(long)]
    monitor: bool,

    #[command(flatten)]
    server: ServerArgs,

    /// Serve only this one of the policy's `servers`, under its own tool names
    #[arg(long = "server", value_name = "ALIAS", conflicts_with_all = ["command", "upstream"], help_heading = "Server")]
    alias: Option<String>,

    #[command(flatten)]
    listen: ListenArgs,

    #[command(flatten)]
    limits: LimitArgs,
}

/// A server that the command line names.
#[derive(Args)]
#[command(next_help_heading = "Server")]
pub(crate) struct ServerArgs {
    /// The command that starts the MCP server
    #[arg(last = true, value_name = "SERVER")]
    command: Vec<OsString>,

    /// The URL of an MCP server
    #[arg(long, value_name = "URL", conflicts_with = "command")]
    upstream: Option<String>,

    /// A header to send to that server; repeat it for more
    #[arg(long = "header", value_name = "'NAME: VALUE'", requires = "upstream")]
    headers: Vec<String>,

    /// A header whose value is in an environment variable, and so off the command line
    #[arg(long = "header-env", value_name = "'NAME: VARIABLE'", requires = "upstream")]
    header_variables: Vec<String>,

    /// Certificates in PEM to trust beside the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Listening")]
struct ListenArgs {
    /// Serve HTTP clients on this port, at /mcp, instead of one on stdio; 0 picks a port
    #[arg(long, value_name = "N")]
    port: Option<u16>,

    /// `http` and `sse` listen, as --port does; `sse` also says that the server speaks HTTP+SSE
    #[arg(long)]
    transport: Option<Transport>,

    /// Serve Prometheus metrics on this port too, with no token
    #[arg(long, value_name = "N")]
    metrics_port: Option<u16>,
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value_t = Ipv4Addr::LOCALHOST.into(), value_parser = address)]
    bind: IpAddr,

    /// Listen beyond loopback although the policy has no `callers` and no `auth`
    #[arg(long)]
    allow_anonymous: bool,

    /// A name by which clients may reach the proxy; repeat it for more
    #[arg(long = "allow-host", value_name = "NAME")]
    hosts: Vec<String>,

    /// An origin whose pages may call the proxy; repeat it for more
    #[arg(long = "allow-origin", value_name = "ORIGIN")]
    origins: Vec<String>,

    /// Where clients reach the proxy, when it is behind another
    #[arg(long, value_name = "URL")]
    public_url: Option<Url>,

    /// Serve HTTPS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Transport {
    Stdio,
    Http,
    Sse,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
struct LimitArgs {
    /// The size of the largest message, in either direction
    #[arg(long, value_name = "N", default_value_t = Bounds::default().max_bytes, value_parser = count())]
    max_message_bytes: usize,

    /// How deeply a message may be nested
    #[arg(long, value_name = "N", default_value_t = Bounds::default().max_depth, value_parser = count().range(1..=Json::MAX_DEPTH as u64))]
    max_depth: usize,

    /// How many HTTP sessions there may be
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = count())]
    max_sessions: usize,

    /// How many HTTP connections there may be
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = count())]
    max_connections: usize,

    /// How many requests of HTTP clients may be in flight
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = count())]
    max_requests: usize,

    /// How many bytes their bodies may hold [default: 256 MiB, or four of the largest messages if that is more]
    #[arg(long, value_name = "N", value_parser = Within::<usize>::new().range(1..))]
    max_buffered_bytes: Option<usize>,

    /// How many servers may run as child processes
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = count())]
    max_children: usize,

    /// End an HTTP session after this long with no request and no open stream
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = seconds)]
    session_idle: Duration,

    /// How long a request's headers may take, a body or a response may stall, and a connection may be idle
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    header_timeout: Duration,

    /// How long open requests have to finish after SIGTERM
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    drain: Duration,
}

impl ServeArgs {
    pub(crate) fn listens(&self) -> bool {
        self.listen.port.is_some()
            || self.listen.transport.is_some_and(|transport| transport != Transport::Stdio)
    }

    /// For the console. A command's arguments and a URL's path may hold secrets.
    fn summary(&self) -> String {
        let program = self.server.command.first().map(|program| program.to_string_lossy().into_owned());
        let origin = || Some(Url::parse(self.server.upstream.as_ref()?).ok()?.origin().ascii_serialization());
        let what = program
            .or_else(origin)
            .or_else(|| self.alias.clone())
            .unwrap_or_else(|| "the policy's servers".into());
        format!(
            "{what}, {}{}",
            if self.listens() { "over HTTP" } else { "on stdio" },
            if self.monitor { ", monitoring only" } else { "" }
        )
    }

    /// What every version of the policy must fit, for these flags to mean what they say.
    fn demands(&self, has_own_server: bool) -> impl Fn(&Policy) -> Result<(), String> + use<> {
        let (alias, bind) = (self.alias.clone(), self.listen.bind);
        let needs_callers = self.listens() && !bind.is_loopback() && !self.listen.allow_anonymous;
        move |policy| {
            if needs_callers && !policy.requires_callers() {
                return Err(format!(
                    "it has no `callers` and no `auth`, so anyone who reaches {bind} could call the tools: add one, or give --allow-anonymous"
                ));
            }
            match (has_own_server, policy.has_servers(), &alias) {
                (true, true, _) => {
                    Err("it has `servers`, so it cannot be used with `-- SERVER` or --upstream".into())
                }
                (false, false, _) => {
                    Err("it has no `servers`, so name a server with `-- SERVER` or --upstream".into())
                }
                (.., Some(alias)) if policy.servers().iter().all(|spec| spec.alias != *alias) => {
                    Err(format!("it has no server {alias:?}"))
                }
                _ => Ok(()),
            }
        }
    }
}

impl ServerArgs {
    pub(crate) fn target(&self, sse: bool) -> Result<Option<Target>> {
        if let Some((program, args)) = self.command.split_first() {
            return Ok(Some(Target::Command(CommandLine {
                program: program.clone(),
                args: args.into(),
                environment: without_secrets(&[]),
                ..CommandLine::default()
            })));
        }
        let Some(url) = &self.upstream else { return Ok(None) };
        let headers = self
            .headers
            .iter()
            .map(|header| header.split_once(':').map(|(name, value)| (name.trim(), value.trim())));
        let mut headers: Vec<_> =
            headers.collect::<Option<_>>().context("write each --header as 'NAME: VALUE'")?;
        let from_env: Vec<_> =
            self.header_variables.iter().map(|it| header_from_env(it)).collect::<Result<_>>()?;
        headers.extend(from_env.iter().map(|(name, value)| (*name, value.trim())));
        callgate_proxy::remote(url, &headers, &[], sse)
            .map(Some)
            .map_err(|cause| anyhow!("--upstream cannot be used: {cause}"))
    }

    pub(crate) fn web(&self) -> Result<Arc<Web>> {
        Web::new(self.ca_file.as_deref()).map_err(anyhow::Error::msg)
    }
}

/// A server with a caller's token or the store's password could lift its own limits.
pub(crate) fn without_secrets(token_variables: &[String]) -> Environment {
    Environment::Without(token_variables.iter().cloned().chain([DSN_VARIABLE.to_owned()]).collect())
}

fn header_from_env(flag: &str) -> Result<(&str, String)> {
    let (name, variable) = flag.split_once(':').context("write each --header-env as 'NAME: VARIABLE'")?;
    let variable = variable.trim();
    let value =
        std::env::var(variable).ok().with_context(|| format!("--header-env needs {variable} to be set"))?;
    Ok((name.trim(), value))
}

pub(crate) async fn run(args: ServeArgs, state: &StateArgs, log: &Log) -> Result<ExitCode> {
    let policy = args.config.as_deref().context("name the policy with -c")?;
    let mut target = args.server.target(args.listen.transport == Some(Transport::Sse))?;
    let bounds = Bounds { max_bytes: args.limits.max_message_bytes, max_depth: args.limits.max_depth };
    let (gate, loading) = state.live_gate(
        state.loader(policy).for_serving(args.demands(target.is_some())),
        callgate_gate::Options { bounds, monitor: args.monitor, fail_open: false },
    )?;
    if args.monitor {
        tracing::warn!("--monitor: nothing is enforced, and the log says what would have been");
    }
    callgate_proxy::reload_on_hangup(&gate)?;
    if let Some(Target::Command(command)) = &mut target {
        command.environment = without_secrets(gate.version().policy().token_variables());
    }
    let ServeArgs { server, alias, limits, .. } = &args;
    let proxy = Arc::new(Proxy {
        gate,
        connector: Connector::new(server.web()?, bounds, limits.max_children),
        endpoint: target
            .map(Endpoint::One)
            .or(alias.as_deref().map(|alias| Endpoint::Alias(alias.into())))
            .unwrap_or(Endpoint::Merged),
        policy_folder: std::path::absolute(policy)?.parent().unwrap_or(Path::new("")).into(),
        drain: limits.drain,
    });
    crate::webhook::notify_from_now_on(Arc::clone(&proxy.gate), Arc::clone(&proxy.connector.web));
    if let Some(port) = args.listen.metrics_port {
        let address =
            callgate_proxy::serve_metrics(Arc::clone(&proxy.gate), SocketAddr::new(args.listen.bind, port))
                .await?;
        log.announce(&format!("metrics at http://{address}/metrics"));
    }
    let serving = proxy.gate.attend(
        std::path::absolute(policy)?.display().to_string(),
        args.summary(),
        serve(Arc::clone(&proxy), &args, state.shared_sessions(policy)?, log),
    );
    let mut loading = std::pin::pin!(loading);
    if let Ok(loaded) = tokio::time::timeout(LOAD_PATIENCE, &mut loading).await {
        loaded?;
        return serving.await;
    }
    tracing::info!("the plugins are being compiled, once; calls wait until they are ready");
    tokio::select! {
        Err(error) = loading => Err(error),
        served = serving => served,
    }
}

async fn serve(
    proxy: Arc<Proxy>,
    args: &ServeArgs,
    shared: Option<Arc<dyn Store>>,
    log: &Log,
) -> Result<ExitCode> {
    let ServeArgs { listen, limits, .. } = args;
    if !args.listens() {
        return Ok(callgate_proxy::serve_stdio(proxy).await?.map_or(ExitCode::SUCCESS, exit_code));
    }
    let listen = Listen {
        address: SocketAddr::new(listen.bind, listen.port.unwrap_or(0)),
        tls: listen.tls_cert.clone().zip(listen.tls_key.clone()),
        hosts: listen.hosts.clone(),
        origins: listen.origins.clone(),
        public_url: listen.public_url.clone(),
        max_sessions: limits.max_sessions,
        max_connections: limits.max_connections,
        max_requests: limits.max_requests,
        max_buffered_bytes: limits
            .max_buffered_bytes
            .unwrap_or(limits.max_message_bytes.saturating_mul(4).max(256 << 20)),
        max_children: limits.max_children,
        session_idle: limits.session_idle,
        header_timeout: limits.header_timeout,
        shared,
    };
    callgate_proxy::serve_http(proxy, listen, |url| log.announce(&format!("listening on {url}"))).await?;
    Ok(ExitCode::SUCCESS)
}

fn exit_code(status: ExitStatus) -> ExitCode {
    let code = callgate_os::child::exit_code(status);
    code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}

fn count() -> Within<usize> {
    Within::new().range(1..=u64::from(u32::MAX))
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a number of seconds")
}

fn address(text: &str) -> Result<IpAddr, std::net::AddrParseError> {
    if text == "localhost" { Ok(Ipv4Addr::LOCALHOST.into()) } else { text.trim_matches(['[', ']']).parse() }
}
