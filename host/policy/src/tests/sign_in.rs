use super::gateway::{parse, refused};
use crate::{Address, Jwks, OAuthGrant, OAuthSpec};

fn oauth_of(server: &str) -> Option<OAuthSpec> {
    let policy = parse(&format!("servers: {{a: {{{server}}}}}")).unwrap();
    let Address::Url { oauth, .. } = &policy.servers()[0].address else { panic!("no URL") };
    oauth.as_deref().cloned()
}

#[test]
fn a_server_signs_in_unless_it_is_given_an_authorization() {
    assert_eq!(oauth_of("url: 'https://a.example', headers: {X-Key: b}"), Some(OAuthSpec::default()));
    for server in [
        "url: 'https://a.example', headers: {AUTHORIZATION: b}",
        "url: 'https://a.example', headers: {Authorization: 'Bearer ${caller.claims.token}'}",
        "url: 'https://a.example', forward_headers: [Authorization]",
        "url: 'https://ann:hunter2@a.example'",
    ] {
        assert_eq!(oauth_of(server), None, "{server}");
        refused(&format!("servers: {{a: {{{server}, oauth: {{}}}}}}"), "never signs in");
    }
}

#[test]
fn a_clients_secret_stays_secret() {
    let server = "url: 'https://a.example', oauth: {grant: client_credentials, issuer: 'https://id.example', \
        client_id: gate, client_secret: '${TOKEN}', scopes: [read]}";
    let expected = OAuthSpec {
        grant: OAuthGrant::ClientCredentials,
        issuer: Some("https://id.example".into()),
        client_id: Some("gate".into()),
        client_secret: Some("hunter2".to_owned().into()),
        scopes: vec!["read".into()],
        redirect_uri: None,
    };
    assert_eq!(oauth_of(server), Some(expected));
    let auth =
        "auth: {jwt: {issuer: 'https://id.example', audience: a, client_id: b, client_secret: '${TOKEN}'}}";
    for body in [format!("servers: {{a: {{{server}}}}}"), auth.to_owned()] {
        let policy = parse(&body).unwrap();
        assert_eq!(policy.secret_variables(), ["TOKEN"]);
        assert!(!format!("{policy:?}").contains("hunter2"));
    }
}

#[test]
fn mistakes_in_oauth_are_refused() {
    for (oauth, expected) in [
        ("grant: password", "`authorization_code` or `client_credentials`"),
        ("grant: client_credentials, client_id: a", "`client_secret` is missing"),
        ("client_secret: hunter2", "`client_id` is missing"),
        ("issuer: 'http://id.example'", "plain HTTP"),
        ("issuer: 'https://id.example/?hunter2'", "no `?`"),
        ("scopes: [read write]", "not a scope"),
        ("redirect_uri: 'https://a.example:8443/back'", "cannot listen"),
        ("redirect_uri: 'http://localhost/back'", "cannot listen"),
    ] {
        refused(&format!("servers:\n  a: {{url: 'https://a.example', oauth: {{{oauth}}}}}"), expected);
    }
    refused("servers: {a: {command: a, oauth: {}}}", "a server with a `url`");
}

#[test]
fn several_issuers_are_read() {
    let policy = parse(
        "auth:
  jwt:
    - {issuer: 'https://a.example', audience: [x, y], scopes: [mcp], prefix: 'corp:'}
    - {issuer: b, audience: z, jwks: k.json, prefix: 'partner:'}
servers: {a: {command: a, for: ['corp:ann', 'group:partner:eng']}}",
    )
    .unwrap();
    let [first, second] = policy.issuers() else { panic!("not two") };
    assert_eq!((&first.jwks, first.prefix.as_str()), (&Jwks::Discovered, "corp:"));
    assert_eq!([&first.audiences[..], &first.scopes, &second.audiences].concat(), ["x", "y", "mcp", "z"]);
}

#[test]
fn issuers_whose_callers_could_be_confused_are_refused() {
    for (second, expected) in [
        ("issuer: b", "`prefix` is missing"),
        ("issuer: b, prefix: ''", "this value is empty"),
        ("issuer: b, prefix: corp", "could pass for"),
        ("issuer: b, prefix: 'corp:x'", "could pass for"),
        ("issuer: b, prefix: co", "could pass for"),
        ("issuer: b, prefix: 'group:'", "could not name"),
        ("issuer: a, prefix: 'other:'", "listed twice"),
    ] {
        let first = "{issuer: a, audience: x, jwks: k, prefix: corp}";
        refused(&format!("auth: {{jwt: [{first}, {{audience: x, jwks: k, {second}}}]}}"), expected);
    }
}

#[test]
fn mistakes_in_an_issuer_are_refused() {
    for (jwt, expected) in [
        ("[]", "this list is empty"),
        ("{issuer: a, audience: [], jwks: k}", "this list is empty"),
        ("{issuer: a, audience: x}", "cannot be discovered"),
        ("{issuer: 'http://id.example', audience: x}", "plain HTTP"),
        ("{issuer: a, audience: x, jwks: k, scopes: ['a\"b']}", "not a scope"),
    ] {
        refused(&format!("auth: {{jwt: {jwt}}}"), expected);
    }
}
