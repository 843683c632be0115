//! Checks a bearer token against the policy's named callers and its JWT issuer.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use callgate_mcp::Json;
use callgate_policy::{Caller, Jwt, Policy};
use callgate_web::Client;
use callgate_web::inbound::{self, secrets_match};
use http::HeaderMap;
use parking_lot::Mutex;

use super::identity::{Credential, Identity, is_reserved};
use super::jwks;
use super::jwt::Verifier;
use super::rejected::Rejected;

const MAX_TOKEN_BYTES: usize = 32 << 10;

/// Checks tokens against whichever policy is current.
pub struct Authenticator {
    client: Client,
    policy_folder: PathBuf,
    /// Replaced when the settings change, so that nothing verified under the old ones is remembered.
    verifier: Mutex<Option<Arc<Verifier>>>,
}

impl Authenticator {
    /// `client` fetches a JWKS from a URL. The path of a JWKS file is relative to `policy_folder`.
    pub fn new(client: Client, policy_folder: PathBuf) -> Self {
        Self { client, policy_folder, verifier: Mutex::new(None) }
    }

    /// Returns the caller whose token these headers carry, if the policy knows one. The error says why not.
    pub async fn person(&self, policy: &Policy, headers: &HeaderMap) -> Result<Arc<Caller>, String> {
        match self.identify(policy, headers).await.map_err(|rejected| rejected.cause)? {
            Identity { credential: Credential::Anonymous, .. } => Err("the token is not known".into()),
            identity => Ok(identity.caller),
        }
    }

    /// The caller of a request. Everyone is anonymous under a policy that names no callers and no issuer.
    pub(in crate::http) async fn identify(
        &self,
        policy: &Policy,
        headers: &HeaderMap,
    ) -> Result<Identity, Rejected> {
        if !policy.requires_callers() {
            static ANONYMOUS: LazyLock<Arc<Caller>> = LazyLock::new(|| Arc::new(Caller::anonymous()));
            return Ok(Identity { caller: Arc::clone(&ANONYMOUS), credential: Credential::Anonymous });
        }
        let token = bearer_token(headers)?;
        if let Some(named) = policy.callers().iter().find(|named| secrets_match(token, named.token.expose()))
        {
            let caller =
                Caller { id: named.id.clone(), groups: named.groups.clone(), claims: Json::empty_object() };
            return Ok(Identity { caller: Arc::new(caller), credential: Credential::Token(token.into()) });
        }
        let settings = policy.jwt().ok_or_else(|| Rejected::unauthorized("the token is not known"))?;
        let verifier = self.verifier_for(settings);
        let caller =
            verifier.verify(token, || jwks::fetch(&settings.jwks, &self.client, &self.policy_folder)).await?;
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

pub(super) fn bearer_token(headers: &HeaderMap) -> Result<&str, Rejected> {
    let token = inbound::bearer_token(headers).map_err(|error| Rejected::unauthorized(error.to_string()))?;
    if token.len() > MAX_TOKEN_BYTES {
        return Err(Rejected::unauthorized(format!("the token is longer than {MAX_TOKEN_BYTES} bytes")));
    }
    Ok(token)
}
