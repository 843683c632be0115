//! The proxy's flags, and what they mean.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use callgate_mcp::{Bounds, Json};
use callgate_policy::Policy;
use callgate_proxy::Listen;
use callgate_store::Store;
use clap::builder::RangedU64ValueParser as Within;
use clap::{Args, ValueEnum};
use url::Url;

use crate::commands::target::ServerArgs;

#[derive(Args)]
pub(crate) struct ServeArgs {
    /// The policy file, in YAML or JSON
    #[arg(short, long, value_name = "FILE", required = true)]
    pub(super) config: Option<PathBuf>,

    /// Enforce nothing, and record what would have been done
    #[arg(long)]
    pub(super) monitor: bool,

    /// Whether a held call raises a desktop notification [default: on, unless the proxy serves other people]
    #[arg(long, value_name = "SWITCH", env = "CALLGATE_DESKTOP_NOTIFICATIONS")]
    desktop_notifications: Option<Switch>,

    #[command(flatten)]
    pub(super) server: ServerArgs,

    /// Serve only this one of the policy's `servers`, under its own tool names
    #[arg(long = "server", value_name = "ALIAS", conflicts_with_all = ["command", "upstream"], help_heading = "Server")]
    pub(super) alias: Option<String>,

    #[command(flatten)]
    pub(super) listen: ListenArgs,

    #[command(flatten)]
    pub(super) limits: LimitArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Listening")]
pub(super) struct ListenArgs {
    /// Serve HTTP clients on this port, at /mcp, instead of one on stdio; 0 picks a port
    #[arg(long, value_name = "N")]
    port: Option<u16>,

    /// `http` and `sse` listen, as --port does; `sse` also says that the server speaks HTTP+SSE
    #[arg(long)]
    transport: Option<Transport>,

    /// Serve Prometheus metrics on this port too, with no token
    #[arg(long, value_name = "N")]
    pub(super) metrics_port: Option<u16>,

    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value_t = Ipv4Addr::LOCALHOST.into(), value_parser = address)]
    pub(super) bind: IpAddr,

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
    #[arg(long, value_name = "URL", value_parser = web_url)]
    public_url: Option<Url>,

    /// Serve HTTPS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub(super) tls_key: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Transport {
    Stdio,
    Http,
    Sse,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Switch {
    On,
    Off,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
pub(super) struct LimitArgs {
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

    /// How many bytes request bodies and answers may hold [default: 256 MiB, or four of the largest messages if that is more]
    #[arg(long, value_name = "N", value_parser = Within::<usize>::new().range(1..))]
    max_buffered_bytes: Option<usize>,

    /// How many servers may run as child processes
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = count())]
    pub(super) max_children: usize,

    /// End an HTTP session after this long with no request and no open stream
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = seconds)]
    session_idle: Duration,

    /// How long a request's headers may take, a body or a response may stall, and a connection may be idle
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    header_timeout: Duration,

    /// How long open requests have to finish after SIGTERM
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    pub(super) drain: Duration,
}

impl LimitArgs {
    pub(super) fn max_buffered_bytes(&self) -> usize {
        self.max_buffered_bytes.unwrap_or(self.max_message_bytes.saturating_mul(4).max(256 << 20))
    }
}

impl ServeArgs {
    pub(crate) fn listens(&self) -> bool {
        self.listen.port.is_some()
            || self.listen.transport.is_some_and(|transport| transport != Transport::Stdio)
    }

    pub(super) fn server_speaks_sse(&self) -> bool {
        self.listen.transport == Some(Transport::Sse)
    }

    /// A gateway has no desktop, and its approvers are elsewhere.
    pub(super) fn notifies_desktop(&self, policy: &Policy) -> bool {
        let is_gateway = self.listens() && (!self.listen.bind.is_loopback() || policy.requires_callers());
        self.desktop_notifications.map_or(!is_gateway, |switch| switch == Switch::On)
    }

    /// Whether only this machine can reach the proxy, so that an anonymous caller is the person at it.
    pub(super) fn is_personal(&self) -> bool {
        let ListenArgs { bind, public_url, hosts, .. } = &self.listen;
        !self.listens() || (bind.is_loopback() && public_url.is_none() && hosts.is_empty())
    }

    pub(super) fn bounds(&self) -> Bounds {
        Bounds { max_bytes: self.limits.max_message_bytes, max_depth: self.limits.max_depth }
    }

    pub(super) fn listener(&self, shared: Option<Arc<dyn Store>>) -> Listen {
        let Self { listen, limits, .. } = self;
        Listen {
            address: SocketAddr::new(listen.bind, listen.port.unwrap_or(0)),
            tls: listen.tls_cert.clone().zip(listen.tls_key.clone()),
            hosts: listen.hosts.clone(),
            origins: listen.origins.clone(),
            public_url: listen.public_url.clone(),
            max_sessions: limits.max_sessions,
            max_connections: limits.max_connections,
            max_requests: limits.max_requests,
            max_buffered_bytes: limits.max_buffered_bytes(),
            max_children: limits.max_children,
            session_idle: limits.session_idle,
            header_timeout: limits.header_timeout,
            shared,
        }
    }

    /// Describes what this proxy serves, for the console and `status`.
    pub(super) fn summary(&self) -> String {
        let what = self
            .server
            .summary()
            .or_else(|| self.alias.clone())
            .unwrap_or_else(|| "the policy's servers".into());
        format!(
            "{what}, {}{}",
            if self.listens() { "over HTTP" } else { "on stdio" },
            if self.monitor { ", monitoring only" } else { "" }
        )
    }

    /// Returns the check that a policy is compatible with these flags. Every reloaded version must pass it too.
    pub(super) fn demands(&self, has_own_server: bool) -> impl Fn(&Policy) -> Result<(), String> + use<> {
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

fn count() -> Within<usize> {
    Within::new().range(1..=u64::from(u32::MAX))
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a number of seconds")
}

fn web_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("give a URL that starts with http:// or https://")
}

fn address(text: &str) -> Result<IpAddr, std::net::AddrParseError> {
    if text == "localhost" { Ok(Ipv4Addr::LOCALHOST.into()) } else { text.trim_matches(['[', ']']).parse() }
}
