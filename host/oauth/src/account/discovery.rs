//! Chooses the provider for an account's server, and the scopes to ask it for.

use url::Url;

use super::Account;
use crate::challenge::Challenge;
use crate::error::{Error, quoted};
use crate::grant::Grant;
use crate::provider::{Provider, names_issuer};
use crate::registration::takes_registrations;
use crate::resource::Resource;
use crate::scopes;

/// How many of a server's issuers are tried.
const MAX_ISSUERS: usize = 3;

impl Account {
    pub(super) async fn discover(&self, challenge: &Challenge) -> Result<(Resource, Provider), Error> {
        let resource = match Resource::discover(&self.network(None), &self.server, challenge).await {
            // Some servers fail on any path but their own, and the settings say all that is needed.
            Err(Error::Unavailable { .. })
                if self.spec.issuer.is_some() && challenge.resource_metadata.is_none() =>
            {
                Resource::without_metadata(&self.server)
            }
            resource => resource?,
        };
        let provider = self.provider_of(&resource).await?;
        Ok((resource, provider))
    }

    async fn provider_of(&self, resource: &Resource) -> Result<Provider, Error> {
        let network = self.network(self.spec.issuer.as_deref());
        let mut failure = None;
        for issuer in self.issuers(resource)?.into_iter().take(MAX_ISSUERS) {
            match Provider::discover(&network, &issuer).await {
                Ok(provider) => return Ok(provider),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        Err(failure.unwrap_or(Error::NotOffered))
    }

    /// Tells a server that signs in by OAuth from one that only wants a key.
    pub(super) async fn offers_sign_in(&self, challenge: &Challenge) -> bool {
        if challenge.resource_metadata.is_some()
            || self.spec.issuer.is_some()
            || self.spec.client_id.is_some()
        {
            return true;
        }
        let provider = match Resource::discover(&self.network(None), &self.server, challenge).await {
            // The provider is not asked, since it may be slow or down.
            Ok(resource) if !resource.issuers.is_empty() => return true,
            Ok(resource) => self.provider_of(&resource).await,
            Err(error) => Err(error),
        };
        match provider {
            Ok(provider) if provider.has_metadata() => true,
            Ok(provider) => challenge.is_bearer && takes_registrations(&self.network(None), &provider).await,
            Err(error) => !matches!(error, Error::Unavailable { .. } | Error::Insecure(_)),
        }
    }

    /// Whether the server says that it no longer takes this issuer's tokens.
    pub(super) async fn has_left(&self, issuer: &str, challenge: &Challenge) -> bool {
        let resource = Resource::discover(&self.network(None), &self.server, challenge).await;
        resource.is_ok_and(|resource| !accepts(&resource, issuer))
    }

    /// A server chooses its issuer, so it could otherwise have the client secret sent anywhere.
    pub(super) fn may_get_secret(&self, issuer: &str) -> bool {
        match &self.spec.issuer {
            Some(named) => names_issuer(named, issuer),
            None => Url::parse(issuer).is_ok_and(|issuer| issuer.origin() == self.server.origin()),
        }
    }

    /// The settings' scopes take the place of the server's suggestion. Those that it later demands are added, and
    /// those of the previous grant are kept, so that one operation's scopes do not displace another's.
    pub(super) fn scopes(
        &self,
        resource: &Resource,
        challenge: &Challenge,
        previous: Option<&Grant>,
    ) -> Vec<String> {
        let preferred = [&self.spec.scopes, &challenge.scopes, &resource.scopes];
        let base = preferred.into_iter().find(|scopes| !scopes.is_empty());
        let demanded = challenge.lacks_scope.then_some(&challenge.scopes);
        // A plain sign-in with scopes in the settings is the way to narrow them.
        let is_narrowed = !self.spec.scopes.is_empty() && !challenge.lacks_scope;
        let kept = previous.filter(|_| !is_narrowed).map(|grant| &grant.terms.scopes);
        scopes::union([kept, base, demanded].into_iter().flatten().flatten())
    }

    fn issuers(&self, resource: &Resource) -> Result<Vec<String>, Error> {
        let listed = quoted(&resource.issuers.join(", "));
        if let Some(named) = &self.spec.issuer {
            if !accepts(resource, named) && !resource.issuers.iter().any(|own| names_issuer(named, own)) {
                let mismatch =
                    format!("`oauth.issuer` is {named}, but the server takes tokens from {listed}");
                return Err(Error::Invalid(format!("{mismatch}: change it if you trust that provider")));
            }
            return Ok(vec![named.clone()]);
        }
        if resource.issuers.is_empty() {
            return Ok(vec![self.server.origin().ascii_serialization()]);
        }
        let mut issuers = resource.issuers.clone();
        issuers.retain(|issuer| self.spec.client_secret.is_none() || self.may_get_secret(issuer));
        if issuers.is_empty() {
            return Err(Error::Invalid(format!(
                "the server takes tokens from {listed}: if the client secret is for that provider, name it in \
                 `oauth.issuer`"
            )));
        }
        Ok(issuers)
    }
}

fn accepts(resource: &Resource, issuer: &str) -> bool {
    resource.issuers.is_empty() || resource.issuers.iter().any(|named| names_issuer(named, issuer))
}
