//! Checks each request's host, origin and token, and picks its handler by path and method.

use std::sync::Arc;

use callgate_gate::Gate;
use callgate_mcp::Json;
use callgate_web::Client;
use http::header::{self, HOST, ORIGIN, VARY, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::admission::Admitted;
use super::auth::{self, Authenticator, Identity};
use super::body::BodyReader;
use super::metrics;
use super::options::Listen;
use super::origin::AllowList;
use super::post::PostHandler;
use super::reply::{self, Refused, Response, wrong_method};
use super::request::AuthenticatedRequest;
use super::sessions::{SessionTable, SharedSessions};
use super::streams::{SSE_MESSAGES, StreamHandler};
use crate::proxy::Proxy;

const METADATA: &str = "/.well-known/oauth-protected-resource";

pub(super) struct Router {
    gate: Arc<Gate>,
    allow_list: AllowList,
    authenticator: Authenticator,
    posts: PostHandler,
    streams: StreamHandler,
    scheme: &'static str,
    public_url: Option<Url>,
    /// Cancelled once the proxy has been asked to stop.
    draining: CancellationToken,
}

impl Router {
    pub(super) fn new(
        proxy: &Arc<Proxy>,
        listen: &Listen,
        sessions: &Arc<SessionTable>,
        draining: &CancellationToken,
    ) -> Self {
        let shared = Arc::new(SharedSessions::new(Arc::clone(proxy), Arc::clone(sessions), listen));
        let bodies = BodyReader::new(listen, proxy.connector.bounds, draining.clone());
        Self {
            gate: Arc::clone(&proxy.gate),
            allow_list: AllowList::new(
                listen.address.ip(),
                listen.hosts.clone(),
                listen.origins.clone(),
                listen.public_url.as_ref(),
            ),
            authenticator: Authenticator::new(
                Client::new(proxy.connector.trust.clone()),
                proxy.policy_folder.clone(),
            ),
            posts: PostHandler::new(
                Arc::clone(&proxy.gate),
                bodies,
                Arc::clone(sessions),
                Arc::clone(&shared),
            ),
            streams: StreamHandler::new(Arc::clone(sessions), shared),
            scheme: listen.scheme(),
            public_url: listen.public_url.clone(),
            draining: draining.clone(),
        }
    }

    pub(super) async fn respond(&self, request: Request<Incoming>) -> Response {
        let status = |status, word: &str| reply::json(status, &Json::object([("status", word.into())]));
        match request.uri().path() {
            "/readyz" if self.draining.is_cancelled() => {
                return status(StatusCode::SERVICE_UNAVAILABLE, "draining");
            }
            "/healthz" | "/readyz" => return status(StatusCode::OK, "ok"),
            _ => {}
        }
        if let Err(cause) =
            self.allow_list.check(request.headers(), self.gate.snapshot().policy().requires_callers())
        {
            return *reply::refuse(StatusCode::FORBIDDEN, None, &cause);
        }
        let origin = request.headers().get(ORIGIN).cloned();
        let mut response = self.route(request).await.unwrap_or_else(|refused| *refused);
        if let Some(origin) = origin {
            response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            response = reply::with(
                response,
                header::ACCESS_CONTROL_EXPOSE_HEADERS,
                "mcp-session-id, www-authenticate",
            );
            response = reply::with(response, VARY, "origin");
        }
        response
    }

    async fn route(&self, request: Request<Incoming>) -> Result<Response, Refused> {
        let (parts, body) = request.into_parts();
        let path = parts.uri.path().trim_end_matches('/');
        if parts.method == Method::OPTIONS {
            return Ok(preflight(&parts));
        }
        if let Some(resource) = path.strip_prefix(METADATA) {
            let resource =
                format!("{}{}", self.base_url(&parts), if resource.is_empty() { "/mcp" } else { resource });
            let metadata = auth::metadata(self.gate.snapshot().policy(), &resource).ok_or_else(not_found)?;
            return Ok(reply::json(StatusCode::OK, &metadata));
        }
        if path == "/metrics" {
            self.identify(&parts).await?;
            return Ok(Box::pin(metrics::respond(&self.gate)).await);
        }
        let (root, alias) = ["/mcp", "/sse", SSE_MESSAGES]
            .into_iter()
            .find_map(|root| match path.strip_prefix(root)? {
                "" => Some((root, "")),
                rest => Some((root, rest.strip_prefix('/')?)),
            })
            .ok_or_else(not_found)?;

        let request = AuthenticatedRequest {
            identity: self.identify(&parts).await?,
            alias: alias.into(),
            admitted: Admitted::default(),
            parts,
        };
        // The rarer handlers are boxed, so that the future of a POST stays small.
        match (root, &request.parts.method) {
            ("/mcp", &Method::POST) => self.posts.post(request, body).await,
            ("/mcp", &Method::GET) => Box::pin(self.streams.open(&request)).await,
            ("/mcp", &Method::DELETE) => Box::pin(self.streams.delete(&request)).await,
            ("/sse", &Method::GET) => self.streams.open_sse_session(&request),
            (SSE_MESSAGES, &Method::POST) => Box::pin(self.posts.post_to_sse_session(request, body)).await,
            _ => Err(wrong_method(if root == "/sse" { "GET" } else { "POST" })),
        }
    }

    async fn identify(&self, parts: &Parts) -> Result<Identity, Refused> {
        let snapshot = self.gate.snapshot();
        self.authenticator.identify(snapshot.policy(), &parts.headers).await.map_err(|rejected| {
            let metadata = snapshot
                .policy()
                .jwt()
                .map(|_| format!("{}{METADATA}{}", self.base_url(parts), parts.uri.path()));
            let mut refused = reply::refuse(rejected.status, None, &rejected.cause);
            refused
                .headers_mut()
                .extend(rejected.challenge(metadata.as_deref()).map(|value| (WWW_AUTHENTICATE, value)));
            refused
        })
    }

    fn base_url(&self, parts: &Parts) -> String {
        match &self.public_url {
            Some(url) => url.as_str().trim_end_matches('/').trim_end_matches("/mcp").into(),
            None => format!(
                "{}://{}",
                self.scheme,
                parts.headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or("localhost")
            ),
        }
    }
}

/// Answers a CORS preflight request. Its origin has already been checked.
fn preflight(parts: &Parts) -> Response {
    let mut response = reply::with(
        reply::empty(StatusCode::NO_CONTENT),
        header::ACCESS_CONTROL_ALLOW_METHODS,
        "GET, POST, DELETE",
    );
    let asked = parts.headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    response.headers_mut().extend(asked.map(|names| (header::ACCESS_CONTROL_ALLOW_HEADERS, names)));
    response
}

fn not_found() -> Refused {
    reply::refuse(StatusCode::NOT_FOUND, None, "there is nothing here; MCP is served at /mcp")
}
