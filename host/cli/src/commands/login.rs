//! `login` and `logout`: signs the person at this machine in to a server, and out.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use callgate_catalog::clients::ConfiguredServer;
use callgate_catalog::{Launch, Mask, ScanError, list_tools};
use callgate_mcp::Bounds;
use callgate_oauth::{Account, Challenge, OAuth, SignOut};
use callgate_policy::{Caller, OAuthGrant, OAuthSpec};
use callgate_upstream::{Cause, Connector, Lost, Remote, SignIns, Target};
use callgate_web::Trust;
use clap::Args;

use super::connect;
use super::oauth_flags::OAuthArgs;
use crate::sign_in::BrowserSignIn;
use crate::state::StateArgs;
use crate::terminal::{BOLD, DIM, GOOD, paint, say, warn};

const SERVER_TIMEOUT: Duration = Duration::from_secs(30);
const APPROVAL_SECONDS: u64 = 300;

#[derive(Args)]
pub(crate) struct LoginArgs {
    /// How long to wait for your approval in the browser
    #[arg(long, value_name = "SECONDS", default_value_t = APPROVAL_SECONDS, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,

    #[command(flatten)]
    server: LogoutArgs,
}

#[derive(Args)]
pub(crate) struct LogoutArgs {
    /// The server's URL, or with -c its name in the policy
    #[arg(value_name = "URL|ALIAS")]
    name: String,

    /// The policy whose `servers` has that name
    #[arg(short, long, value_name = "POLICY", conflicts_with = "oauth")]
    config: Option<PathBuf>,

    /// Certificates in PEM to trust beside the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,

    #[command(flatten)]
    oauth: OAuthArgs,
}

/// A server that a person signs in to.
struct Server {
    /// Fit to be shown.
    name: String,
    remote: Arc<Remote>,
    spec: OAuthSpec,
    oauth: OAuth,
    trust: Trust,
}

pub(crate) async fn login(args: LoginArgs, state: &StateArgs) -> Result<ExitCode> {
    let server = args.server.open(state)?;
    // The anonymous caller of a gateway never has a token, so the server names its provider even to one who is signed in.
    let signed_out = SignIns { callers: Some(server.oauth.clone()), ..SignIns::default() };
    let signing_in = async {
        let challenge = server.challenge(&signed_out).await?.unwrap_or_default();
        server.sign_in(&challenge, Duration::from_secs(args.timeout)).await
    };
    signing_in.await.with_context(|| format!("cannot sign in to {}", server.name))?;
    Ok(ExitCode::SUCCESS)
}

