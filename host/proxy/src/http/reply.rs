//! Builds HTTP responses.

use std::convert::Infallible;

use bytes::Bytes;
use callgate_mcp::{Json, Message, code};
use futures_util::{Stream, StreamExt};
use http::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderName, HeaderValue, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::body::Frame;

pub(super) const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");

pub(super) type Response = http::Response<Either<Full<Bytes>, UnsyncBoxBody<Bytes, Infallible>>>;

/// A request that goes no further, with the response that says why.
pub(super) type Refused = Box<Response>;

pub(super) fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Either::Left(Full::default()));
    *response.status_mut() = status;
    response
}

pub(super) fn json(status: StatusCode, body: &Json) -> Response {
    json_from(status, body.clone())
}

/// Builds a JSON response that keeps `body` until the client has taken all of it.
pub(super) fn json_from(status: StatusCode, body: impl AsRef<[u8]> + Send + 'static) -> Response {
    let body = Either::Left(Full::new(Bytes::from_owner(body)));
    with(empty(status).map(|_| body), CONTENT_TYPE, "application/json")
}

/// Builds a JSON-RPC error about the HTTP request. `id` is that of the message in its body, if it is known.
pub(super) fn refuse(status: StatusCode, id: Option<&Json>, cause: &str) -> Refused {
    let code = if status.is_server_error() { code::INTERNAL_ERROR } else { code::INVALID_REQUEST };
    json(status, Message::error(id, code, &format!("Callgate refused the request: {cause}")).json()).into()
}

/// A 503 that asks the client to retry in a second.
pub(super) fn busy(id: Option<&Json>, cause: &str) -> Refused {
    let mut refused = refuse(StatusCode::SERVICE_UNAVAILABLE, id, cause);
    refused.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    refused
}

pub(super) fn wrong_method(allowed: &'static str) -> Refused {
    with(*refuse(StatusCode::METHOD_NOT_ALLOWED, None, &format!("this takes {allowed}")), ALLOW, allowed)
        .into()
}

pub(super) fn unknown_session(request_id: Option<&Json>) -> Refused {
    refuse(StatusCode::NOT_FOUND, request_id, "its session is unknown, or has ended")
}

pub(super) fn events(events: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    let body = StreamBody::new(events.map(|event| Ok(Frame::data(event)))).boxed_unsync();
    let response = with(Response::new(Either::Right(body)), CONTENT_TYPE, "text/event-stream");
    with(
        with(response, CACHE_CONTROL, "no-cache, no-transform"),
        HeaderName::from_static("x-accel-buffering"),
        "no",
    )
}

pub(super) fn with(mut response: Response, name: HeaderName, value: &'static str) -> Response {
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}
