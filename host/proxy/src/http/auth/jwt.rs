//! Turns a JWT into a caller.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use callgate_mcp::{Json, Kind};
use callgate_policy::{Caller, Jwt, claim};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Header, Validation, get_current_timestamp};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::jwks::{KeyCache, Timing};
use super::keys::KeySet;
use super::rejected::Rejected;

/// How far the issuer's clock may be from this one.
const LEEWAY_SECONDS: u64 = 10;
const MAX_CACHED_TOKENS: usize = 1024;
const MAX_ID_BYTES: usize = 512;
const OTHER_ISSUER: &str = "the token is from another issuer";

/// Checks the tokens of one issuer, except for their audience and scopes, which depend on their use.
pub(super) struct Verifier {
    pub(super) settings: Arc<Jwt>,
    keys: KeyCache,
    /// A cache by the token's hash, because checking a signature costs more than all the rest of a call.
    verified_tokens: Mutex<HashMap<[u8; 32], Verified>>,
}

struct Verified {
    caller: Arc<Caller>,
    expires: u64,
    /// A later set may have lost the key, so the token is checked again under it.
    keys: Weak<KeySet>,
}

impl Verifier {
    pub(super) fn new(settings: Jwt) -> Self {
        Self {
            settings: Arc::new(settings),
            keys: KeyCache::new(Timing::DEFAULT),
            verified_tokens: Mutex::default(),
        }
    }

    /// The caller that a token names. `fetch` gets the JWKS, and is called only if that is needed.
    pub(super) async fn verify<F: Future<Output = Result<Vec<u8>, String>>>(
        &self,
        token: &str,
        fetch: impl FnOnce() -> F,
    ) -> Result<Arc<Caller>, Rejected> {
        let hash: [u8; 32] = Sha256::digest(token).into();
        if let Some(caller) = self.cached_caller(&hash) {
            return Ok(caller);
        }
        let (claims, keys) = self.verify_claims(token, fetch).await?;
        let expires = claims.get("exp").and_then(|exp| exp.as_u64()).unwrap_or(0);
        let caller = Arc::new(self.caller(claims).map_err(Rejected::unauthorized)?);
        self.cache(hash, Verified { caller: Arc::clone(&caller), expires, keys: Arc::downgrade(&keys) });
        Ok(caller)
    }

    /// Returns a token's claims, which need not name a caller, and the keys under which they were verified.
    pub(super) async fn verify_claims<F: Future<Output = Result<Vec<u8>, String>>>(
        &self,
        token: &str,
        fetch: impl FnOnce() -> F,
    ) -> Result<(Json, Arc<KeySet>), Rejected> {
        let header = read_header(token).map_err(Rejected::unauthorized)?;
        let keys = self.keys.get(header.kid.as_deref(), fetch).await?;
        Ok((self.claims(token, &header, &keys).map_err(Rejected::unauthorized)?, keys))
    }

    fn cached_caller(&self, hash: &[u8; 32]) -> Option<Arc<Caller>> {
        let keys = self.keys.fresh()?;
        let verified_tokens = self.verified_tokens.lock();
        let verified = verified_tokens.get(hash)?;
        let holds =
            get_current_timestamp() < verified.expires && verified.keys.ptr_eq(&Arc::downgrade(&keys));
        holds.then(|| Arc::clone(&verified.caller))
    }

    fn cache(&self, hash: [u8; 32], verified: Verified) {
        let mut verified_tokens = self.verified_tokens.lock();
        if verified_tokens.len() >= MAX_CACHED_TOKENS {
            verified_tokens.clear();
        }
        verified_tokens.insert(hash, verified);
    }

    fn claims(&self, token: &str, header: &Header, keys: &KeySet) -> Result<Json, String> {
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.settings.issuer]);
        validation.validate_aud = false;
        validation.set_required_spec_claims(&["iss", "aud", "exp"]);
        validation.validate_nbf = true;
        validation.leeway = LEEWAY_SECONDS;
        let mut cause = "the issuer has no key with the token's key id and algorithm".to_owned();
        for key in keys.matching(header) {
            match jsonwebtoken::decode::<Json>(token, key, &validation) {
                // The library also takes a list in `iss`, which could name two issuers.
                Ok(data) if data.claims.get("iss").is_some_and(|iss| iss.is_str(&self.settings.issuer)) => {
                    return Ok(data.claims);
                }
                Ok(_) => return Err(OTHER_ISSUER.into()),
                Err(error) if matches!(error.kind(), ErrorKind::InvalidSignature) => {
                    cause = explain(error.kind())
                }
                Err(error) => return Err(explain(error.kind())),
            }
        }
        Err(cause)
    }

    fn caller(&self, claims: Json) -> Result<Caller, String> {
        let Jwt { id_claim, groups_claim, prefix, .. } = &*self.settings;
        let id = claim(&claims, id_claim)
            .and_then(|id| text(&id).or_else(|| Some(id.as_u64()?.to_string())))
            .filter(|id| (1..=MAX_ID_BYTES).contains(&id.len()))
            .ok_or_else(|| format!("the token's `{id_claim}` claim is no id of 1 to {MAX_ID_BYTES} bytes"))?;
        let groups = groups(&claims, groups_claim)?.iter().map(|group| format!("{prefix}{group}")).collect();
        Ok(Caller { id: format!("{prefix}{id}"), groups, claims })
    }
}