pub(crate) async fn logout(args: LogoutArgs, state: &StateArgs) -> Result<ExitCode> {
    let server = args.open(state)?;
    let name = paint(BOLD, &server.name);
    match server.account().sign_out().await.with_context(|| format!("cannot sign out of {}", server.name))? {
        SignOut::NotSignedIn => say!("You are not signed in to {name}.")?,
        SignOut::Revoked => say!("{} Signed out of {name}, and the tokens are revoked.", paint(GOOD, "✓"))?,
        SignOut::Forgotten => {
            say!("{} Signed out of {name}. Its provider cannot revoke tokens.", paint(GOOD, "✓"))?
        }
        SignOut::NotRevoked(error) => {
            say!("{} Signed out of {name}.", paint(GOOD, "✓"))?;
            warn(&format!("the tokens are deleted, but the provider has not revoked them: {error}"));
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Signs in to each of these servers that needs it, if a person is at the terminal.
pub(super) async fn offer(servers: &[ConfiguredServer], state: &StateArgs) {
    if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
        return;
    }
    for configured in servers {
        let server = connect::target_of(configured).ok();
        let Some(Ok(server)) = server.map(|it| Server::new(&configured.name, it, Trust::default(), state))
        else {
            continue;
        };
        // The scan that follows reports any other failure.
        let own = SignIns { own: Some(server.oauth.clone()), ..SignIns::default() };
        if let Ok(Some(challenge)) = server.challenge(&own).await
            && let Err(error) = server.sign_in(&challenge, Duration::from_secs(APPROVAL_SECONDS)).await
        {
            warn(&format!("cannot sign in to {}: {error:#}", server.name));
        }
    }
}

impl LogoutArgs {
    fn open(&self, state: &StateArgs) -> Result<Server> {
        let trust = Trust::with_ca_file(self.ca_file.as_deref())?;
        let Some(path) = &self.config else {
            ensure!(
                self.name.contains("://"),
                "give the server's URL, or -c POLICY before its name in the policy"
            );
            let target = callgate_proxy::remote(&self.name, &[], false, self.oauth.spec()?);
            let target = target.map_err(|cause| anyhow!("the server cannot be used: {cause}"))?;
            return Server::new(Mask::of(&Launch::from(&target)).source(), target, trust, state);
        };
        let policy = connect::read_policy(path)?;
        let Some(spec) = policy.servers().iter().find(|spec| spec.alias == self.name) else {
            let known: Vec<_> = policy.servers().iter().map(|spec| spec.alias.as_str()).collect();
            ensure!(
                !known.is_empty(),
                "{} has no `servers`, so give the server's URL without -c",
                path.display()
            );
            bail!("{} has no such server, only {}", path.display(), known.join(", "));
        };
        let target = callgate_proxy::target_of(spec, Path::new(""));
        let target = target.map_err(|cause| anyhow!("the server {} cannot be used: {cause}", spec.alias))?;
        Server::new(&spec.alias, target, trust, state)
    }
}

impl Server {
    fn new(name: &str, target: Target, trust: Trust, state: &StateArgs) -> Result<Self> {
        let Target::Url(remote) = target else { bail!("{name} is a command, and only a URL has a sign-in") };
        let spec = remote.oauth.clone();
        let spec =
            spec.with_context(|| format!("{name} gets an Authorization header, so it never signs in"))?;
        ensure!(
            spec.grant == OAuthGrant::AuthorizationCode,
            "{name} uses client_credentials, so no person signs in to it"
        );
        Ok(Self { name: name.into(), remote, spec, oauth: state.own_oauth(&trust)?, trust })
    }

    fn account(&self) -> Account {
        self.oauth.account(&self.remote.url, &self.spec, None)
    }

    /// Returns how the server asks for a sign-in, or `None` if it lists its tools without one.
    async fn challenge(&self, sign_ins: &SignIns) -> Result<Option<Challenge>> {
        let target = Target::Url(Arc::clone(&self.remote));
        let (launch, connector) =
            (Launch::from(&target), Connector::new(self.trust.clone(), Bounds::default(), 1));
        let target = sign_ins.attach(target, &self.name, &Caller::anonymous());
        let asking = async move {
            let listing = list_tools(&connector, target, SERVER_TIMEOUT).await;
            match listing {
                Ok(_) => Ok(None),
                Err(ScanError::Lost(Lost { cause: Cause::NotSignedIn(challenge), .. })) => {
                    Ok(Some(*challenge))
                }
                Err(error) => Err(error.to_string()),
            }
        };
        connect::with_own_log(launch, asking).await.map_err(|cause| anyhow!(cause))
    }

    async fn sign_in(&self, challenge: &Challenge, time_limit: Duration) -> Result<()> {
        let sign_in =
            BrowserSignIn::begin(&self.account(), challenge, self.spec.redirect_uri.as_deref()).await;
        let (sign_in, name) = (sign_in.map_err(|cause| anyhow!(cause))?, paint(BOLD, &self.name));
        say!("To sign in to {name}, open this link in a browser on this machine:\n\n  {}\n", sign_in.link())?;
        if let Err(error) = callgate_os::browser::open(sign_in.link().as_str()) {
            say!("{}", paint(DIM, format!("No browser was opened: {error}")))?;
        }
        say!("{}", paint(DIM, "Waiting for your approval..."))?;
        sign_in.finished(time_limit).await.map_err(|cause| anyhow!(cause))?;
        Ok(say!("{} Signed in to {name}.", paint(GOOD, "✓"))?)
    }
}
