//! What a provider has granted: the tokens, and all that is needed to renew them.

use std::fmt;

use callgate_policy::OAuthSpec;
use http::HeaderValue;
use oauth2::TokenResponse;
use serde::{Deserialize, Serialize};

use crate::clock::{millis, now_ms};
use crate::error::Error;
use crate::provider::{Endpoints, names_issuer};
use crate::registration::Registration;
use crate::scopes;
use crate::token_endpoint::Tokens;

/// A token is renewed for the last fifth of its life, but no earlier than this before its end.
const MAX_EARLY_MS: u64 = 60_000;

/// A token for one server. `Debug` hides it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct AccessToken {
    text: String,
    header: HeaderValue,
}

impl AccessToken {
    /// Returns the value of the `Authorization` header.
    pub fn header(&self) -> HeaderValue {
        self.header.clone()
    }

    /// Returns the token itself.
    pub fn expose(&self) -> &str {
        &self.text
    }
}

impl TryFrom<String> for AccessToken {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        let mut header = HeaderValue::try_from(format!("Bearer {text}"))
            .map_err(|_| Error::Invalid("the provider's access token cannot be sent in a header".into()))?;
        header.set_sensitive(true);
        Ok(Self { text, header })
    }
}

impl From<AccessToken> for String {
    fn from(token: AccessToken) -> Self {
        token.text
    }
}

impl fmt::Debug for AccessToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AccessToken(..)")
    }
}

/// Who was asked for what. It stays the same when tokens are refreshed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub(crate) endpoints: Endpoints,
    /// Whether the user named the issuer, which may then be at a private address.
    pub(crate) is_issuer_named: bool,
    pub(crate) client: Registration,
    pub(crate) resource: Option<String>,
    pub(crate) scopes: Vec<String>,
}

impl Terms {
    /// Whether these settings could have led to these terms. Tokens from another issuer or client are not used.
    pub(crate) fn fits(&self, spec: &OAuthSpec) -> bool {
        let is_same_issuer =
            spec.issuer.as_ref().is_none_or(|named| names_issuer(named, &self.endpoints.issuer));
        is_same_issuer && self.client.fits(spec)
    }
}

/// The stored outcome of a sign-in.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(crate) terms: Terms,
    pub(crate) access_token: AccessToken,
    pub(crate) refresh_token: Option<String>,
    pub(crate) granted_scopes: Vec<String>,
    /// Without a lifetime, a token is used until the server refuses it.
    lifetime_ms: Option<u64>,
    issued_at_ms: u64,
}

impl Grant {
    pub(crate) fn new(terms: Terms, tokens: &Tokens) -> Result<Self, Error> {
        let granted =
            tokens.scopes().map(|granted| scopes::union(granted.iter().map(|scope| scope.as_str())));
        Ok(Self {
            access_token: tokens.access_token().secret().clone().try_into()?,
            refresh_token: tokens.refresh_token().map(|token| token.secret().clone()),
            granted_scopes: granted.unwrap_or_else(|| terms.scopes.clone()),
            lifetime_ms: tokens.expires_in().map(millis),
            issued_at_ms: now_ms(),
            terms,
        })
    }

    /// Returns the grant after a refresh. It keeps the old values that the provider's answer leaves out.
    pub(crate) fn refreshed(&self, tokens: &Tokens) -> Result<Self, Error> {
        let mut next = Self::new(self.terms.clone(), tokens)?;
        next.refresh_token = next.refresh_token.or_else(|| self.refresh_token.clone());
        if tokens.scopes().is_none() {
            next.granted_scopes.clone_from(&self.granted_scopes);
        }
        Ok(next)
    }

    pub(crate) fn is_due(&self) -> bool {
        self.lifetime_ms.is_some_and(|life| self.age_ms() >= life - (life / 5).min(MAX_EARLY_MS))
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.lifetime_ms.is_some_and(|life| self.age_ms() >= life)
    }

    /// Whether this is worth sending to a server that has just refused `rejected`.
    pub(crate) fn replaces(&self, rejected: Option<&AccessToken>) -> bool {
        Some(&self.access_token) != rejected && !self.has_expired()
    }

    fn age_ms(&self) -> u64 {
        now_ms().saturating_sub(self.issued_at_ms)
    }
}
