//! Handles a POST: passes the client's message to its session, and responds with what comes back.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use callgate_gate::{ClientHeaders, Gate};
use callgate_mcp::{Incoming, Json, Message, Refusal, Role, code, headers, key, method};
use callgate_upstream::{Account, offload, offload_polls};
use http::StatusCode;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::body::{BodyReader, ParsedBody, has_requests};
use super::headers::{claims_modern, has_priming, takes_streams, text};
use super::reply::{self, Refused, Response, SESSION_ID};
use super::request::AuthenticatedRequest;
use super::sessions::{EndOnDrop, InUse, SessionTable, SharedSessions};
use super::sse::{self, EventFormat};
use super::stream::{Queued, Reader, StreamOutlet};
use crate::header_values::header_values;
use crate::outlet::Outlet;
use crate::session::{Client, RemainingWork, no_batches};

/// How long an answer is waited for before a stream is opened for it. A legacy client needs a stream early,
/// to be able to resume. A modern one needs the status, which depends on the answer.
const LEGACY_WAIT: Duration = Duration::from_millis(200);
const MODERN_WAIT: Duration = Duration::from_secs(10);

pub(super) struct PostHandler {
    /// Records the messages that are refused before they reach a session.
    gate: Arc<Gate>,
    bodies: BodyReader,
    sessions: Arc<SessionTable>,
    shared: Arc<SharedSessions>,
}

impl PostHandler {
    pub(super) fn new(
        gate: Arc<Gate>,
        bodies: BodyReader,
        sessions: Arc<SessionTable>,
        shared: Arc<SharedSessions>,
    ) -> Self {
        Self { gate, bodies, sessions, shared }
    }

    /// Handles a POST to `/mcp`, under any revision of Streamable HTTP.
    pub(super) async fn post(
        &self,
        mut request: AuthenticatedRequest,
        body: hyper::body::Incoming,
    ) -> Result<Response, Refused> {
        let parsed = self.bodies.read(&mut request, body, &self.sessions.bodies).await?;
        offload_polls(request.admitted.body_bytes, pin!(self.post_parsed(request, parsed))).await
    }

    async fn post_parsed(
        &self,
        request: AuthenticatedRequest,
        parsed: ParsedBody,
    ) -> Result<Response, Refused> {
        let headers = &request.parts.headers;
        let message = match &parsed {
            Incoming::One(Ok(message)) => Some(message.message()),
            Incoming::One(Err(refusal)) if refusal.role != Role::Result => {
                return Err(self.refused(&request, refusal));
            }
            _ => None,
        };
        let id = message.and_then(Message::id).cloned();
        let is_handshake = message
            .is_some_and(|message| message.method() == method::INITIALIZE && message.role() == Role::Request);
        if message.is_some_and(Message::is_modern) || (claims_modern(headers) && !is_handshake) {
            return self.post_modern(request, parsed).await;
        }
        if let Some(message) = message {
            self.check_headers(message, &request)?;
        }
        if is_handshake {
            return Box::pin(self.post_handshake(request, parsed, id)).await;
        }
        let entry = self.shared.find(text(headers, SESSION_ID.as_str()), &request, id.as_ref()).await?;
        if matches!(parsed, Incoming::Batch(_)) && !entry.0.session.takes_batches() {
            return Err(self.refused(&request, &no_batches()));
        }
        let (priming, streams, wants_answer) =
            (has_priming(headers), takes_streams(headers), has_requests(&parsed));
        let bad_answer =
            if let Incoming::One(Err(refusal)) = &parsed { Some(refusal.to_error()) } else { None };
        let (reader, remaining) = submit(&entry, request, parsed, None).await;
        if !wants_answer {
            return Ok(bad_answer.map_or_else(
                || reply::empty(StatusCode::ACCEPTED),
                |error| reply::json(StatusCode::BAD_REQUEST, error.json()),
            ));
        }
        Ok(match first_answer(&reader, remaining, streams.then_some(LEGACY_WAIT)).await {
            Some(answer) => reply::json_from(StatusCode::OK, answer),
            None => {
                entry.0.keep(reader.stream());
                sse::respond(reader, EventFormat::Resumable { priming }, entry)
            }
        })
    }

    async fn post_handshake(
        &self,
        request: AuthenticatedRequest,
        parsed: ParsedBody,
        request_id: Option<Json>,
    ) -> Result<Response, Refused> {
        let (id, entry) = self.sessions.issue(&request, request_id.as_ref())?;
        self.shared.share(&id, &entry.0);
        let end_on_failure = EndOnDrop::new(&self.sessions, id.clone());
        let (reader, remaining) = submit(&entry, request, parsed, None).await;
        let mut response = match first_answer(&reader, remaining, None).await {
            Some(answer) if answer.message.get("result").is_none() => {
                return Ok(reply::json_from(StatusCode::OK, answer));
            }
            Some(answer) => {
                entry.0.save().await;
                reply::json_from(StatusCode::OK, answer)
            }
            None => sse::respond(reader, EventFormat::Plain(String::new()), entry),
        };
        end_on_failure.disarm();
        response.headers_mut().extend(id.parse().map(|id| (SESSION_ID, id)));
        Ok(response)
    }

