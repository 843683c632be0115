//! Asks a provider for tokens, and revokes them.

use std::borrow::Cow;
use std::pin::Pin;

use http::header::AUTHORIZATION;
use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse, BasicTokenType,
};
use oauth2::{
    AsyncHttpClient, AuthType, AuthorizationCode, ClientId, ClientSecret, ErrorResponse, ExtraTokenFields,
    HttpRequest, HttpResponse, PkceCodeVerifier, RedirectUrl, RefreshToken, RequestTokenError, RevocationUrl,
    Scope, StandardRevocableToken, StandardTokenResponse, TokenUrl,
};
use serde::{Deserialize, Serialize};
use url::{Url, form_urlencoded};

use crate::answer;
use crate::error::Error;
use crate::network::{Network, parse_url};
use crate::provider::Endpoints;
use crate::registration::{AuthMethod, Registration};

/// The errors with which providers refuse a client, or the way in which it authenticated.
pub(crate) const CLIENT_ERRORS: &[&str] =
    &["invalid_client", "unauthorized_client", "incorrect_client_credentials", "HTTP 401"];
const SECRET_PARAMETERS: [&str; 4] = ["code", "code_verifier", "refresh_token", "token"];

pub(crate) type Tokens = StandardTokenResponse<OpenId, BasicTokenType>;
type Client = oauth2::Client<
    BasicErrorResponse,
    Tokens,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct OpenId {
    pub(crate) id_token: Option<String>,
}

impl ExtraTokenFields for OpenId {}

/// What Callgate offers in exchange for tokens.
pub(crate) enum Offer<'a> {
    Code { code: &'a str, verifier: &'a str, redirect_uri: &'a Url },
    RefreshToken(&'a str),
    ClientCredentials { scopes: &'a [String] },
}

/// One client's requests to one provider.
pub(crate) struct TokenEndpoint<'a> {
    pub(crate) network: Network,
    pub(crate) endpoints: &'a Endpoints,
    pub(crate) client: &'a Registration,
    pub(crate) secret: Option<&'a str>,
}

impl TokenEndpoint<'_> {
    pub(crate) async fn exchange(&self, offer: Offer<'_>, resource: Option<&str>) -> Result<Tokens, Error> {
        let mut result = Err(Error::NotOffered);
        for method in &self.client.methods {
            result = self.exchange_by(*method, &offer, resource).await;
            if !may_be_wrong_method(&result) {
                break;
            }
        }
        result
    }

    pub(crate) async fn revoke(&self, url: &Url, token: StandardRevocableToken) -> Result<(), Error> {
        // The library refuses plain HTTP even on loopback. The transport decides where the request really goes.
        let nominal_url = RevocationUrl::from_url(parse_url("https://localhost")?);
        let transport = self.transport(url);
        let mut result = Ok(());
        for method in &self.client.methods {
            let client = self.library_client(*method).set_revocation_url(nominal_url.clone());
            let request =
                client.revoke_token(token.clone()).map_err(|error| Error::Invalid(error.to_string()))?;
            result = request.request_async(&transport).await.map_err(|error| own_error(url, error));
            if !may_be_wrong_method(&result) {
                break;
            }
        }
        result
    }

    async fn exchange_by(
        &self,
        method: AuthMethod,
        offer: &Offer<'_>,
        resource: Option<&str>,
    ) -> Result<Tokens, Error> {
        let url = &self.endpoints.token;
        let client = self.library_client(method).set_token_uri(TokenUrl::from_url(url.clone()));
        let transport = Transport { resource: resource.map(String::from), ..self.transport(url) };
        let result = match *offer {
            Offer::Code { code, verifier, redirect_uri } => {
                let request = client
                    .exchange_code(AuthorizationCode::new(code.to_owned()))
                    .set_pkce_verifier(PkceCodeVerifier::new(verifier.to_owned()))
                    .set_redirect_uri(Cow::Owned(RedirectUrl::from_url(redirect_uri.clone())));
                request.request_async(&transport).await
            }
            Offer::RefreshToken(token) => {
                let token = RefreshToken::new(token.to_owned());
                client.exchange_refresh_token(&token).request_async(&transport).await
            }
            Offer::ClientCredentials { scopes } => {
                let scopes: Vec<Scope> = scopes.iter().cloned().map(Scope::new).collect();
                client.exchange_client_credentials().add_scopes(scopes).request_async(&transport).await
            }
        };
        result.map_err(|error| own_error(url, error))
    }

    fn library_client(&self, method: AuthMethod) -> Client {
        let auth_type = if method == AuthMethod::Basic { AuthType::BasicAuth } else { AuthType::RequestBody };
        let client = Client::new(ClientId::new(self.client.client_id.clone())).set_auth_type(auth_type);
        match self.secret.filter(|_| method != AuthMethod::None) {
            Some(secret) => client.set_client_secret(ClientSecret::new(secret.to_owned())),
            None => client,
        }
    }

    fn transport(&self, url: &Url) -> Transport {
        let secret = self.secret.map(String::from);
        Transport { network: self.network.clone(), url: url.clone(), secret, resource: None }
    }
}

fn may_be_wrong_method<T>(result: &Result<T, Error>) -> bool {
    result.as_ref().is_err_and(|error| error.has_code(CLIENT_ERRORS) || error.has_code(&["invalid_request"]))
}

/// The library's own errors are not shown, since they may quote the answer.
fn own_error<T: ErrorResponse>(url: &Url, error: RequestTokenError<Error, T>) -> Error {
    match error {
        RequestTokenError::Request(error) => error,
        _ => Error::unavailable(url, "its answer holds no access token"),
    }
}

/// Carries the library's requests to one endpoint, and hands it the answers in their standard form.
struct Transport {
    network: Network,
    url: Url,
    secret: Option<String>,
    /// Added to each request (RFC 8707).
    resource: Option<String>,
}

impl<'c> AsyncHttpClient<'c> for Transport {
    type Error = Error;
    type Future = Pin<Box<dyn Future<Output = Result<HttpResponse, Error>> + Send + 'c>>;

    fn call(&'c self, mut request: HttpRequest) -> Self::Future {
        if let Some(resource) = &self.resource {
            let pair =
                form_urlencoded::Serializer::new(String::new()).append_pair("resource", resource).finish();
            request.body_mut().extend(format!("&{pair}").bytes());
        }
        let secrets = self.secrets_in(&request);
        Box::pin(async move {
            let answer = answer::read(&self.url, &self.network.post(&self.url, request).await?, &secrets)?;
            Ok(HttpResponse::new(answer::standard_tokens(&answer).to_string().into_bytes()))
        })
    }
}

impl Transport {
    /// Returns each secret that a provider could repeat in an error, both as it is and as it was sent.
    fn secrets_in(&self, request: &HttpRequest) -> Vec<String> {
        let parameters = form_urlencoded::parse(request.body()).into_owned();
        let parameters = parameters.filter(|(name, _)| SECRET_PARAMETERS.contains(&name.as_str()));
        let basic = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let basic = basic.map(|value| value.trim_start_matches("Basic ").to_owned());
        let secrets = parameters.map(|(_, value)| value).chain(self.secret.clone()).chain(basic);
        secrets.flat_map(|it| [form_urlencoded::byte_serialize(it.as_bytes()).collect(), it]).collect()
    }
}