/// Finds the issuer that a token names, before anything in it has been verified.
pub(super) fn claimed_issuer<'a>(token: &str, issuers: &'a [Jwt]) -> Result<&'a Jwt, &'static str> {
    let payload = token.split('.').nth(1).and_then(|payload| URL_SAFE_NO_PAD.decode(payload).ok());
    let claims = payload.and_then(|payload| Json::parse(str::from_utf8(&payload).ok()?).ok());
    let issuer = claims.ok_or("the token is not known, and is no JWT")?.get("iss");
    let issuer = issuer.ok_or("the token has no valid `iss` claim")?;
    issuers.iter().find(|known| issuer.is_str(&known.issuer)).ok_or(OTHER_ISSUER)
}

/// Reads the groups in the claim `name`. Unknown groups are not taken for none, because a rule may deny by group.
fn groups(claims: &Json, name: &str) -> Result<Vec<String>, String> {
    if let Some(marker) = overflow_marker(claims, name) {
        return Err(format!(
            "the token's `{marker}` claim says that its `{name}` were left out, as when there are too many; \
             have the issuer send only this application's groups, or set `groups_claim` to a claim that it does send"
        ));
    }
    // OAuth separates scopes with spaces. In any other claim, a space is part of a group's name.
    let holds_scopes = matches!(name.rsplit('.').next(), Some("scope" | "scp"));
    let groups = match claim(claims, name).filter(|groups| !groups.is_null()) {
        None => Some(Vec::new()),
        Some(list) if list.kind() == Kind::Array => list.elements().map(|group| text(&group)).collect(),
        Some(scopes) if holds_scopes => {
            text(&scopes).map(|scopes| scopes.split_ascii_whitespace().map(String::from).collect())
        }
        Some(one) => text(&one).map(|group| vec![group]),
    };
    groups.ok_or_else(|| format!("the token's `{name}` claim is no list of strings"))
}

/// Returns the claim, if any, by which the issuer says that it left the claim `name` out of the token.
fn overflow_marker(claims: &Json, name: &str) -> Option<&'static str> {
    // OpenID Connect lists claims that are kept elsewhere by their top-level names.
    let top_level = if claims.get(name).is_some() { name } else { name.split('.').next().unwrap_or(name) };
    let elsewhere = claims.get("_claim_names");
    if elsewhere.is_some_and(|names| names.get(name).or_else(|| names.get(top_level)).is_some()) {
        return Some("_claim_names");
    }
    // Microsoft Entra ID's marker, which is only ever about `groups`.
    let has_groups = claims.get("hasgroups").is_some_and(|flag| matches!(flag.text(), "true" | r#""true""#));
    (has_groups && name == "groups").then_some("hasgroups")
}

fn read_header(token: &str) -> Result<Header, &'static str> {
    let header = jsonwebtoken::decode_header(token)
        .map_err(|_| "the token is not known, and is no JWT with a supported algorithm")?;
    if header.alg.family() == AlgorithmFamily::Hmac {
        return Err("the token's algorithm uses a shared secret, and only public keys are accepted");
    }
    if header.crit.is_some() {
        return Err("the token's `crit` header asks for an extension that is not supported");
    }
    Ok(header)
}

fn text(value: &Json) -> Option<String> {
    value.as_str().map(String::from)
}

/// Describes an error without the library's message, which can quote the token.
fn explain(error: &ErrorKind) -> String {
    match error {
        ErrorKind::InvalidSignature => "the token's signature is wrong".into(),
        ErrorKind::ExpiredSignature => "the token has expired".into(),
        ErrorKind::ImmatureSignature => "the token is not valid yet".into(),
        ErrorKind::InvalidIssuer => OTHER_ISSUER.into(),
        ErrorKind::MissingRequiredClaim(name) | ErrorKind::InvalidClaimFormat(name) => {
            format!("the token has no valid `{name}` claim")
        }
        _ => "the token is malformed, or its key is".into(),
    }
}
