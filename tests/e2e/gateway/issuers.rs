//! Signing in to the gateway: scopes, audiences on every route, several issuers, and discovered keys.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::gateway;
use super::jwt::Key;
use crate::harness::{Client, Mock, Site, assert_mentions, eventually, initialize, outcome, policy, read};

const METADATA: &str = "/.well-known/oauth-protected-resource";

/// An issuer that publishes its keys by OpenID Connect's discovery.
pub(super) struct Issuer {
    url: String,
    key: Key,
    /// While set, its metadata names another issuer.
    is_misnamed: Arc<AtomicBool>,
}

impl Issuer {
    pub(super) fn new() -> Self {
        let (key, is_misnamed) = (Key::new("k"), Arc::new(AtomicBool::new(false)));
        let (jwks, misnamed) = (key.jwks(), Arc::clone(&is_misnamed));
        let mock = Mock::new(move |http| {
            let origin = format!("http://{}", http.request.head.get("Host").unwrap());
            let realm = if misnamed.load(Ordering::SeqCst) { "other" } else { "realm" };
            match http.request.path.as_str() {
                "/realm/.well-known/openid-configuration" => {
                    http.json(
                        &json!({"issuer": format!("{origin}/{realm}"), "jwks_uri": format!("{origin}/keys")}),
                    );
                }
                "/keys" => http.json(&jwks),
                _ => http.respond(404, "", ""),
            }
        });
        Self { url: mock.url("/realm"), key, is_misnamed }
    }

    /// A policy's `auth` for this issuer alone.
    pub(super) fn auth(&self, keys: &str) -> String {
        format!("auth: {{jwt: {{issuer: '{}', {keys}}}}}\n", self.url)
    }

    /// A token of `ann` for the audience `gate`, but for `changes`.
    pub(super) fn token(&self, changes: Value) -> String {
        let mut claims = json!({"iss": self.url, "aud": "gate", "sub": "ann", "exp": 4_000_000_000_u64});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        self.key.sign(&claims)
    }

    fn status(&self, client: &Client, changes: Value) -> u16 {
        client.bearing(&self.token(changes)).post(&initialize()).status
    }
}

