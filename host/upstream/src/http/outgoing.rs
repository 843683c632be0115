//! Builds and sends HTTP requests. Headers come from the judged body and the settings, never from the client's.

use std::sync::Arc;

use bytes::Bytes;
use callgate_mcp::{Message, headers, key, method};
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};

use super::Http;
use crate::event::Lost;
use crate::link::{Extras, TRACE_HEADERS};
use crate::web::{Address, Departure, Outgoing, Response, header};

pub(super) const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");
static TRACE: [HeaderName; 2] =
    [HeaderName::from_static(TRACE_HEADERS[0]), HeaderName::from_static(TRACE_HEADERS[1])];
const MAX_REDIRECTS: usize = 3;

impl Http {
    pub(super) async fn post(
        &self,
        message: &Message,
        extras: &Extras,
        departure: Departure,
    ) -> Result<Response, Lost> {
        let headers = || {
            let mut headers = self.headers(Some(message), extras);
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
            headers
        };
        self.call(Method::POST, headers, Some(message), departure).await
    }

    pub(super) async fn get_stream(
        &self,
        extras: &Extras,
        last_event: Option<&str>,
    ) -> Result<Response, Lost> {
        let headers = || {
            let mut headers = self.headers(None, extras);
            headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
            headers.extend(last_event.and_then(|id| header("last-event-id", id)));
            headers
        };
        self.call(Method::GET, headers, None, None).await
    }

    pub(super) fn headers(&self, message: Option<&Message>, extras: &Extras) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(12);
        if let Some(client) = &extras.client_headers {
            for name in TRACE.iter().chain(&self.remote.forward) {
                headers.remove(name);
                client.get_all(name).iter().for_each(|value| _ = headers.append(name, value.clone()));
            }
        }
        if !self.remote.headers.is_empty() {
            headers.extend(self.remote.headers.clone());
        }
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));

        let modern = message
            .filter(|message| message.is_modern())
            .and_then(|message| Some((message, message.at(&["_meta", key::PROTOCOL_VERSION])?)));
        if let Some((message, version)) = modern {
            let mut set = |name, value: &str| value.parse().map(|value| headers.insert(name, value)).ok();
            version.as_str().and_then(|version| set(VERSION, &version));
            set(METHOD, message.method());
            headers::name_of(message).and_then(|name| set(NAME, &headers::encode(&name)));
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
        headers: impl Fn() -> HeaderMap,
        message: Option<&Message>,
        mut departure: Departure,
    ) -> Result<Response, Lost> {
        let is_old = message.is_some_and(|message| !message.is_modern());
        let endpoint = if is_old { self.state.lock().endpoint.clone() } else { None };
        let is_endpoint = endpoint.is_some();
        let mut address = endpoint.map_or_else(|| self.home(), Ok)?;
        for _ in 0..=MAX_REDIRECTS {
            let body = message
                .map(|message| Outgoing::new(Bytes::from_owner(message.json().clone()), departure.take()));
            let response = address.send(method.clone(), headers(), body.unwrap_or_default()).await?;
            if !matches!(response.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT) {
                return Ok(response);
            }
            let location =
                response.headers().get(LOCATION).and_then(|to| address.url.join(to.to_str().ok()?).ok());
            let location = location.filter(|to| to.origin() == self.remote.url.origin());
            let location = location
                .ok_or_else(|| Lost::unsent("it redirects to another origin, which is not followed"))?;
            address = self.web.address(location)?;
            if !is_endpoint {
                self.state.lock().home = Some(Arc::clone(&address));
            }
        }
        Err(Lost::unsent(format!("it redirects more than {MAX_REDIRECTS} times")))
    }

    pub(super) fn home(&self) -> Result<Arc<Address>, Lost> {
        let home = &mut self.state.lock().home;
        Ok(Arc::clone(match home {
            Some(known) => known,
            None => home.insert(self.web.address(self.remote.url.clone())?),
        }))
    }
}
