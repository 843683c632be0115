//! Identifies a policy's approvers by their tokens. The policy is read from disk at each request.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, ensure};
use callgate_console::{HeaderMap, IdentifyApprover, SignInError, Token};
use callgate_gate::{Approver, LoadError};
use callgate_policy::{Address, Environment, MAX_FILE_BYTES, Policy};
use callgate_proxy::Authenticator;
use callgate_web::Client;

struct PolicyApprovers {
    path: PathBuf,
    authenticator: Authenticator,
    /// The bytes that were compiled last, and the policy that they gave.
    compiled: Mutex<Option<(Vec<u8>, Arc<Policy>)>>,
}

pub(super) fn from_policy(path: &Path) -> Result<IdentifyApprover> {
    let folder = std::path::absolute(path)?.parent().unwrap_or(Path::new("")).into();
    let authenticator = Authenticator::new(Client::default(), folder);
    let approvers =
        Arc::new(PolicyApprovers { path: path.into(), authenticator, compiled: Mutex::default() });
    approvers.current()?;
    Ok(Box::new(move |headers| Box::pin(Arc::clone(&approvers).identify(headers))))
}

impl PolicyApprovers {
    async fn identify(self: Arc<Self>, headers: HeaderMap) -> Result<Approver, SignInError> {
        let own = Arc::clone(&self);
        // The cause may quote the policy, and whoever asks is not known yet.
        let policy =
            tokio::task::spawn_blocking(move || own.current().ok()).await.ok().flatten().ok_or_else(
                || {
                    SignInError::Unavailable(
                    "the policy does not load, so only the admin can sign in; `callgate validate` says why"
                        .into(),
                )
                },
            )?;
        let person = self.authenticator.person(&policy, &headers).await.map_err(SignInError::Unknown)?;
        if !person.is_among(&policy.approvals().approvers) {
            return Err(SignInError::NoApprover);
        }
        Ok(Approver::Person { id: person.id.clone(), groups: person.groups.clone() })
    }

    fn current(&self) -> Result<Arc<Policy>> {
        let bytes = read_policy(&self.path)?;
        let mut compiled = self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, policy)) = compiled.as_ref().filter(|(old, _)| *old == bytes) {
            return Ok(Arc::clone(policy));
        }
        let policy = Arc::new(compile(&self.path.to_string_lossy(), &bytes).map_err(LoadError::Invalid)?);
        *compiled = Some((bytes, Arc::clone(&policy)));
        Ok(policy)
    }
}

/// Refuses a pipe, which would block, or take the bytes from its proxy.
pub(super) fn read_policy(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |error| LoadError::Unreadable(path.into(), error);
    ensure!(path.metadata().map_err(unreadable)?.is_file(), "the policy {path:?} is not a file");
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    Ok(bytes)
}

/// The console reaches no server and need not know every token, so an unset variable gets a stand-in.
fn compile(file_name: &str, bytes: &[u8]) -> Result<Policy, callgate_policy::Problems> {
    let (written, text) = (Policy::parse(file_name, bytes)?, String::from_utf8_lossy(bytes));
    let servers = written.servers().iter().filter_map(|server| match &server.address {
        Address::Url { url, .. } => Some(url.expose()),
        Address::Command { .. } => None,
    });
    let services = written.plugins().iter().flat_map(|plugin| &plugin.services).map(|it| it.url.expose());
    let webhook = written.approvals().notify.iter().map(|hook| hook.url.expose());
    let urls: Vec<_> = servers.chain(services).chain(webhook).collect();
    let unguessable = || Token::random().ok().map(|token| token.expose().to_owned());
    let variables = |name: &str| {
        let (value, reference) = (std::env::var(name).ok(), format!("${{{name}}}"));
        if written.token_variables().iter().any(|variable| variable == name) {
            // Not even its default: the proxy may have been given a real token in place of that.
            value.filter(|value| !value.is_empty()).or_else(|| {
                tracing::warn!("{name} is not set, so the caller whose token it holds cannot sign in");
                unguessable()
            })
        } else if value.is_some() || !text.contains(&reference) {
            value
        } else if urls.iter().any(|url| url.starts_with(&reference)) {
            Some("https://unset.invalid".into())
        } else if urls.iter().any(|url| url.contains(&format!(":{reference}"))) {
            Some("1".into())
        } else {
            unguessable()
        }
    };
    Policy::parse_with(file_name, bytes, Environment { variables: Some(&variables), files: None })
}
