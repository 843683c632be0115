//! Reads a POST's body, in bounded time and memory.

use std::time::Duration;

use callgate_mcp::{Bounds, ClientMessage, Frame, FrameBuffer, Incoming, Refusal, Role};
use callgate_upstream::{Account, offload};
use http::StatusCode;
use http::header::{CONNECTION, CONTENT_TYPE};
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::admission::RequestAdmission;
use super::headers::text;
use super::options::Listen;
use super::reply::{self, Refused, busy};
use super::request::AuthenticatedRequest;
use super::timeouts::body_timeout;

pub(super) type ParsedBody = Incoming<ClientMessage>;

pub(super) struct BodyReader {
    admission: RequestAdmission,
    bounds: Bounds,
    stall_timeout: Duration,
    /// Once this is cancelled, a body with a request in it is refused.
    draining: CancellationToken,
}

impl BodyReader {
    pub(super) fn new(listen: &Listen, bounds: Bounds, draining: CancellationToken) -> Self {
        Self {
            admission: RequestAdmission::new(listen),
            bounds,
            stall_timeout: listen.header_timeout,
            draining,
        }
    }

    /// Reads and parses a body. Its bytes and requests are counted against the limits in `request.admitted`.
    /// `bodies` is the account of all bodies.
    pub(super) async fn read(
        &self,
        request: &mut AuthenticatedRequest,
        mut body: hyper::body::Incoming,
        bodies: &Account,
    ) -> Result<ParsedBody, Refused> {
        let AuthenticatedRequest { parts, identity, admitted, .. } = request;
        let bounds = self.bounds;
        let refuse = |status, cause: &str| {
            Refused::new(reply::with(*reply::refuse(status, None, cause), CONNECTION, "close"))
        };
        let too_large = || {
            refuse(
                StatusCode::PAYLOAD_TOO_LARGE,
                &format!("its body is larger than the limit of {} bytes", bounds.max_bytes),
            )
        };
        let kind = text(&parts.headers, CONTENT_TYPE.as_str()).and_then(|kind| kind.split(';').next());
        if !kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/json")) {
            return Err(refuse(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "its Content-Type must be application/json",
            ));
        }
        if body.size_hint().lower() > bounds.max_bytes as u64 {
            return Err(too_large());
        }
        let mut buffer = FrameBuffer::new(bounds.max_bytes);
        let started = Instant::now();
        while !body.is_end_stream() {
            let time_limit = body_timeout(self.stall_timeout, started.elapsed(), admitted.body_bytes);
            match timeout(time_limit, body.frame()).await {
                Ok(Some(Ok(frame))) => {
                    let piece: &[u8] = frame.data_ref().map_or(&[], |data| data);
                    self.admission.bytes(admitted, identity, bodies, piece.len())?;
                    buffer.push(piece);
                }
                Ok(None) => break,
                Ok(Some(Err(_))) => return Err(refuse(StatusCode::BAD_REQUEST, "its body broke off")),
                Err(_) => {
                    return Err(refuse(StatusCode::REQUEST_TIMEOUT, "its body stalled, or came too slowly"));
                }
            }
            if buffer.is_oversized() {
                return Err(too_large());
            }
        }
        let parsed = offload(admitted.body_bytes, || {
            Incoming::from_client(buffer.finish().unwrap_or(Frame::Whole(Vec::new())), bounds)
        });
        if self.draining.is_cancelled() && has_requests(&parsed) {
            return Err(busy(None, "it is shutting down"));
        }
        let id = if let Incoming::One(Ok(message)) = &parsed { message.message().id() } else { None };
        self.admission.requests(admitted, identity, bodies, count_requests(&parsed), id)?;
        Ok(parsed)
    }
}

pub(super) fn has_requests(parsed: &ParsedBody) -> bool {
    count_requests(parsed) > 0
}

fn count_requests(parsed: &ParsedBody) -> usize {
    let is_request = |member: &Result<ClientMessage, Refusal>| {
        member.as_ref().map_or_else(|refusal| refusal.role, |it| it.message().role()) == Role::Request
    };
    match parsed {
        Incoming::One(message) => usize::from(is_request(message)),
        Incoming::Batch(members) => members.iter().filter(|member| is_request(member)).count(),
    }
}