#[test]
fn scopes_are_advertised_and_required() {
    let issuer = Issuer::new();
    let (gateway, server) = gateway(&issuer.auth("audience: gate, scopes: [openid, mcp, tools]"), &[]);
    let (client, asked) = (&gateway.client, r#"scope="openid mcp tools""#);
    assert_mentions(client.post(&initialize()).head.get("WWW-Authenticate").unwrap(), &[asked]);
    assert_eq!(client.at(METADATA).get().message()["scopes_supported"], json!(["openid", "mcp", "tools"]));

    for claims in
        [json!({}), json!({"scope": "mcp"}), json!({"scope": "mcp tools2"}), json!({"scp": ["mcp tools"]})]
    {
        let mut response = client.bearing(&issuer.token(claims)).post(&initialize());
        assert_mentions(response.refused(403)["message"].as_str().unwrap(), &["tools"]);
        let challenge = response.head.get("WWW-Authenticate").unwrap();
        assert_mentions(challenge, &[r#"error="insufficient_scope""#, asked, "resource_metadata="]);
    }
    assert!(server.requests().is_empty());
    for claims in
        [json!({"scope": "tools x mcp"}), json!({"scp": "mcp tools"}), json!({"scp": ["mcp", "tools"]})]
    {
        assert_eq!(issuer.status(client, claims), 200);
    }
}

#[test]
fn a_scope_that_is_asked_for_by_uri_may_be_granted_by_name() {
    let issuer = Issuer::new();
    let (gateway, _server) = gateway(&issuer.auth("audience: gate, scopes: ['api://gate/mcp']"), &[]);
    for (scp, expected) in [("mcp", 200), ("api://gate/mcp", 200), ("gate", 403)] {
        assert_eq!(issuer.status(&gateway.client, json!({"scp": scp})), expected, "{scp}");
    }
}

#[test]
fn a_token_for_the_resource_that_a_route_advertises_is_good_there() {
    let (issuer, server) = (Issuer::new(), Mock::server());
    let servers = format!("servers: {{a: {{url: '{0}'}}, b: {{url: '{0}'}}}}", server.url("/mcp"));
    let by_flag = Site::new(&(issuer.auth("audience: gate") + &servers));
    let by_flag = by_flag.listen(&["--public-url", "https://gate.example/tools"]);
    let by_audience = Site::new(&(issuer.auth("audience: gate") + &servers)).listen(&[]);
    let audience = format!("audience: [gate, '{}/mcp']", by_audience.origin);
    by_audience.site.write("policy.yaml", policy(&(issuer.auth(&audience) + &servers)));
    by_audience.proxy.wait_for_log("policy reloaded");

    for client in [&by_flag.client, &by_audience.client] {
        let bearing = |route: &str| {
            let resource = &client.at(&format!("{METADATA}{route}")).get().message()["resource"];
            client.bearing(&issuer.token(json!({"aud": resource})))
        };
        for route in ["/mcp", "/mcp/a"] {
            assert_eq!(bearing(route).at(route).post(&initialize()).status, 200, "{route}");
        }
        for route in ["/sse", "/sse/a"] {
            let mut stream = bearing(route).at(route).get();
            let (_, endpoint) = stream.event().unwrap();
            assert_eq!(bearing(route).at(&endpoint).post(&initialize()).status, 202, "{route}");
        }
        assert_eq!(bearing("/metrics").at("/metrics").get().status, 200);
        assert_eq!(bearing("/mcp").at("/mcp/b").post(&initialize()).status, 200);
        for other in ["/mcp", "/mcp/b"] {
            assert_eq!(bearing("/mcp/a").at(other).post(&initialize()).status, 401, "{other}");
        }
    }
}

#[test]
fn the_host_header_makes_no_audience() {
    let issuer = Issuer::new();
    let (gateway, _server) = gateway(&issuer.auth("audience: [gate, other]"), &[]);
    let client = gateway.client.with("Host", "shop.localhost");
    let error = client
        .bearing(&issuer.token(json!({"aud": "http://shop.localhost/mcp"})))
        .post(&initialize())
        .refused(401);
    assert_mentions(error["message"].as_str().unwrap(), &["another audience", "--public-url"]);
    assert_eq!(issuer.status(&client, json!({"aud": ["x", "other"]})), 200);
}

#[test]
fn the_callers_of_two_issuers_are_kept_apart() {
    let (corp, partner) = (Issuer::new(), Issuer::new());
    let body = format!(
        "auth:
  jwt:
    - {{issuer: '{}', audience: gate, prefix: 'corp:'}}
    - {{issuer: '{}', audience: shared, prefix: 'partner:', scopes: [guest]}}
tools: {{read: {{action: deny, except: ['group:corp:eng']}}}}",
        corp.url, partner.url
    );
    let (gateway, _server) = gateway(&body, &[]);
    let client = &gateway.client;
    assert_eq!(client.at(METADATA).get().message()["authorization_servers"], json!([corp.url, partner.url]));

    let own = client.bearing(&corp.token(json!({"groups": ["eng"]}))).session();
    let guest = partner.token(json!({"aud": "shared", "scope": "guest", "groups": ["eng", "corp:eng"]}));
    assert_eq!(outcome(&own.ask(&read())), "allowed");
    assert_eq!(outcome(&client.bearing(&guest).session().ask(&read())), "denied");
    own.bearing(&guest).post(&read()).refused(404);
    let callers: Vec<_> = gateway.site.decisions().iter().map(|event| event["caller"].clone()).collect();
    assert_eq!(callers, ["corp:ann", "partner:ann"]);

    for claims in
        [json!({"iss": corp.url}), json!({"iss": [corp.url, partner.url]}), json!({"scope": "guest"})]
    {
        assert_eq!(partner.status(client, claims), 401);
    }
    let lacking = client.bearing(&partner.token(json!({"aud": "shared"}))).post(&initialize());
    assert_mentions(lacking.head.get("WWW-Authenticate").unwrap(), &[r#"scope="guest""#]);
}

#[test]
fn keys_are_taken_only_from_metadata_that_names_the_issuer() {
    let issuer = Issuer::new();
    issuer.is_misnamed.store(true, Ordering::SeqCst);
    let (gateway, _server) = gateway(&issuer.auth("audience: gate"), &[]);
    assert_eq!(issuer.status(&gateway.client, json!({})), 503);
    gateway.proxy.wait_for_log("cannot get the JWKS");
    issuer.is_misnamed.store(false, Ordering::SeqCst);
    assert_eq!(issuer.status(&gateway.client, json!({})), 200);
}

#[test]
fn a_session_outlives_a_new_audience_but_not_a_new_scope() {
    let issuer = Issuer::new();
    let (gateway, _server) = gateway(&issuer.auth("audience: gate"), &[]);
    let session = gateway.client.bearing(&issuer.token(json!({}))).session();
    gateway.site.write("policy.yaml", policy(&issuer.auth("audience: [gate, next]")));
    let session = session.bearing(&issuer.token(json!({"aud": "next", "scope": "mcp"})));
    eventually("the new audience", || session.post(&read()).status != 401);
    assert_eq!(outcome(&session.ask(&read())), "allowed");
    gateway.site.write("policy.yaml", policy(&issuer.auth("audience: [gate, next], scopes: [mcp]")));
    eventually("the session to end", || session.post(&read()).status == 404);
}
