//! One caller's access to one server.

mod cache;
mod discovery;
mod login;
mod renewal;

use std::sync::Arc;
use std::time::Duration;

use callgate_policy::{OAuthGrant, OAuthSpec};
use callgate_web::Client;
use url::Url;

pub(crate) use self::cache::Cache;
pub use self::login::SignOut;
use self::renewal::Cause;
use crate::challenge::Challenge;
use crate::error::{Error, quoted};
use crate::grant::{AccessToken, Grant, Terms};
use crate::network::Network;
use crate::scopes;
use crate::store::TokenStore;
use crate::token_endpoint::TokenEndpoint;

/// How long a request waits for a new token while the old one still works.
const EARLY_RENEWAL_WAIT: Duration = Duration::from_secs(2);
/// How long tokens are stored after their last refresh.
const KEEP: Duration = Duration::from_secs(400 * 24 * 3600);

/// One caller's access to one server. It is cheap to make and to clone, and its futures are safe to drop.
#[derive(Clone)]
pub struct Account {
    web: Client,
    store: TokenStore,
    server: Url,
    spec: OAuthSpec,
    /// Its name in the store.
    name: String,
    cache: Arc<Cache>,
}

impl Account {
    pub(crate) fn new(
        web: Client,
        store: TokenStore,
        server: Url,
        spec: OAuthSpec,
        name: String,
        cache: Arc<Cache>,
    ) -> Self {
        Self { web, store, server, spec, name, cache }
    }

    /// Returns the token for the next request, refreshed if it is about to expire. Whether a sign-in is needed is
    /// left for the server to say, since most servers need none.
    pub async fn token(&self) -> Result<Option<AccessToken>, Error> {
        let Some(grant) = self.recent_grant().await else { return self.first_token().await };
        let old = grant.access_token.clone();
        if !grant.is_due() || !(self.is_service() || grant.refresh_token.is_some()) {
            return Ok(Some(old));
        }
        if !grant.has_expired() {
            let renewed = tokio::time::timeout(EARLY_RENEWAL_WAIT, self.replace(Cause::Age)).await;
            return Ok(Some(renewed.ok().and_then(Result::ok).unwrap_or(old)));
        }
        match self.replace(Cause::Age).await {
            // Without a token, a server that also serves strangers would quietly treat the caller as one.
            Err(Error::SignInNeeded(_)) => Ok(Some(old)),
            renewed => renewed.map(Some),
        }
    }

    /// Returns a token to try once more, after the server answered `rejected` with a challenge.
    pub async fn renew(
        &self,
        rejected: Option<&AccessToken>,
        challenge: &Challenge,
    ) -> Result<AccessToken, Error> {
        let cause = Cause::Challenge(rejected.cloned(), challenge.clone());
        if self.is_service() {
            return self.replace(cause).await;
        }
        let grant = match self.read().await {
            Ok(Some(grant)) => grant,
            _ if !self.offers_sign_in(challenge).await => return Err(Error::NotOffered),
            Ok(None) => return Err(not_signed_in()),
            Err(error) => return Err(error),
        };
        if grant.replaces(rejected) {
            return Ok(grant.access_token.clone());
        }
        if challenge.lacks_scope && rejected == Some(&grant.access_token) {
            return Err(missing_scopes(&grant, challenge));
        }
        if self.has_left(&grant.terms.endpoints.issuer, challenge).await {
            return Err(Error::SignInNeeded("the server now uses another provider".into()));
        }
        self.replace(cause).await
    }

    /// Returns the token that is stored now, which shows a sign-in that another process has made.
    pub async fn reload(&self) -> Result<Option<AccessToken>, Error> {
        Ok(self.read().await?.map(|grant| grant.access_token.clone()))
    }

    async fn first_token(&self) -> Result<Option<AccessToken>, Error> {
        if !self.is_service() {
            return Ok(None);
        }
        match self.replace(Cause::Age).await {
            // The server's challenge may say where its metadata is.
            Err(_) if self.spec.issuer.is_none() => Ok(None),
            token => token.map(Some),
        }
    }

    /// Whether Callgate signs in as itself. Such tokens are easily replaced, so they are kept only in memory.
    fn is_service(&self) -> bool {
        self.spec.grant == OAuthGrant::ClientCredentials
    }

    /// While the store fails, the last token serves on, and so do servers that need none.
    async fn recent_grant(&self) -> Option<Arc<Grant>> {
        if !self.is_service() && self.cache.needs_reading(self.store.is_shared()) {
            _ = self.read().await;
        }
        self.cached()
    }

    async fn read(&self) -> Result<Option<Arc<Grant>>, Error> {
        if !self.is_service() {
            let stored = self.store.get(&self.name).await.inspect_err(|_| self.cache.postpone_reading())?;
            self.cache.set(stored);
        }
        Ok(self.cached())
    }

    fn cached(&self) -> Option<Arc<Grant>> {
        self.cache.get().filter(|grant| grant.terms.fits(&self.spec))
    }

    async fn write(&self, grant: &Grant) -> Result<(), Error> {
        self.store.put(&self.name, grant, KEEP).await?;
        self.cache.set(Some(grant.clone()));
        Ok(())
    }

    fn network(&self, named_issuer: Option<&str>) -> Network {
        Network::for_server(&self.web, &self.server).with_issuer(named_issuer)
    }

    fn token_endpoint<'a>(&'a self, terms: &'a Terms) -> TokenEndpoint<'a> {
        let Terms { endpoints, client, .. } = terms;
        let network = self.network(terms.is_issuer_named.then_some(endpoints.issuer.as_str()));
        // The terms may be older than the settings, whose secret is then for another client or provider.
        let may_send =
            !client.is_configured() || (terms.fits(&self.spec) && self.may_get_secret(&endpoints.issuer));
        TokenEndpoint { network, endpoints, client, secret: client.secret(&self.spec).filter(|_| may_send) }
    }
}

fn not_signed_in() -> Error {
    Error::SignInNeeded("you have not signed in".into())
}

/// Asking again for scopes that the token already has would never end.
fn missing_scopes(grant: &Grant, challenge: &Challenge) -> Error {
    let wanted = quoted(&challenge.scopes.join(" "));
    if challenge.scopes.is_empty() {
        Error::Forbidden(
            "the server wants more scopes, and does not say which: list them in `oauth.scopes`".into(),
        )
    } else if scopes::covers(&grant.granted_scopes, &challenge.scopes) {
        Error::Forbidden(format!("the server refuses this for lack of `{wanted}`, although that was granted"))
    } else {
        Error::SignInNeeded(format!("the server asks for more access (`{wanted}`)"))
    }
}
