//! Which request goes where, and what all must pass first.

use std::sync::Arc;

use callgate_mcp::Json;
use http::header::{self, ALLOW, HOST, ORIGIN, RETRY_AFTER, VARY, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderValue, Method, Request, StatusCode};
use hyper::body::Incoming;

use super::HttpServer;
use super::admission::Admitted;
use super::auth::{self, Identity};
use super::reply::{self, Refused, Response};
use crate::servers::Endpoint;

const METADATA: &str = "/.well-known/oauth-protected-resource";
pub(super) const SSE_MESSAGES: &str = "/messages";

/// A request that has passed the common checks.
pub(super) struct AuthenticatedRequest {
    pub(super) parts: Parts,
    pub(super) identity: Identity,
    /// The alias in the path, or nothing.
    pub(super) alias: String,
    pub(super) admitted: Admitted,
}

impl HttpServer {
    pub(super) async fn respond(self: Arc<Self>, request: Request<Incoming>) -> Response {
        let status = |status, word: &str| reply::json(status, &Json::object([("status", word.into())]));
        match request.uri().path() {
            "/readyz" if self.stop.soon.is_cancelled() => {
                return status(StatusCode::SERVICE_UNAVAILABLE, "draining");
            }
            "/healthz" | "/readyz" => return status(StatusCode::OK, "ok"),
            _ => {}
        }
        if let Err(cause) =
            self.origins.check(request.headers(), self.proxy.gate.snapshot().policy().requires_callers())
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

    async fn route(self: &Arc<Self>, request: Request<Incoming>) -> Result<Response, Refused> {
        let (parts, body) = request.into_parts();
        let path = parts.uri.path().trim_end_matches('/');
        if parts.method == Method::OPTIONS {
            return Ok(preflight(&parts));
        }
        if let Some(resource) = path.strip_prefix(METADATA) {
            let resource =
                format!("{}{}", self.base_url(&parts), if resource.is_empty() { "/mcp" } else { resource });
            let metadata =
                auth::metadata(self.proxy.gate.snapshot().policy(), &resource).ok_or_else(not_found)?;
            return Ok(reply::json(StatusCode::OK, &metadata));
        }
        if path == "/metrics" {
            self.identify(&parts).await?;
            return Ok(Box::pin(super::metrics::respond(&self.proxy.gate)).await);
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
        match (root, &request.parts.method) {
            ("/mcp", &Method::POST) => self.post(request, body).await,
            ("/mcp", &Method::GET) => Box::pin(self.open_stream(&request)).await,
            ("/mcp", &Method::DELETE) => Box::pin(self.delete(&request)).await,
            ("/sse", &Method::GET) => self.open_sse_session(&request),
            (SSE_MESSAGES, &Method::POST) => Box::pin(self.post_to_sse_session(request, body)).await,
            _ => Err(wrong_method(if root == "/sse" { "GET" } else { "POST" })),
        }
    }

    async fn identify(&self, parts: &Parts) -> Result<Identity, Refused> {
        let snapshot = self.proxy.gate.snapshot();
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

    /// What a path's alias serves.
    pub(super) fn endpoint(&self, alias: &str) -> Result<Endpoint, Refused> {
        let offered = match &self.proxy.endpoint {
            endpoint if alias.is_empty() => return Ok(endpoint.clone()),
            Endpoint::Merged => {
                self.proxy.gate.snapshot().policy().servers().iter().any(|spec| spec.alias == alias)
            }
            Endpoint::Alias(own) => **own == *alias,
            Endpoint::One(_) => false,
        };
        offered
            .then(|| Endpoint::Alias(alias.into()))
            .ok_or_else(|| reply::refuse(StatusCode::NOT_FOUND, None, "there is no such server"))
    }

    fn base_url(&self, parts: &Parts) -> String {
        match &self.listen.public_url {
            Some(url) => url.as_str().trim_end_matches('/').trim_end_matches("/mcp").into(),
            None => format!(
                "{}://{}",
                self.scheme(),
                parts.headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or("localhost")
            ),
        }
    }

    pub(super) fn too_many_connections(&self) -> Response {
        *busy(
            None,
            &format!(
                "{} connections are open, which is the limit (--max-connections)",
                self.listen.max_connections
            ),
        )
    }
}

/// For a page on an origin that is allowed.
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

pub(super) fn busy(id: Option<&Json>, cause: &str) -> Refused {
    let mut refused = reply::refuse(StatusCode::SERVICE_UNAVAILABLE, id, cause);
    refused.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    refused
}

pub(super) fn wrong_method(allowed: &'static str) -> Refused {
    reply::with(
        *reply::refuse(StatusCode::METHOD_NOT_ALLOWED, None, &format!("this takes {allowed}")),
        ALLOW,
        allowed,
    )
    .into()
}

fn not_found() -> Refused {
    reply::refuse(StatusCode::NOT_FOUND, None, "there is nothing here; MCP is served at /mcp")
}
