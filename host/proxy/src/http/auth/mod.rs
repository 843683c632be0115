//! Finds the caller behind a request, from its bearer token.

mod jwks;
mod jwt;
mod keys;
#[cfg(test)]
mod tests;

use std::hint::black_box;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use callgate_mcp::Json;
use callgate_policy::{Caller, Jwt, Policy};
use callgate_upstream::Web;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, StatusCode};
use parking_lot::Mutex;

use self::jwt::Verifier;

const MAX_TOKEN_BYTES: usize = 32 << 10;
const NO_TOKEN: &str = "the request needs a token, as `Authorization: Bearer TOKEN`";

/// Checks tokens against whichever policy is current.
pub struct Authenticator {
    web: Arc<Web>,
    policy_folder: PathBuf,
    /// Replaced when the settings change, so that nothing verified under the old ones is remembered.
    verifier: Mutex<Option<Arc<Verifier>>>,
}

/// A caller, and how it was known.
#[derive(Clone)]
pub(super) struct Identity {
    pub(super) caller: Arc<Caller>,
    pub(super) credential: Credential,
}

/// What a caller showed. It has no `Debug`, so that no log can hold a token.
#[derive(Clone)]
pub(super) enum Credential {
    Anonymous,
    /// A named caller's token.
    Token(Arc<str>),
    /// A JWT that was good under these settings.
    Jwt(Arc<Jwt>),
}

/// Why a request has no caller.
#[derive(Debug)]
pub(super) struct Rejected {
    /// 401, or 503 when the keys to check a JWT cannot be had.
    pub(super) status: StatusCode,
    /// Never holds any part of the token.
    pub(super) cause: String,
}

impl Authenticator {
    /// A JWKS file is found from `policy_folder`.
    pub fn new(web: Arc<Web>, policy_folder: PathBuf) -> Self {
        Self { web, policy_folder, verifier: Mutex::new(None) }
    }

    /// The caller whose token these headers carry, if the policy knows one. The error says why not.
    pub async fn person(&self, policy: &Policy, headers: &HeaderMap) -> Result<Arc<Caller>, String> {
        match self.identify(policy, headers).await.map_err(|rejected| rejected.cause)? {
            Identity { credential: Credential::Anonymous, .. } => Err("the token is not known".into()),
            identity => Ok(identity.caller),
        }
    }

    /// The caller of a request. Everyone is anonymous under a policy that names no callers and no issuer.
    pub(super) async fn identify(&self, policy: &Policy, headers: &HeaderMap) -> Result<Identity, Rejected> {
        if !policy.requires_callers() {
            static ANONYMOUS: LazyLock<Arc<Caller>> = LazyLock::new(|| Arc::new(Caller::anonymous()));
            return Ok(Identity { caller: Arc::clone(&ANONYMOUS), credential: Credential::Anonymous });
        }
        let token = bearer_token(headers)?;
        if let Some(named) = policy.callers().iter().find(|named| is_same(token, named.token.expose())) {
            let caller =
                Caller { id: named.id.clone(), groups: named.groups.clone(), claims: Json::empty_object() };
            return Ok(Identity { caller: Arc::new(caller), credential: Credential::Token(token.into()) });
        }
        let settings = policy.jwt().ok_or_else(|| Rejected::unauthorized("the token is not known"))?;
        let verifier = self.verifier_for(settings);
        let caller =
            verifier.verify(token, || jwks::fetch(&settings.jwks, &self.web, &self.policy_folder)).await?;
        if is_reserved(policy, &caller.id) {
            return Err(Rejected::unauthorized("the token's id is `anonymous` or belongs to a named caller"));
        }
        Ok(Identity { caller, credential: Credential::Jwt(Arc::clone(&verifier.settings)) })
    }

    fn verifier_for(&self, settings: &Jwt) -> Arc<Verifier> {
        let mut current = self.verifier.lock();
        current.take_if(|verifier| *verifier.settings != *settings);
        Arc::clone(current.get_or_insert_with(|| Arc::new(Verifier::new(settings.clone()))))
    }
}

impl Identity {
    /// Whether a newer policy still accepts what this caller showed.
    pub(super) fn is_still_accepted(&self, policy: &Policy) -> bool {
        let id = &self.caller.id;
        match &self.credential {
            Credential::Anonymous => !policy.requires_callers(),
            Credential::Token(token) => {
                policy.callers().iter().any(|named| named.id == *id && is_same(token, named.token.expose()))
            }
            Credential::Jwt(old) => {
                policy.jwt().is_some_and(|new| new.issuer == old.issuer && new.audience == old.audience)
                    && !is_reserved(policy, id)
            }
        }
    }
}

impl Rejected {
    fn unauthorized(cause: impl Into<String>) -> Self {
        Self { status: StatusCode::UNAUTHORIZED, cause: cause.into() }
    }

    /// The `WWW-Authenticate` header, unless logging in again would not help.
    pub(super) fn challenge(&self, metadata_url: Option<&str>) -> Option<HeaderValue> {
        if self.status != StatusCode::UNAUTHORIZED {
            return None;
        }
        let mut challenge = String::from(r#"Bearer realm="callgate""#);
        // RFC 6750 gives no error code to a request that did not try.
        if self.cause != NO_TOKEN {
            challenge.push_str(r#", error="invalid_token""#);
        }
        // The URL may come from the request's Host, and must stay within its quotes.
        let is_quotable = |byte: u8| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\');
        if let Some(url) = metadata_url.filter(|url| url.bytes().all(is_quotable)) {
            challenge.push_str(&format!(r#", resource_metadata="{url}""#));
        }
        HeaderValue::try_from(challenge).ok()
    }
}

/// The protected-resource metadata of RFC 9728, which tells a client where to get a JWT.
pub(super) fn metadata(policy: &Policy, resource: &str) -> Option<Json> {
    let issuer = Json::string(&policy.jwt()?.issuer);
    Some(Json::object([
        ("resource", Json::string(resource)),
        ("authorization_servers", Json::array([issuer])),
        ("bearer_methods_supported", Json::array([Json::string("header")])),
    ]))
}

fn bearer_token(headers: &HeaderMap) -> Result<&str, Rejected> {
    let mut values = headers.get_all(AUTHORIZATION).iter();
    let first = values.next();
    if values.next().is_some() {
        return Err(Rejected::unauthorized("the Authorization header is repeated"));
    }
    let token = first
        .and_then(|value| str::from_utf8(value.as_bytes()).ok()?.trim_ascii().split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim_ascii())
        .ok_or_else(|| Rejected::unauthorized(NO_TOKEN))?;
    if token.len() > MAX_TOKEN_BYTES {
        return Err(Rejected::unauthorized(format!("the token is longer than {MAX_TOKEN_BYTES} bytes")));
    }
    Ok(token)
}

/// Takes as long wherever the two differ, and no longer for a huge guess.
fn is_same(shown: &str, secret: &str) -> bool {
    let pairs = secret.bytes().zip(shown.bytes().chain(std::iter::repeat(0)));
    pairs.fold(shown.len() ^ secret.len(), |difference, (a, b)| black_box(difference | usize::from(a ^ b)))
        == 0
}

/// A JWT with such an id would get another caller's rules, limits and sessions.
fn is_reserved(policy: &Policy, id: &str) -> bool {
    id == "anonymous" || policy.callers().iter().any(|named| named.id == id)
}