    async fn post_modern(
        &self,
        request: AuthenticatedRequest,
        parsed: ParsedBody,
    ) -> Result<Response, Refused> {
        let message = match &parsed {
            Incoming::One(Ok(message)) => message.message(),
            Incoming::One(Err(refusal)) => return Err(self.refused(&request, refusal)),
            Incoming::Batch(_) => return Err(self.refused(&request, &no_batches())),
        };
        // This revision has no notifications over HTTP, and a cancellation could name another client's request.
        if message.role() != Role::Request {
            return Ok(reply::empty(StatusCode::ACCEPTED));
        }
        let refuse = |code, cause: &str| {
            self.refused(&request, &Refusal::new(message.id().cloned(), code, cause.into()))
        };
        if let Some(key) = [key::PROTOCOL_VERSION, key::CLIENT_CAPABILITIES]
            .into_iter()
            .find(|key| message.at(&["_meta", key]).is_none())
        {
            return Err(refuse(
                code::INVALID_PARAMS,
                &format!("its MCP-Protocol-Version has no handshake, so `_meta` needs {key}"),
            ));
        }
        self.check_headers(message, &request)?;
        // It would put a server that all of this caller's requests share into the other era.
        if message.method() == method::INITIALIZE {
            return Err(refuse(code::METHOD_NOT_FOUND, "this revision has no initialize"));
        }
        let entry = self.sessions.of_caller(&request, message.id())?;
        let (hangup, streams) = (CancellationToken::new(), takes_streams(&request.parts.headers));
        let connected = hangup.clone().drop_guard();
        let (reader, remaining) = submit(&entry, request, parsed, Some(hangup)).await;
        Ok(match first_answer(&reader, remaining, streams.then_some(MODERN_WAIT)).await {
            Some(answer) => {
                let code = offload(answer.as_ref().len(), || answer.message.at(&["error", "code"]));
                reply::json_from(status_of(code.and_then(|code| code.as_i64())), answer)
            }
            None => sse::respond(reader, EventFormat::Plain(String::new()), (entry, connected)),
        })
    }

    /// Under HTTP+SSE everything comes back on the session's one stream.
    pub(super) async fn post_to_sse_session(
        &self,
        mut request: AuthenticatedRequest,
        body: hyper::body::Incoming,
    ) -> Result<Response, Refused> {
        let id = request
            .parts
            .uri
            .query()
            .and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("sessionId=")));
        let entry = self.sessions.find(id, &request, None)?;
        let parsed = self.bodies.read(&mut request, body, &self.sessions.bodies).await?;
        let (stream, bytes) = (&entry.0.standalone, request.admitted.body_bytes);
        let client = client(request, StreamOutlet::of_session(stream), stream.account.clone(), None);
        offload_polls(bytes, pin!(entry.0.session.receive(parsed, client))).await;
        Ok(reply::empty(StatusCode::ACCEPTED))
    }

    fn check_headers(&self, message: &Message, request: &AuthenticatedRequest) -> Result<(), Refused> {
        headers::check_standard(message, |name| header_values(&request.parts.headers, name)).map_err(
            |cause| self.refused(request, &Refusal::new(message.id().cloned(), code::HEADER_MISMATCH, cause)),
        )
    }

    fn refused(&self, request: &AuthenticatedRequest, refusal: &Refusal) -> Refused {
        self.gate.record_refusal(&request.identity.caller, "", &refusal.cause);
        let status = if refusal.code == code::METHOD_NOT_FOUND {
            StatusCode::NOT_FOUND
        } else {
            StatusCode::BAD_REQUEST
        };
        reply::json(status, refusal.to_error().json()).into()
    }
}

/// Passes a body to its session. Returns a reader for what comes back, and the work that is still to be polled.
async fn submit(
    entry: &InUse,
    request: AuthenticatedRequest,
    parsed: ParsedBody,
    hangup: Option<CancellationToken>,
) -> (Reader, RemainingWork) {
    static STREAMS: AtomicU64 = AtomicU64::new(1);
    let standalone = &entry.0.standalone;
    let stream = standalone.sibling(standalone.number + STREAMS.fetch_add(1, Ordering::Relaxed));
    let account = stream.account.for_request();
    let reader = stream.read(None);
    let outlet = StreamOutlet::of_request(
        stream,
        Arc::clone(standalone),
        account.clone(),
        takes_streams(&request.parts.headers),
    );
    (reader, entry.0.session.receive(parsed, client(request, outlet, account, hangup)).await)
}

fn client(
    request: AuthenticatedRequest,
    outlet: Arc<dyn Outlet>,
    account: Account,
    hangup: Option<CancellationToken>,
) -> Client {
    let headers = ClientHeaders::new(request.parts.headers, &request.identity.caller);
    Client {
        outlet: request.admitted.held_by(outlet),
        caller: request.identity.caller,
        headers,
        hangup,
        roots: None,
        account,
    }
}

/// Returns the answer, if it arrives within the time limit and before any other message.
async fn first_answer(
    reader: &Reader,
    remaining: RemainingWork,
    time_limit: Option<Duration>,
) -> Option<Queued> {
    remaining
        .work_until(timeout(time_limit.unwrap_or(Duration::MAX), reader.answer_if_first()))
        .await
        .ok()
        .flatten()
}

fn status_of(modern_error: Option<i64>) -> StatusCode {
    match modern_error {
        Some(code::HEADER_MISMATCH | code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION) => {
            StatusCode::BAD_REQUEST
        }
        Some(code::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        _ => StatusCode::OK,
    }
}
