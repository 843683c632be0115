//! Follows the policy that names the approvers. While the file is broken, its last good version counts, as in a proxy.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};
use callgate_console::{Approvers, SingleSignOn, Token};
use callgate_gate::LoadError;
use callgate_os::file::{Stamp, stamp};
use callgate_policy::{Address, Environment, MAX_FILE_BYTES, Policy};
use callgate_proxy::Authenticator;
use callgate_web::Client;

use super::included_approvers::IncludedApprovers;
use crate::files::read_capped;

/// The file is also polled, so that a good version is seen even if no request arrives before a bad edit.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

struct PolicyApprovers {
    path: PathBuf,
    loaded: Mutex<Loaded>,
    included: Mutex<IncludedApprovers>,
    /// What `included` last gave. It has a lock of its own, which is never held while files are read.
    with_includes: Mutex<Option<Arc<Policy>>>,
}

type SecretFiles = RefCell<Vec<(PathBuf, Option<Stamp>)>>;

#[derive(Default)]
struct Loaded {
    /// What the last reading gave: the file's bytes, or why there were none.
    read: Option<Result<Vec<u8>, String>>,
    /// The secret files that it named, with their stamps from before they were read.
    secret_files: SecretFiles,
    last_good: Option<Arc<Policy>>,
}

/// A file that cannot be read at all is an error, because its path is probably mistyped.
pub(super) fn from_policy(path: &Path, sso: SingleSignOn) -> Result<Approvers> {
    read_policy(path)?;
    let folder = std::path::absolute(path)?.parent().unwrap_or(Path::new("")).into();
    let authenticator = Authenticator::new(Client::default(), folder);
    let approvers = Arc::new(PolicyApprovers {
        path: path.into(),
        loaded: Mutex::default(),
        included: Mutex::new(IncludedApprovers::new(path)),
        with_includes: Mutex::default(),
    });
    approvers.reload();
    tokio::spawn(Arc::clone(&approvers).follow());
    let whole = Arc::clone(&approvers);
    Ok(Approvers {
        policy: Box::new(move || {
            let own = Arc::clone(&approvers);
            Box::pin(async move { own.current().await })
        }),
        includes: Box::new(move |policy, person| {
            let with_includes = whole.with_includes.lock().unwrap_or_else(PoisonError::into_inner);
            policy.is_approver(person) || with_includes.as_ref().is_some_and(|it| it.is_approver(person))
        }),
        authenticator: Box::new(authenticator),
        sso,
    })
}

impl PolicyApprovers {
    async fn follow(self: Arc<Self>) {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            self.current().await;
        }
    }

    async fn current(self: &Arc<Self>) -> Option<Arc<Policy>> {
        let own = Arc::clone(self);
        tokio::task::spawn_blocking(move || own.reload()).await.ok()?
    }

    /// Compiles the file if it has changed, and returns its last good version.
    fn reload(&self) -> Option<Arc<Policy>> {
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let read = read_policy(&self.path).map_err(|error| format!("{error:#}"));
        let has_new_secret = loaded.secret_files.get_mut().iter().any(|(path, old)| stamp(path) != *old);
        if has_new_secret || loaded.read.as_ref() != Some(&read) {
            loaded.secret_files.get_mut().clear();
            let compiled = read.clone().and_then(|bytes| {
                compile(&self.path, &bytes, &loaded.secret_files)
                    .map_err(|it| LoadError::Invalid(it).to_string())
            });
            match compiled {
                Ok(policy) => loaded.last_good = Some(Arc::new(policy)),
                Err(why) if loaded.last_good.is_some() => {
                    tracing::warn!(
                        "the policy does not load, so its last good version says who may sign in: {why}"
                    );
                }
                Err(why) => tracing::warn!("only the admin can sign in until the policy loads: {why}"),
            }
            loaded.read = Some(read);
        }
        let has_includes = loaded.last_good.as_ref().is_some_and(|policy| policy.has_includes());
        let whole =
            has_includes.then(|| self.included.lock().unwrap_or_else(PoisonError::into_inner).reload());
        *self.with_includes.lock().unwrap_or_else(PoisonError::into_inner) = whole.flatten();
        loaded.last_good.clone()
    }
}

/// Reads a policy file. It refuses a pipe, because reading one would block, or take the bytes meant for a proxy.
pub(super) fn read_policy(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |error| LoadError::Unreadable(path.into(), error);
    ensure!(path.metadata().map_err(unreadable)?.is_file(), "the policy {path:?} is not a file");
    Ok(read_capped(path, MAX_FILE_BYTES).map_err(unreadable)?)
}

/// The console reaches no server and need not know every token, so an unset variable or an unreadable secret file
/// gets a stand-in.
fn compile(path: &Path, bytes: &[u8], used: &SecretFiles) -> Result<Policy, callgate_policy::Problems> {
    let file_name = &*path.to_string_lossy();
    let (written, text) = (Policy::parse(file_name, bytes)?, String::from_utf8_lossy(bytes));
    let servers = written.servers().iter().filter_map(|server| match &server.address {
        Address::Url { url, .. } => Some(url.expose()),
        Address::Command { .. } => None,
    });
    let services = written.plugins().iter().flat_map(|plugin| &plugin.services).map(|it| it.url.expose());
    let webhook = written.webhooks().map(|hook| hook.url.expose());
    let sign_ins = written.servers().iter().filter_map(|server| match &server.address {
        Address::Url { oauth, .. } => oauth.as_deref(),
        Address::Command { .. } => None,
    });
    let sign_ins = sign_ins.flat_map(|oauth| oauth.issuer.iter().chain(&oauth.redirect_uri));
    let issuers = written.issuers().iter().map(|jwt| &jwt.issuer).chain(sign_ins).map(String::as_str);
    let urls: Vec<_> = servers
        .chain(services)
        .chain(issuers)
        .chain(webhook)
        .chain(written.approvals().console_url.as_deref())
        .collect();
    let unguessable = || Token::random().ok().map(|token| token.expose().to_owned());
    let stand_in = |reference: &str| {
        if urls.iter().any(|url| url.starts_with(reference)) {
            Some("https://unset.invalid".into())
        } else if urls.iter().any(|url| url.contains(&format!(":{reference}"))) {
            Some("1".into())
        } else {
            unguessable()
        }
    };
    let secret_files = |file: &Path| {
        let on_disk = path.with_file_name("").join(file);
        used.borrow_mut().push((on_disk.clone(), stamp(&on_disk)));
        callgate_gate::read_secret_file(&on_disk).or_else(|cause| {
            tracing::info!("cannot read {on_disk:?}: {cause}; that matters only if someone signs in with it");
            stand_in(&format!("${{file:{}}}", file.display())).map(String::into_bytes).ok_or(cause)
        })
    };
    let variables = |name: &str| {
        let (value, reference) = (std::env::var(name).ok(), format!("${{{name}}}"));
        if written.token_variables().iter().any(|variable| variable == name) {
            // The variable's default is never used, because the proxy may have been given a real token instead.
            value.filter(|value| !value.is_empty()).or_else(|| {
                tracing::warn!("{name} is not set, so the caller whose token it holds cannot sign in");
                unguessable()
            })
        } else if value.is_some() || !text.contains(&reference) {
            value
        } else {
            stand_in(&reference)
        }
    };
    let home = callgate_os::places::home();
    let environment = Environment {
        variables: Some(&variables),
        secret_files: Some(&secret_files),
        home: home.as_deref(),
        ..Environment::default()
    };
    Policy::parse_with(file_name, bytes, environment)
}
