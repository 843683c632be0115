//! Signs a person in and out.

use oauth2::{RefreshToken, StandardRevocableToken};
use url::Url;

use super::Account;
use crate::challenge::Challenge;
use crate::error::{Error, quoted};
use crate::grant::{Grant, Terms};
use crate::provider::Provider;
use crate::registration::{Application, is_metadata_document};
use crate::sign_in::SignIn;
use crate::token_endpoint::CLIENT_ERRORS;

const OFFLINE_ACCESS: &str = "offline_access";

/// How a sign-out went. In every case Callgate no longer has the tokens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SignOut {
    /// There were none.
    NotSignedIn,
    /// The provider has revoked them.
    Revoked,
    /// The provider has no endpoint for revoking them.
    Forgotten,
    /// Revoking them failed.
    NotRevoked(Error),
}

impl Account {
    /// Starts a sign-in, after which the browser returns to `redirect_uri`.
    pub async fn begin(&self, challenge: &Challenge, redirect_uri: &Url) -> Result<SignIn, Error> {
        if self.is_service() {
            return Err(Error::Invalid(
                "the server uses `client_credentials`, so nobody signs in to it".into(),
            ));
        }
        let previous = self.read().await?;
        let (resource, provider) = self.discover(challenge).await?;
        require_pkce(&provider)?;
        let (issuer, mut previous) = (&provider.endpoints.issuer, previous.as_deref());
        if let Some(moved) = previous.take_if(|grant| grant.terms.endpoints.issuer != *issuer) {
            self.require_portable_client(&moved.terms, issuer)?;
        }
        let mut scopes = self.scopes(&resource, challenge, previous);
        // Alone, it would displace the provider's default scopes.
        let adds_offline = !scopes.is_empty() && provider.lists("scopes_supported", OFFLINE_ACCESS);
        if adds_offline && !scopes.iter().any(|scope| scope == OFFLINE_ACCESS) {
            scopes.push(OFFLINE_ACCESS.to_owned());
        }
        let network = self.network(self.spec.issuer.as_deref());
        let application =
            Application { network: &network, provider: &provider, redirect_uri, scopes: &scopes };
        let client = application.client(&self.spec, &self.store).await?;
        let terms = Terms {
            endpoints: provider.endpoints.clone(),
            is_issuer_named: self.spec.issuer.is_some(),
            client,
            resource: Some(resource.id),
            scopes,
        };
        SignIn::new(&provider, terms, redirect_uri, Some(self.name.clone()))
    }

    /// Takes the query of a sign-in's callback, and stores the tokens that its code is good for.
    pub async fn finish(&self, sign_in: &SignIn, query: &str) -> Result<(), Error> {
        let terms = &sign_in.terms;
        if sign_in.account.as_ref() != Some(&self.name) || !terms.fits(&self.spec) {
            return Err(Error::WrongState);
        }
        let endpoint = self.token_endpoint(terms);
        let tokens = sign_in.redeem(query, endpoint.network, endpoint.secret).await;
        if tokens.as_ref().is_err_and(|error| error.has_code(CLIENT_ERRORS)) {
            terms.client.forget(&self.store).await;
        }
        let grant = Grant::new(terms.clone(), &tokens?)?;
        let _lock = self.store.lock(&self.name).await?;
        self.write(&grant).await
    }

    /// Deletes the tokens, and asks the provider to revoke them (RFC 7009).
    pub async fn sign_out(&self) -> Result<SignOut, Error> {
        if self.is_service() {
            return Ok(SignOut::NotSignedIn);
        }
        // The lock keeps a refresh in flight from storing them again.
        let lock = self.store.lock(&self.name).await?;
        let grant: Option<Grant> = self.store.take(&self.name).await?;
        self.cache.set(None);
        drop(lock);
        let Some(grant) = grant else { return Ok(SignOut::NotSignedIn) };
        grant.terms.client.forget(&self.store).await;
        let Some(url) = &grant.terms.endpoints.revocation else { return Ok(SignOut::Forgotten) };
        Ok(self.revoke(url, &grant).await.map_or_else(SignOut::NotRevoked, |()| SignOut::Revoked))
    }

    async fn revoke(&self, url: &Url, grant: &Grant) -> Result<(), Error> {
        let endpoint = self.token_endpoint(&grant.terms);
        let access =
            StandardRevocableToken::AccessToken(oauth2::AccessToken::new(grant.access_token.clone().into()));
        let Some(refresh) = grant.refresh_token.clone() else { return endpoint.revoke(url, access).await };
        endpoint.revoke(url, StandardRevocableToken::RefreshToken(RefreshToken::new(refresh))).await?;
        // Many providers cannot revoke an access token, or have just done so along with the refresh token.
        _ = endpoint.revoke(url, access).await;
        Ok(())
    }

    /// A client id from the settings means nothing at another provider, or belongs to someone else there.
    fn require_portable_client(&self, old: &Terms, issuer: &str) -> Result<(), Error> {
        if self.spec.client_id.is_none() || is_metadata_document(&self.spec) {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "the server has moved from the provider {} to {}: register Callgate there, and set `oauth.issuer` and \
             `oauth.client_id`",
            quoted(&old.endpoints.issuer),
            quoted(issuer)
        )))
    }
}

/// A provider that does not know PKCE ignores it, and then anyone who sees the code can use it.
fn require_pkce(provider: &Provider) -> Result<(), Error> {
    if provider.has_metadata() && !provider.lists("code_challenge_methods_supported", "S256") {
        return Err(Error::Invalid(format!(
            "{} does not list S256 in its `code_challenge_methods_supported`, and MCP forbids a sign-in without \
             PKCE: give the server a token in `headers` instead",
            quoted(&provider.endpoints.issuer)
        )));
    }
    Ok(())
}
