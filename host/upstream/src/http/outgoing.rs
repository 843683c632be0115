//! Builds and sends HTTP requests. Headers come from the judged body and the settings, never from the client's.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use callgate_mcp::{Json, Message, headers, key, method};
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use hyper::body::{Body, Frame, SizeHint};
use reqwest::{Request, Response};
use tokio::sync::oneshot;

use super::Http;
use super::web::describe;
use crate::event::Lost;
use crate::link::{Extras, TRACE_HEADERS};

pub(super) const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const MAX_REDIRECTS: usize = 3;

/// Dropped when a request's body is taken by a connection.
pub(super) type Departure = Option<oneshot::Sender<()>>;

impl Http {
    pub(super) async fn post(
        &self,
        message: &Message,
        extras: &Extras,
        departure: Departure,
    ) -> Result<Response, Lost> {
        let mut headers = self.headers(Some(message), extras);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        self.call(Method::POST, headers, Some(message), departure).await
    }

    pub(super) async fn get_stream(
        &self,
        extras: &Extras,
        last_event: Option<&str>,
    ) -> Result<Response, Lost> {
        let mut headers = self.headers(None, extras);
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        headers.extend(last_event.and_then(|id| header("last-event-id", id)));
        self.call(Method::GET, headers, None, None).await
    }

    pub(super) fn headers(&self, message: Option<&Message>, extras: &Extras) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(12);
        if let Some(client) = &extras.client_headers {
            for name in TRACE_HEADERS.map(HeaderName::from_static).iter().chain(&self.remote.forward) {
                headers.remove(name);
                client.get_all(name).iter().for_each(|value| _ = headers.append(name, value.clone()));
            }
        }
        headers.extend(self.remote.headers.clone());
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));

        let modern = message
            .filter(|message| message.is_modern())
            .and_then(|message| Some((message, message.at(&["_meta", key::PROTOCOL_VERSION])?)));
        if let Some((message, version)) = modern {
            headers.extend(version.as_str().and_then(|version| header(VERSION.as_str(), &version)));
            headers.extend(header("mcp-method", message.method()));
            headers.extend(
                headers::name_of(message).and_then(|name| header("mcp-name", &headers::encode(&name))),
            );
            headers.extend(extras.params.iter().filter_map(|(name, value)| header(name, value)));
        } else if message.is_none_or(|message| message.method() != method::INITIALIZE) {
            let state = self.state.lock();
            headers.extend(state.session.clone().map(|session| (SESSION_ID, session)));
            headers.extend(state.version.clone().map(|version| (VERSION, version)));
        }
        headers
    }

    /// Follows the redirects that keep the method, on the same origin only.
    pub(super) async fn call(
        &self,
        method: Method,
        headers: HeaderMap,
        message: Option<&Message>,
        mut departure: Departure,
    ) -> Result<Response, Lost> {
        let client = self.web.client(&self.remote.url).map_err(Lost::unsent)?;
        let (endpoint, moved_to) = {
            let state = self.state.lock();
            (
                state.endpoint.clone().filter(|_| message.is_some_and(|message| !message.is_modern())),
                state.moved_to.clone(),
            )
        };
        let is_endpoint = endpoint.is_some();
        let mut url = endpoint.or(moved_to).unwrap_or_else(|| self.remote.url.clone());
        for _ in 0..=MAX_REDIRECTS {
            let mut request = Request::new(method.clone(), url);
            *request.headers_mut() = headers.clone();
            *request.body_mut() = message.map(|message| {
                reqwest::Body::wrap(Departing {
                    body: Some(message.json().clone()),
                    departure: departure.take(),
                })
            });
            let response = client.execute(request).await.map_err(|error| match error.is_connect() {
                true => Lost::unsent(format!("it cannot be reached: {}", describe(error))),
                false => Lost::unanswered(format!("the connection broke: {}", describe(error))),
            })?;
            if !matches!(response.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT) {
                return Ok(response);
            }
            let location =
                response.headers().get(LOCATION).and_then(|to| response.url().join(to.to_str().ok()?).ok());
            let location = location.filter(|to| to.origin() == self.remote.url.origin());
            url = location
                .ok_or_else(|| Lost::unsent("it redirects to another origin, which is not followed"))?;
            if !is_endpoint {
                self.state.lock().moved_to = Some(url.clone());
            }
        }
        Err(Lost::unsent(format!("it redirects more than {MAX_REDIRECTS} times")))
    }
}

fn header(name: &str, value: &str) -> Option<(HeaderName, HeaderValue)> {
    Some((name.parse().ok()?, value.parse().ok()?))
}

struct Departing {
    body: Option<Json>,
    departure: Departure,
}

impl Body for Departing {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.departure = None;
        Poll::Ready(self.body.take().map(|body| Ok(Frame::data(Bytes::from_owner(body)))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.body.as_ref().map_or(0, |body| body.text().len() as u64))
    }
}
