//! Callers with JWTs.

use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use rcgen::KeyPair;
use serde_json::{Value, json};

use super::gateway;
use crate::harness::{Client, Gateway, Mock, assert_mentions, eventually, initialize, outcome, read};

pub(super) struct Key(&'static str, KeyPair);

impl Key {
    pub(super) fn new(id: &'static str) -> Self {
        Self(id, KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap())
    }

    pub(super) fn jwks(&self) -> Value {
        let (x, y) = self.1.public_key_raw()[1..].split_at(32);
        let [x, y] = [x, y].map(|part| URL_SAFE_NO_PAD.encode(part));
        json!({"keys": [{"kty": "EC", "crv": "P-256", "alg": "ES256", "use": "sig", "kid": self.0, "x": x, "y": y}]})
    }

    pub(super) fn sign(&self, claims: &Value) -> String {
        sign(self.0, Algorithm::ES256, &EncodingKey::from_ec_der(&self.1.serialize_der()), claims)
    }
}

fn sign(id: &str, algorithm: Algorithm, key: &EncodingKey, claims: &Value) -> String {
    let mut header = Header::new(algorithm);
    header.kid = Some(id.to_owned());
    jsonwebtoken::encode(&header, claims, key).unwrap()
}

/// A gateway, and the issuer that it trusts.
struct Realm {
    gateway: Gateway,
    issuer: String,
    key: Key,
    published: Arc<Mutex<Value>>,
}

impl Realm {
    fn new(rules: &str) -> Self {
        Self::with("groups", rules, &[])
    }

    fn with(groups_claim: &str, rules: &str, flags: &[&str]) -> Self {
        let key = Key::new("first");
        let published = Arc::new(Mutex::new(key.jwks()));
        let jwks = Arc::clone(&published);
        let issuer = Mock::new(move |http| http.json(&jwks.lock().unwrap())).url("");
        let auth = format!(
            "auth: {{jwt: {{issuer: '{issuer}', audience: callgate, jwks: '{issuer}/jwks', groups_claim: '{groups_claim}'}}}}"
        );
        Self { gateway: gateway(&format!("{auth}\n{rules}"), flags).0, issuer, key, published }
    }

    fn claims(&self) -> Value {
        json!({"iss": self.issuer, "aud": "callgate", "sub": "ann", "exp": 4_000_000_000_u64})
    }

    /// A client whose token has these claims too.
    fn client(&self, more: &Value) -> Client {
        let mut claims = self.claims();
        claims.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        self.gateway.client.bearing(&self.key.sign(&claims))
    }

    fn status(&self, token: &str) -> u16 {
        self.gateway.client.bearing(token).post(&initialize()).status
    }
}

#[test]
fn rules_see_a_tokens_groups_and_claims() {
    let realm = Realm::new(
        "tools: {read: {rules: [{name: red, except: ['group:admin'], conditions: [{path: caller.claims.team, op: eq, value: red}]}]}}",
    );
    for (team, group, expected) in
        [("red", "staff", "allowed"), ("blue", "staff", "denied"), ("blue", "admin", "allowed")]
    {
        let mut claims = realm.claims();
        claims["team"] = json!(team);
        claims["groups"] = json!([group]);
        let client = realm.gateway.client.bearing(&realm.key.sign(&claims));
        assert_eq!(outcome(&client.session().ask(&read())), expected);
    }
}

#[test]
fn a_wrong_or_missing_claim_is_refused() {
    let realm = Realm::new("");
    assert_eq!(realm.status(&realm.key.sign(&realm.claims())), 200);
    for (name, wrong) in
        [("iss", json!("other")), ("aud", json!("other")), ("exp", json!(1)), ("sub", json!({}))]
    {
        let mut claims = realm.claims();
        claims[name] = wrong;
        assert_eq!(realm.status(&realm.key.sign(&claims)), 401, "a wrong {name}");
        claims.as_object_mut().unwrap().remove(name);
        assert_eq!(realm.status(&realm.key.sign(&claims)), 401, "no {name}");
    }
}

#[test]
fn a_wrong_key_or_algorithm_is_refused() {
    let realm = Realm::new("");
    let claims = realm.claims();
    let public = EncodingKey::from_secret(realm.key.1.public_key_raw()).unwrap();
    let parts = [json!({"alg": "none", "kid": "first"}), claims.clone()];
    let unsigned = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".") + ".";
    for token in
        [Key::new("first").sign(&claims), sign("first", Algorithm::HS256, &public, &claims), unsigned]
    {
        assert_eq!(realm.status(&token), 401, "{token}");
    }
}

