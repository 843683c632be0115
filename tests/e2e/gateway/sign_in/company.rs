//! An OpenID Connect provider for a gateway's callers, and a browser that is logged in at it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use url::{Position, Url};

use crate::gateway::jwt::Key;
use crate::harness::{Client, Mock};

pub(super) struct Company {
    pub(super) mock: Mock,
    key: Arc<Key>,
    quirks: Arc<Mutex<Quirks>>,
}

/// How its tokens differ from the usual.
#[derive(Default)]
pub(super) struct Quirks {
    /// Claims that replace the usual ones.
    pub(super) id_token: Value,
    /// Whether a sign-in's access token is one for the gateway, instead of an opaque one.
    pub(super) has_jwt_access_token: bool,
    pub(super) signs_with_other_key: bool,
}

impl Company {
    pub(super) fn new() -> Self {
        let (key, quirks) = (Arc::new(Key::new("key")), Arc::<Mutex<Quirks>>::default());
        let shared = (Arc::clone(&key), Arc::clone(&quirks));
        let mock = Mock::new(move |http| {
            let (key, quirks) = (&shared.0, shared.1.lock().unwrap());
            let issuer = format!("http://{}", http.request.head.get("Host").unwrap());
            let url = Url::parse(&format!("{issuer}{}", http.request.path)).unwrap();
            match url.path() {
                "/.well-known/openid-configuration" => http.json(&metadata(&issuer)),
                "/jwks" => http.json(&key.jwks()),
                "/register" => http.json(&json!({"client_id": "registered"})),
                "/authorize" => {
                    let back = authorize(&url, http.request.head.get("X-User").unwrap());
                    http.respond(302, &format!("Location: {back}\r\n"), "");
                }
                "/token" => http.json(&tokens(&issuer, key, &quirks, &http.request.body)),
                _ => http.respond(404, "", ""),
            }
        });
        Self { mock, key, quirks }
    }

    /// An entry of `auth.jwt`, with these further keys.
    pub(super) fn entry(&self, more: &str) -> String {
        format!("{{issuer: '{}', audience: callgate, {more}}}", self.mock.url(""))
    }

    pub(super) fn token_of(&self, user: &str) -> String {
        self.key.sign(&access_claims(&self.mock.url(""), user))
    }

    pub(super) fn set(&self, quirks: Quirks) {
        *self.quirks.lock().unwrap() = quirks;
    }
}

fn metadata(issuer: &str) -> Value {
    json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/authorize"),
        "token_endpoint": format!("{issuer}/token"),
        "registration_endpoint": format!("{issuer}/register"),
        "jwks_uri": format!("{issuer}/jwks"),
        "code_challenge_methods_supported": ["S256"],
    })
}

/// The code is the ID token's own claims, so the provider remembers nothing.
fn authorize(request: &Url, user: &str) -> Url {
    let asked = |name| parameter(request.query().unwrap(), name);
    let code = json!({"sub": user, "aud": asked("client_id"), "nonce": asked("nonce")});
    Url::parse_with_params(&asked("redirect_uri"), [("code", code.to_string()), ("state", asked("state"))])
        .unwrap()
}

fn tokens(issuer: &str, key: &Key, quirks: &Quirks, form: &str) -> Value {
    let code: Value = serde_json::from_str(&parameter(form, "code")).unwrap();
    let mut claims = access_claims(issuer, code["sub"].as_str().unwrap());
    let access_token = if quirks.has_jwt_access_token { key.sign(&claims) } else { "opaque".into() };
    for more in [&code, &quirks.id_token] {
        claims.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    }
    let id_token =
        if quirks.signs_with_other_key { Key::new("key").sign(&claims) } else { key.sign(&claims) };
    json!({"token_type": "Bearer", "access_token": access_token, "id_token": id_token})
}

fn access_claims(issuer: &str, user: &str) -> Value {
    json!({"iss": issuer, "aud": "callgate", "sub": user, "exp": 4_000_000_000_u64})
}

pub(super) fn parameter(query: &str, name: &str) -> String {
    url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).unwrap().1.into_owned()
}

/// Sends every cookie to every path, which a real browser's user can also do.
#[derive(Clone)]
pub(super) struct Browser {
    user: &'static str,
    pub(super) cookies: BTreeMap<String, String>,
}

impl Browser {
    pub(super) fn of(user: &'static str) -> Self {
        Self { user, cookies: BTreeMap::new() }
    }

    /// Follows every redirect, and returns the last page's status and text.
    pub(super) fn open(&mut self, url: &str) -> (u16, String) {
        self.step(url).map_or_else(|page| page, |next| self.open(&next))
    }

    /// Follows redirects, and returns the first URL that has `part` in it without opening it.
    #[track_caller]
    pub(super) fn open_until(&mut self, url: &str, part: &str) -> String {
        let next = self.step(url).unwrap();
        if next.contains(part) { next } else { self.open_until(&next, part) }
    }

    /// Returns where a URL redirects to, or else its page.
    fn step(&mut self, url: &str) -> Result<String, (u16, String)> {
        let url = Url::parse(url).unwrap();
        assert_eq!(url.host_str(), Some("127.0.0.1"));
        let cookies: Vec<_> = self.cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let client = Client::new(url.port().unwrap()).at(&url[Position::BeforePath..]);
        let mut page = client.with("X-User", self.user).with("Cookie", &cookies.join("; ")).get();
        let cookie = page.head.get("Set-Cookie").and_then(|line| line.split(';').next()?.split_once('='));
        self.cookies.extend(cookie.map(|(name, value)| (name.into(), value.into())));
        match page.head.get("Location") {
            Some(next) => Ok(next.into()),
            None => Err((page.status, page.text())),
        }
    }
}
