//! An OAuth provider that approves every sign-in, and an MCP server that takes only its tokens.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::{Position, Url, form_urlencoded};

use super::mock::Exchange;
use super::{Client, Mock};

type Form = HashMap<String, String>;

pub(crate) struct Provider {
    /// The authorization server.
    pub(crate) issuer: Mock,
    /// The MCP server, at `/mcp`. Its tool `delete` needs the scope `write`.
    pub(crate) server: Mock,
    grants: Arc<Mutex<Grants>>,
}

/// What the provider has issued. Each token maps to its scopes.
#[derive(Default)]
pub(crate) struct Grants {
    /// Answers every request with 503.
    pub(crate) is_down: bool,
    /// Answers a sign-in with `access_denied`.
    pub(crate) denies: bool,
    pub(crate) access_tokens: HashMap<String, String>,
    /// Each works once.
    pub(crate) refresh_tokens: HashMap<String, String>,
    /// The query of each sign-in, by its code.
    codes: HashMap<String, Form>,
    issued: usize,
}

impl Provider {
    /// Every access token and refresh token starts with this.
    pub(crate) const TOKEN_PREFIX: &str = "issued-7f3a9c";

    pub(crate) fn new() -> Self {
        Self::guarding(Exchange::serve)
    }

    /// The script gets the server's requests that have a valid token.
    pub(crate) fn guarding(script: impl Fn(&mut Exchange) + Send + Sync + 'static) -> Self {
        let grants = Arc::new(Mutex::new(Grants::default()));
        let (for_issuer, for_server) = (Arc::clone(&grants), Arc::clone(&grants));
        let issuer = Mock::new(move |http| for_issuer.lock().unwrap().serve(http));
        let issuer_url = issuer.url("");
        let server = Mock::new(move |http| {
            let origin = origin_of(http);
            if http.request.path.starts_with("/.well-known/oauth-protected-resource") {
                return http
                    .json(&json!({"resource": origin + "/mcp", "authorization_servers": [issuer_url]}));
            }
            let token = http.request.head.get("Authorization").and_then(|it| it.strip_prefix("Bearer "));
            let scopes = token.and_then(|token| for_server.lock().unwrap().access_tokens.get(token).cloned());
            let (status, details) = match scopes {
                None => (401, r#"scope="read""#),
                Some(scopes)
                    if http.request.message["params"]["name"] == "delete" && !scopes.contains("write") =>
                {
                    (403, r#"error="insufficient_scope", scope="write""#)
                }
                Some(_) => return script(http),
            };
            let metadata = format!("{origin}/.well-known/oauth-protected-resource/mcp");
            http.respond(
                status,
                &format!("WWW-Authenticate: Bearer resource_metadata=\"{metadata}\", {details}\r\n"),
                "",
            );
        });
        Self { issuer, server, grants }
    }

    pub(crate) fn url(&self) -> String {
        self.server.url("/mcp")
    }

    pub(crate) fn grants(&self) -> MutexGuard<'_, Grants> {
        self.grants.lock().unwrap()
    }

    /// The parameters of each request to one of the provider's paths.
    pub(crate) fn got(&self, path: &str) -> Vec<Form> {
        let requests = self.issuer.requests().into_iter().filter(|it| it.path.starts_with(path));
        requests
            .map(|it| form(it.path.split_once('?').map_or(it.body.as_str(), |(_, query)| query)))
            .collect()
    }
}

/// Opens a loopback link as a browser would, and returns the status and text of the last page.
pub(crate) fn browse(link: &str) -> (u16, String) {
    let url = Url::parse(link).unwrap();
    assert!(matches!(url.host_str(), Some("127.0.0.1" | "localhost")), "{link}");
    let mut page = Client::new(url.port().unwrap()).at(&url[Position::BeforePath..]).get();
    match page.head.get("Location") {
        Some(next) => browse(next),
        None => (page.status, page.text()),
    }
}

impl Grants {
    fn serve(&mut self, http: &mut Exchange) {
        let (issuer, path) = (origin_of(http), http.request.path.clone());
        let (path, query) = path.split_once('?').unwrap_or((&path, ""));
        match path {
            _ if self.is_down => http.respond(503, "", ""),
            "/.well-known/oauth-authorization-server" => http.json(&json!({
                "issuer": issuer,
                "authorization_endpoint": format!("{issuer}/authorize"),
                "token_endpoint": format!("{issuer}/token"),
                "registration_endpoint": format!("{issuer}/register"),
                "revocation_endpoint": format!("{issuer}/revoke"),
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
            })),
            "/register" => {
                let mut client = http.request.message.clone();
                client["client_id"] = json!("registered");
                respond(http, 201, &client);
            }
            "/authorize" => http.respond(302, &format!("Location: {}\r\n", self.authorize(form(query))), ""),
            "/token" => match self.exchange(&form(&http.request.body)) {
                Some(tokens) => http.json(&tokens),
                None => respond(http, 400, &json!({"error": "invalid_grant"})),
            },
            "/revoke" => {
                let token = &form(&http.request.body)["token"];
                self.access_tokens.remove(token);
                self.refresh_tokens.remove(token);
                http.respond(200, "", "");
            }
            _ => http.respond(404, "", ""),
        }
    }

    fn authorize(&mut self, query: Form) -> Url {
        let mut back = Url::parse(&query["redirect_uri"]).unwrap();
        let code = self.issue("code");
        let (name, value) = if self.denies { ("error", "access_denied") } else { ("code", code.as_str()) };
        back.query_pairs_mut().append_pair(name, value).append_pair("state", &query["state"]);
        self.codes.insert(code, query);
        back
    }

    fn exchange(&mut self, body: &Form) -> Option<Value> {
        let scope = match body["grant_type"].as_str() {
            "authorization_code" => {
                let query = self.codes.remove(&body["code"])?;
                let proof = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&body["code_verifier"]));
                (proof == query["code_challenge"]).then(|| query.get("scope").cloned().unwrap_or_default())?
            }
            "refresh_token" => self.refresh_tokens.remove(&body["refresh_token"])?,
            _ => body.get("scope").cloned().unwrap_or_default(),
        };
        let (access, refresh) = (self.issue("access"), self.issue("refresh"));
        self.access_tokens.insert(access.clone(), scope.clone());
        self.refresh_tokens.insert(refresh.clone(), scope.clone());
        Some(json!({
            "token_type": "Bearer", "access_token": access, "refresh_token": refresh, "expires_in": 3600, "scope": scope,
        }))
    }

    fn issue(&mut self, kind: &str) -> String {
        self.issued += 1;
        format!("{}-{kind}-{:04}", Provider::TOKEN_PREFIX, self.issued)
    }
}

fn origin_of(http: &Exchange) -> String {
    format!("http://{}", http.request.head.get("Host").unwrap())
}

fn form(text: &str) -> Form {
    form_urlencoded::parse(text.as_bytes()).into_owned().collect()
}

fn respond(http: &mut Exchange, status: u16, body: &Value) {
    http.respond(status, "Content-Type: application/json\r\n", &body.to_string());
}