#[test]
fn the_keys_can_rotate() {
    let realm = Realm::new("");
    assert_eq!(realm.status(&realm.key.sign(&realm.claims())), 200);
    let next = Key::new("second");
    *realm.published.lock().unwrap() = next.jwks();
    let token = next.sign(&realm.claims());
    eventually("the new key to be accepted", || realm.status(&token) == 200);
    assert_eq!(realm.status(&realm.key.sign(&realm.claims())), 401);
}

#[test]
fn the_challenge_leads_to_metadata_that_names_the_issuer() {
    const PATH: &str = "/.well-known/oauth-protected-resource";
    let Realm { gateway, issuer, .. } = &Realm::new("");
    let refusal = gateway.client.post(&initialize());
    let link = format!("resource_metadata=\"{}{PATH}", gateway.origin);
    assert_mentions(refusal.head.get("WWW-Authenticate").unwrap(), &[&link]);
    let metadata = gateway.client.at(&format!("{PATH}/mcp")).get().message();
    assert_eq!(metadata["resource"], format!("{}/mcp", gateway.origin));
    assert_eq!(metadata["authorization_servers"], json!([issuer]));
    assert_eq!(super::gateway("", &[]).0.client.at(PATH).get().status, 404);
}

#[test]
fn a_token_whose_groups_overflowed_is_refused() {
    for (groups_claim, claims, marker) in [
        ("groups", json!({"hasgroups": true}), "`hasgroups`"),
        ("groups", json!({"hasgroups": "true", "groups": []}), "`hasgroups`"),
        ("groups", json!({"_claim_names": {"groups": "src1"}}), "`_claim_names`"),
        ("realm.roles", json!({"_claim_names": {"realm": "src1"}}), "`_claim_names`"),
        (
            "https://a.example/teams",
            json!({"_claim_names": {"https://a.example/teams": "src1"}}),
            "`_claim_names`",
        ),
    ] {
        let realm = Realm::with(groups_claim, "", &[]);
        let error = realm.client(&claims).post(&initialize()).refused(401);
        assert_mentions(error["message"].as_str().unwrap(), &[marker, groups_claim, "left out"]);
    }
}

#[test]
fn the_overflow_of_another_claim_refuses_nobody() {
    for (groups_claim, claims) in [
        ("roles", json!({"hasgroups": true, "_claim_names": {"groups": "src1"}, "roles": ["staff"]})),
        ("groups", json!({"hasgroups": false, "_claim_names": {"address": "src1"}})),
    ] {
        let realm = Realm::with(groups_claim, "", &[]);
        assert_eq!(outcome(&realm.client(&claims).session().ask(&read())), "allowed", "{claims}");
    }
}

#[test]
fn only_scopes_are_split_on_spaces() {
    let rules = "tools: {read: {rules: [{name: barred, for: ['group:readonly', 'group:Night Shift'], action: deny}]}}";
    for (groups_claim, value, expected) in [
        ("scope", json!("openid readonly"), "denied"),
        ("scope", json!("openid write"), "allowed"),
        ("scp", json!("readonly  openid"), "denied"),
        ("scp", json!(["openid", "readonly"]), "denied"),
        ("groups", json!("Night Shift"), "denied"),
        ("groups", json!("not readonly"), "allowed"),
    ] {
        let realm = Realm::with(groups_claim, rules, &[]);
        let client = realm.client(&json!({groups_claim: value}));
        assert_eq!(outcome(&client.session().ask(&read())), expected, "{groups_claim}: {value}");
    }
}

#[test]
fn the_challenge_and_metadata_of_every_route_lie_under_the_public_url() {
    const PUBLIC: &str = "https://gate.example/tools";
    const METADATA: &str = "/.well-known/oauth-protected-resource";
    let realm = Realm::with("groups", "", &["--public-url", PUBLIC]);
    let client = &realm.gateway.client;
    for (route, resource) in [
        ("/mcp", "/mcp"),
        ("/mcp/git", "/mcp/git"),
        ("/sse", "/sse"),
        ("/messages/git?sessionId=1", "/sse/git"),
        ("/metrics", "/metrics"),
    ] {
        let link = format!("resource_metadata=\"{PUBLIC}{METADATA}{resource}\"");
        assert_mentions(client.at(route).get().head.get("WWW-Authenticate").unwrap(), &[&link]);
        // The link with and without the public path, and the URL that RFC 9728 derives from the resource.
        for start in [format!("/tools{METADATA}"), METADATA.to_owned(), format!("{METADATA}/tools")] {
            let metadata = client.at(&format!("{start}{resource}")).get().message();
            assert_eq!(metadata["resource"], format!("{PUBLIC}{resource}"), "{start}");
        }
    }
}
