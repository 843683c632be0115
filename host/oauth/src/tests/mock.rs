//! A server and provider that takes each refresh token once, and whose answers a test can replace.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use callgate_policy::OAuthSpec;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use url::{Url, form_urlencoded};

use super::process;
use crate::{Account, TokenStore};

pub(super) const RESOURCE: &str = "/.well-known/oauth-protected-resource/mcp";
pub(super) const METADATA: &str = "/.well-known/oauth-authorization-server";

pub(super) type Form = HashMap<String, String>;

pub(super) struct Mock {
    pub(super) origin: String,
    pub(super) folder: TempDir,
    pub(super) shared: Arc<Shared>,
}

#[derive(Default)]
pub(super) struct Shared {
    /// While a test holds this, requests are recorded but not answered.
    pub(super) pause: tokio::sync::Mutex<()>,
    answers: Mutex<HashMap<String, (u16, String)>>,
    requests: Mutex<Vec<(String, Form)>>,
    issued: Mutex<u32>,
}

impl Mock {
    pub(super) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let shared = Arc::<Shared>::default();
        let router = Router::new().fallback(answer).with_state(Arc::clone(&shared));
        tokio::spawn(async { axum::serve(listener, router).await });
        let mock = Self { origin, folder: tempfile::tempdir().unwrap(), shared };
        let (server, origin) = (mock.server(), &mock.origin);
        mock.set(
            RESOURCE,
            200,
            json!({"resource": server, "authorization_servers": [origin], "scopes_supported": ["read"]}),
        );
        mock.set("/register", 201, json!({"client_id": "registered"}));
        mock.set("/revoke", 200, "");
        mock.set_metadata(json!({}));
        mock
    }

    pub(super) fn server(&self) -> Url {
        format!("{}/mcp", self.origin).parse().unwrap()
    }

    pub(super) fn store(&self) -> TokenStore {
        TokenStore::on_disk(self.folder.path(), "")
    }

    /// The local person's account, in a new process.
    pub(super) fn account(&self) -> Account {
        self.account_with(&OAuthSpec::default())
    }

    pub(super) fn account_with(&self, spec: &OAuthSpec) -> Account {
        process(&self.store()).account(&self.server(), spec, None)
    }

    /// The body of a redirect is also its `Location`.
    pub(super) fn set(&self, path: &str, status: u16, body: impl ToString) {
        self.shared.answers.lock().insert(path.into(), (status, body.to_string()));
    }

    pub(super) fn unset(&self, path: &str) {
        self.shared.answers.lock().remove(path);
    }

    pub(super) fn set_metadata(&self, changes: Value) {
        let at = |path: &str| format!("{}/{path}", self.origin);
        let mut metadata = json!({
            "issuer": self.origin,
            "authorization_endpoint": at("authorize"),
            "token_endpoint": at("token"),
            "registration_endpoint": at("register"),
            "revocation_endpoint": at("revoke"),
            "code_challenge_methods_supported": ["S256"],
        });
        metadata.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        self.set(METADATA, 200, metadata);
    }

    /// The forms that were sent to a path, each with its `authorization` header.
    pub(super) fn requests(&self, path: &str) -> Vec<Form> {
        self.shared
            .requests
            .lock()
            .iter()
            .filter(|(to, _)| to == path)
            .map(|(_, form)| form.clone())
            .collect()
    }
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, HeaderMap, String) {
    let mut form: Form = form_urlencoded::parse(body.as_bytes()).into_owned().collect();
    form.extend(headers.get("authorization").map(|it| ("authorization".into(), it.to_str().unwrap().into())));
    shared.requests.lock().push((uri.path().into(), form.clone()));
    if uri.path() == "/token" {
        drop(shared.pause.lock().await);
    }
    let fixed = shared.answers.lock().get(uri.path()).cloned();
    let (status, body) = match (fixed, uri.path()) {
        (Some(fixed), _) => fixed,
        (None, "/token") => tokens(&form, &mut shared.issued.lock()),
        (None, _) => (404, String::new()),
    };
    let mut headers = HeaderMap::new();
    if (300..400).contains(&status) {
        headers.insert("location", body.parse().unwrap());
    }
    (StatusCode::from_u16(status).unwrap(), headers, body)
}

fn tokens(form: &Form, issued: &mut u32) -> (u16, String) {
    if form.get("refresh_token").is_some_and(|token| *token != format!("refresh-{issued}")) {
        return (400, json!({"error": "invalid_grant"}).to_string());
    }
    *issued += 1;
    let (access, refresh) = (format!("access-{issued}"), format!("refresh-{issued}"));
    (200, json!({"access_token": access, "refresh_token": refresh, "expires_in": 3600}).to_string())
}
