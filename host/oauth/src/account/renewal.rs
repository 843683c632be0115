//! Gets a new access token with no person's help.
//!
//! A provider may take each refresh token only once, and end the sign-in if it sees one twice. So a refresh happens
//! under the store's lock, with the token that is stored at that moment, and is never dropped halfway.

use std::time::{Duration, Instant};

use super::{Account, missing_scopes, not_signed_in};
use crate::challenge::Challenge;
use crate::error::{Error, quoted};
use crate::grant::{AccessToken, Grant, Terms};
use crate::network::POST_TIMEOUT;
use crate::registration::Registration;
use crate::token_endpoint::{CLIENT_ERRORS, Offer};
use crate::{background, scopes};

/// How long a request waits for a renewal, which itself goes on.
const WAIT: Duration = POST_TIMEOUT.saturating_add(Duration::from_secs(5));
/// How long new tokens are offered to a store that is failing.
const STORE_PATIENCE: Duration = Duration::from_secs(600);
const STORE_RETRY: Duration = Duration::from_millis(250);
/// The errors that say that a refresh token will never work again.
const DEAD_TOKEN_ERRORS: &[&str] = &["invalid_grant", "bad_refresh_token", "invalid_refresh_token"];
const ENDED: &str = "your sign-in has expired or was revoked";

/// Why a new token is wanted.
pub(super) enum Cause {
    /// The token is about to expire, or there is none yet.
    Age,
    /// The server refused this token.
    Challenge(Option<AccessToken>, Challenge),
}

impl Cause {
    /// Whether another task or process has already done what is needed.
    fn is_settled_by(&self, grant: &Grant) -> bool {
        match self {
            Self::Age => !grant.is_due(),
            Self::Challenge(rejected, _) => grant.replaces(rejected.as_ref()),
        }
    }
}

impl Account {
    pub(super) async fn replace(&self, cause: Cause) -> Result<AccessToken, Error> {
        let renewal = async {
            let (turn, account) = (self.cache.lock_renewal().await, self.clone());
            let task = background::spawn(async move {
                let _turn = turn;
                if account.is_service() {
                    account.ask_as_service(cause).await
                } else {
                    account.refresh(cause).await
                }
            });
            task.await.map_err(Error::store)?
        };
        let late = |_| Err(Error::unavailable(&self.server, "no new token came in time"));
        tokio::time::timeout(WAIT, renewal).await.unwrap_or_else(late)
    }

    async fn refresh(&self, cause: Cause) -> Result<AccessToken, Error> {
        let _lock = self.store.lock(&self.name).await?;
        let stored: Option<Grant> = self.store.get(&self.name).await?;
        self.cache.set(stored.clone());
        let grant = stored.filter(|grant| grant.terms.fits(&self.spec)).ok_or_else(not_signed_in)?;
        if cause.is_settled_by(&grant) {
            return Ok(grant.access_token);
        }
        let Some(token) = &grant.refresh_token else { return Err(Error::SignInNeeded(ENDED.into())) };
        let endpoint = self.token_endpoint(&grant.terms);
        match endpoint.exchange(Offer::RefreshToken(token), grant.terms.resource.as_deref()).await {
            Ok(tokens) => {
                let next = grant.refreshed(&tokens)?;
                self.write_patiently(&next).await?;
                Ok(next.access_token)
            }
            Err(error) => Err(self.after_failed_refresh(&grant, error).await),
        }
    }

    /// The refresh token is kept unless the provider says that it is dead, since any other fault may pass.
    async fn after_failed_refresh(&self, grant: &Grant, error: Error) -> Error {
        let client = &grant.terms.client;
        if !matches!(error, Error::Refused { .. }) {
            return error;
        }
        if error.has_code(CLIENT_ERRORS) && client.is_configured() {
            return Error::Invalid(format!("{error}; check `oauth.client_id` and `oauth.client_secret`"));
        }
        client.forget(&self.store).await;
        if !error.has_code(DEAD_TOKEN_ERRORS) {
            return Error::SignInNeeded(format!("your sign-in could not be renewed, as {error}"));
        }
        let mut ended = grant.clone();
        ended.refresh_token = None;
        // If this fails, the provider is only asked once more.
        _ = self.write(&ended).await;
        Error::SignInNeeded(ENDED.into())
    }

    /// The only copy of the new refresh token is in memory, so the lock is held until the store has it.
    async fn write_patiently(&self, grant: &Grant) -> Result<(), Error> {
        let Err(error) = self.write(grant).await else { return Ok(()) };
        tracing::warn!("a refreshed token is not stored yet, and Callgate keeps trying: {error}");
        self.cache.set(Some(grant.clone()));
        let start = Instant::now();
        while start.elapsed() < STORE_PATIENCE {
            tokio::time::sleep(STORE_RETRY).await;
            if self.write(grant).await.is_ok() {
                return Ok(());
            }
        }
        Err(error)
    }

    async fn ask_as_service(&self, cause: Cause) -> Result<AccessToken, Error> {
        let previous = self.cached();
        let terms = match (&cause, previous.as_deref()) {
            (_, Some(grant)) if cause.is_settled_by(grant) => return Ok(grant.access_token.clone()),
            (Cause::Age, Some(grant)) => grant.terms.clone(),
            (Cause::Age, None) => self.service_terms(&Challenge::default(), None).await?,
            (Cause::Challenge(_, challenge), previous) => self.service_terms(challenge, previous).await?,
        };
        let offer = Offer::ClientCredentials { scopes: &terms.scopes };
        let tokens = self.token_endpoint(&terms).exchange(offer, terms.resource.as_deref()).await;
        let tokens = tokens.map_err(|error| match error {
            Error::Refused { .. } => Error::Invalid(format!("{error}; check the server's `oauth` settings")),
            error => error,
        })?;
        let grant = Grant::new(terms, &tokens)?;
        self.cache.set(Some(grant.clone()));
        Ok(grant.access_token)
    }

    async fn service_terms(&self, challenge: &Challenge, previous: Option<&Grant>) -> Result<Terms, Error> {
        if challenge.lacks_scope {
            // No person sees what is asked for, so the scopes in the settings are a limit.
            if !self.spec.scopes.is_empty() && !scopes::covers(&self.spec.scopes, &challenge.scopes) {
                let wanted = quoted(&challenge.scopes.join(" "));
                return Err(Error::Forbidden(format!(
                    "the server asks for `{wanted}`: add that to `oauth.scopes`"
                )));
            }
            if let Some(error @ Error::Forbidden(_)) = previous.map(|grant| missing_scopes(grant, challenge))
            {
                return Err(error);
            }
        }
        let (resource, provider) = self.discover(challenge).await?;
        let no_client = || Error::Invalid("`client_credentials` needs `oauth.client_id`".into());
        Ok(Terms {
            client: Registration::configured(&self.spec, &provider).ok_or_else(no_client)?,
            scopes: self.scopes(&resource, challenge, previous),
            endpoints: provider.endpoints,
            is_issuer_named: self.spec.issuer.is_some(),
            resource: Some(resource.id),
        })
    }
}
