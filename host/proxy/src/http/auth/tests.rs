use std::cell::Cell;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use callgate_policy::{Caller, Policy};
use callgate_web::inbound::NO_TOKEN;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, StatusCode};
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use serde_json::{Value, json};

use super::authenticator::bearer_token;
use super::identity::{Credential, Identity};
use super::jwks::{KeyCache, Timing};
use super::jwt::Verifier;
use super::keys::KeySet;
use super::metadata::metadata;
use super::rejected::Rejected;

const CALLERS: &str = "callers: {bot: {token: a-long-enough-test-token}}";
const AUTH: &str =
    "auth: {jwt: {issuer: 'https://id.example', audience: gate, jwks: keys.json, groups_claim: realm.roles}}";

fn policy(body: &str) -> Policy {
    let text = format!("version: \"1\"\n{body}");
    Policy::parse("policy.yaml", text.as_bytes()).unwrap_or_else(|problems| panic!("{problems}"))
}

fn authorization(values: &[&str]) -> HeaderMap {
    values.iter().map(|value| (AUTHORIZATION, HeaderValue::from_str(value).unwrap())).collect()
}

fn jwks_of(keys: &[&Value]) -> Vec<u8> {
    json!({"keys": keys}).to_string().into_bytes()
}

fn with(mut object: Value, changes: Value) -> Value {
    let members = object.as_object_mut().unwrap();
    members.extend(changes.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    object
}

/// A P-256 key.
struct Signer {
    header: Header,
    secret: EncodingKey,
    jwk: Value,
}

impl Signer {
    fn new(id: &str) -> Self {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let (x, y) = pair.public_key_raw()[1..].split_at(32);
        let [x, y] = [x, y].map(|half| URL_SAFE_NO_PAD.encode(half));
        let mut header = Header::new(Algorithm::ES256);
        header.kid = Some(id.to_owned());
        let jwk = json!({"kty": "EC", "crv": "P-256", "kid": id, "x": x, "y": y});
        Self { header, secret: EncodingKey::from_ec_der(&pair.serialize_der()), jwk }
    }

    /// A good token, but for `changes`, in which null removes a claim.
    fn token(&self, changes: Value) -> String {
        let expires = get_current_timestamp() + 600;
        let claims = json!({"iss": "https://id.example", "aud": "gate", "sub": "ann", "exp": expires});
        jsonwebtoken::encode(&self.header, &with(claims, changes), &self.secret).unwrap()
    }
}

fn verifier() -> Verifier {
    Verifier::new(policy(AUTH).issuers()[0].clone())
}

async fn verify(verifier: &Verifier, token: &str, jwk: &Value) -> Result<Arc<Caller>, Rejected> {
    verifier.verify(token, || ready(Ok(jwks_of(&[jwk])))).await
}

#[test]
fn only_one_whole_bearer_token_counts() {
    assert_eq!(bearer_token(&authorization(&["bEARER  abc"])).unwrap(), "abc");
    let cases: [&[&str]; 4] = [&[], &["Basic abc"], &["Bearer "], &["Bearer a", "Bearer a"]];
    for values in cases {
        assert_eq!(bearer_token(&authorization(values)).unwrap_err().status, StatusCode::UNAUTHORIZED);
    }
}

#[test]
fn a_client_is_told_where_to_log_in() {
    let missing =
        Rejected::unauthorized(NO_TOKEN).challenge(&policy(AUTH), "https://gate.example/m").unwrap();
    assert_eq!(missing, r#"Bearer realm="callgate", resource_metadata="https://gate.example/m""#);
    let wrong = Rejected::unauthorized("wrong").challenge(&policy(AUTH), "http://a\"b").unwrap();
    assert_eq!(wrong, r#"Bearer realm="callgate", error="invalid_token""#);
    let found = metadata(&policy(AUTH), "https://gate.example/mcp").unwrap();
    assert_eq!(found.get("authorization_servers").unwrap().text(), r#"["https://id.example"]"#);
    assert_eq!(metadata(&policy(CALLERS), "https://gate.example/mcp"), None);
}

#[test]
fn an_identity_is_revoked_with_its_credential() {
    let policies =
        ["", CALLERS, AUTH, &CALLERS.replace("test", "next"), &format!("{CALLERS}\n{AUTH}")].map(policy);
    let accepted = |id: &str, credential: Credential| {
        let caller = Arc::new(Caller { id: id.to_owned(), ..Caller::anonymous() });
        let identity = Identity { caller, credential };
        policies.each_ref().map(|policy| identity.is_still_accepted(policy))
    };
    let token = Credential::Token("a-long-enough-test-token".into());
    assert_eq!(accepted("anonymous", Credential::Anonymous), [true, false, false, false, false]);
    assert_eq!(accepted("bot", token), [false, true, false, false, true]);
    assert_eq!(accepted("bot", Credential::Jwt(verifier().settings)), [false, false, true, false, false]);
    assert_eq!(accepted("anonymous", Credential::Jwt(verifier().settings)), [false; 5]);
}

#[tokio::test]
async fn a_good_jwt_gives_its_caller_and_is_remembered() {
    let (signer, verifier) = (Signer::new("k"), verifier());
    let token = signer.token(json!({"aud": ["other", "gate"], "realm": {"roles": ["ops", "dev"]}}));
    let caller = verify(&verifier, &token, &signer.jwk).await.unwrap();
    assert_eq!(caller.id, "ann");
    assert_eq!(caller.groups, ["ops", "dev"]);
    assert!(caller.claims.get("realm").is_some());
    assert!(Arc::ptr_eq(&caller, &verify(&verifier, &token, &signer.jwk).await.unwrap()));

    let exact = signer.token(json!({"realm.roles": "exact", "realm": {"roles": ["path"]}}));
    assert_eq!(verify(&verifier, &exact, &signer.jwk).await.unwrap().groups, ["exact"]);
}

#[tokio::test]
async fn a_bad_jwt_is_refused_with_its_cause() {
    let (signer, verifier, now) = (Signer::new("k"), verifier(), get_current_timestamp());
    let under = |header: &str| {
        let token = signer.token(json!({}));
        format!("{}.{}", URL_SAFE_NO_PAD.encode(header), token.split_once('.').unwrap().1)
    };
    for (token, cause) in [
        (signer.token(json!({"exp": now - 60})), "expired"),
        (signer.token(json!({"exp": null})), "`exp`"),
        (signer.token(json!({"nbf": now + 300})), "not valid yet"),
        (signer.token(json!({"iss": "https://other.example"})), "another issuer"),
        (signer.token(json!({"iss": null})), "`iss`"),
        (signer.token(json!({"iss": ["https://id.example"]})), "issuer"),
        (signer.token(json!({"aud": null})), "`aud`"),
        (signer.token(json!({"sub": ""})), "`sub`"),
        (signer.token(json!({"realm": {"roles": [1]}})), "`realm.roles`"),
        (Signer::new("k").token(json!({})), "signature"),
        (under(r#"{"alg":"none"}"#), "supported algorithm"),
        (under(r#"{"alg":"HS256","kid":"k"}"#), "shared secret"),
        (under(r#"{"alg":"ES384","kid":"k"}"#), "no key"),
        (under(r#"{"alg":"ES256","kid":"k","crit":["x"],"x":1}"#), "`crit`"),
    ] {
        let rejected = verify(&verifier, &token, &signer.jwk).await.unwrap_err();
        assert_eq!(rejected.status, StatusCode::UNAUTHORIZED);
        assert!(rejected.cause.contains(cause), "{cause}: {}", rejected.cause);
    }
}

#[tokio::test]
async fn rotation_admits_the_new_key_and_forgets_tokens_of_the_old() {
    let (old, new, verifier) = (Signer::new("old"), Signer::new("new"), verifier());
    let token = old.token(json!({}));
    verify(&verifier, &token, &old.jwk).await.unwrap();
    verify(&verifier, &new.token(json!({})), &new.jwk).await.unwrap();
    assert!(verify(&verifier, &token, &new.jwk).await.unwrap_err().cause.contains("no key"));
}

#[test]
fn unusable_keys_are_skipped() {
    let (good, bad) = (Signer::new("good").jwk, Signer::new("bad").jwk);
    for changes in [
        json!({"use": "enc"}),
        json!({"key_ops": ["sign"]}),
        json!({"alg": "RS256"}),
        json!({"kty": "oct", "k": "AQAB"}),
        json!({"kty": "RSA", "n": "AQAB", "e": "AQAB"}),
        json!({"kty": "OKP", "crv": "Ed25519", "x": "AQAB"}),
    ] {
        let bad = with(bad.clone(), changes);
        let keys = KeySet::parse(&jwks_of(&[&bad, &good])).unwrap();
        assert!(keys.knows(Some("good")) && !keys.knows(Some("bad")), "{bad}");
    }
    assert!(KeySet::parse(b"{}").is_err());
}

#[tokio::test]
async fn requests_that_come_together_share_a_fetch() {
    let (cache, jwk, fetches) = (KeyCache::new(Timing::DEFAULT), Signer::new("k").jwk, Cell::new(0));
    let fetch = || async {
        fetches.set(fetches.get() + 1);
        tokio::task::yield_now().await;
        Ok::<_, String>(jwks_of(&[&jwk]))
    };
    let (first, second) = tokio::join!(cache.get(Some("k"), fetch), cache.get(Some("k"), fetch));
    assert!(first.is_ok() && second.is_ok());
    assert_eq!(fetches.get(), 1);
}

#[tokio::test]
async fn the_last_good_set_outlives_a_failure_but_not_for_ever() {
    let zero = Duration::ZERO;
    let cache = KeyCache::new(Timing {
        fresh: zero,
        min_interval: zero,
        stale_min_interval: zero,
        ..Timing::DEFAULT
    });
    let up = || ready(Ok::<_, String>(jwks_of(&[&Signer::new("k").jwk])));
    let down = || ready(Err::<Vec<u8>, _>("down".to_owned()));
    assert!(cache.get(Some("k"), up).await.is_ok());
    assert!(cache.get(Some("k"), down).await.is_ok());
    let unknown = cache.get(Some("other"), down).await.err().unwrap();
    assert_eq!(
        (unknown.status, unknown.challenge(&policy(AUTH), "")),
        (StatusCode::SERVICE_UNAVAILABLE, None)
    );

    let short =
        KeyCache::new(Timing { fresh: zero, usable: zero, min_interval: zero, stale_min_interval: zero });
    assert!(short.get(Some("k"), up).await.is_err());
}
