//! The browser's part of a sign-in: the link that it opens, and the callback that it returns with.

use std::borrow::Cow;

use oauth2::basic::BasicClient;
use oauth2::{AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, RedirectUrl, Scope};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use url::{Url, form_urlencoded};

use crate::error::{Error, quoted};
use crate::grant::Terms;
use crate::network::{Network, require_tls};
use crate::provider::Provider;
use crate::token_endpoint::{Offer, TokenEndpoint, Tokens};

/// A sign-in that waits for a person. It holds secrets, so store it only in a [`crate::TokenStore`].
#[derive(Clone, Serialize, Deserialize)]
pub struct SignIn {
    pub(crate) terms: Terms,
    /// The account that it is for. `None` if it only proves who the person is.
    pub(crate) account: Option<String>,
    url: Url,
    redirect_uri: Url,
    state: String,
    nonce: String,
    verifier: String,
    expects_iss: bool,
}

impl SignIn {
    /// Returns the link for the person to open.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Returns the random text by which the callback names this sign-in.
    pub fn state(&self) -> &str {
        &self.state
    }

    /// Returns the `nonce` that an ID token from this sign-in must have.
    pub fn nonce(&self) -> &str {
        &self.nonce
    }

    /// Returns the client id, which is the audience of an ID token.
    pub fn client_id(&self) -> &str {
        &self.terms.client.client_id
    }

    pub(crate) fn new(
        provider: &Provider,
        terms: Terms,
        redirect_uri: &Url,
        account: Option<String>,
    ) -> Result<Self, Error> {
        require_tls(redirect_uri)?;
        let endpoint = provider.authorization.clone().ok_or_else(|| {
            let issuer = quoted(&terms.endpoints.issuer);
            Error::Invalid(format!("{issuer} has no sign-in for people: use `grant: client_credentials`"))
        })?;
        let client = BasicClient::new(ClientId::new(terms.client.client_id.clone()))
            .set_auth_uri(AuthUrl::from_url(endpoint));
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let nonce = CsrfToken::new_random().into_secret();
        let mut request = client
            .authorize_url(CsrfToken::new_random)
            .set_redirect_uri(Cow::Owned(RedirectUrl::from_url(redirect_uri.clone())))
            .set_pkce_challenge(challenge)
            .add_scopes(terms.scopes.iter().cloned().map(Scope::new));
        let asks_for = |scope: &str| terms.scopes.iter().any(|asked| asked == scope);
        for (name, value) in [
            ("resource", terms.resource.clone()),
            ("nonce", asks_for("openid").then(|| nonce.clone())),
            // OpenID Connect ignores `offline_access` without it.
            ("prompt", asks_for("offline_access").then(|| "consent".to_owned())),
        ] {
            if let Some(value) = value {
                request = request.add_extra_param(name, value);
            }
        }
        let (url, state) = request.url();
        Ok(Self {
            terms,
            account,
            url,
            redirect_uri: redirect_uri.clone(),
            state: state.into_secret(),
            nonce,
            verifier: verifier.into_secret(),
            expects_iss: provider.supports("authorization_response_iss_parameter_supported"),
        })
    }

    /// Checks the callback's query, and exchanges its code.
    pub(crate) async fn redeem(
        &self,
        query: &str,
        network: Network,
        secret: Option<&str>,
    ) -> Result<Tokens, Error> {
        let code = self.code_in(query)?;
        let Terms { endpoints, client, resource, .. } = &self.terms;
        let offer = Offer::Code { code: &code, verifier: &self.verifier, redirect_uri: &self.redirect_uri };
        TokenEndpoint { network, endpoints, client, secret }.exchange(offer, resource.as_deref()).await
    }

    fn code_in(&self, query: &str) -> Result<String, Error> {
        let values = |name: &str| -> Vec<String> {
            let pairs = form_urlencoded::parse(query.as_bytes()).into_owned();
            pairs.filter(|(key, _)| key == name).map(|(_, value)| value).collect()
        };
        if !matches!(&values("state")[..], [state] if bool::from(state.as_bytes().ct_eq(self.state.as_bytes())))
        {
            return Err(Error::WrongState);
        }
        // RFC 9207: an answer from another issuer is not believed, even if it is an error.
        let (issuer, named) = (&self.terms.endpoints.issuer, values("iss"));
        if named.iter().any(|named| named != issuer) || (named.is_empty() && self.expects_iss) {
            return Err(Error::Invalid(format!(
                "the answer's `iss` is missing or is not {}, where the sign-in began, so it was not used",
                quoted(issuer)
            )));
        }
        if let Some(code) = values("error").first() {
            return Err(Error::refused(code, values("error_description").first().map(String::as_str)));
        }
        match &values("code")[..] {
            [code] if !code.is_empty() => Ok(code.clone()),
            _ => Err(Error::Invalid("the provider's answer does not hold one code: sign in again".into())),
        }
    }
}
