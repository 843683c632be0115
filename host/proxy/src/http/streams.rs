//! Handles the requests that open or close a session's event streams: GET and DELETE on `/mcp`, and GET on `/sse`.

use std::sync::Arc;

use http::StatusCode;

use super::headers::{claims_modern, has_priming, text};
use super::reply::{self, Refused, Response, SESSION_ID, busy, wrong_method};
use super::request::AuthenticatedRequest;
use super::sessions::{EndOnDrop, STREAMS_PER_COPY, SessionTable, SharedSessions};
use super::sse::{EventFormat, respond};

pub(super) struct StreamHandler {
    sessions: Arc<SessionTable>,
    shared: Arc<SharedSessions>,
}

impl StreamHandler {
    pub(super) fn new(sessions: Arc<SessionTable>, shared: Arc<SharedSessions>) -> Self {
        Self { sessions, shared }
    }

    /// Opens the session's standalone stream, or resumes the stream that `Last-Event-ID` names.
    pub(super) async fn open(&self, request: &AuthenticatedRequest) -> Result<Response, Refused> {
        let id = session_id(request)?;
        let entry = self.shared.find(id, request, None).await?;
        // Another replica's standalone stream cannot be resumed, so this one's takes its place.
        let is_elsewhere = |id: &str| {
            let number = id.split_once('-').and_then(|(number, _)| number.parse::<u64>().ok());
            entry.0.is_shared()
                && number
                    .is_some_and(|it| it.is_multiple_of(STREAMS_PER_COPY) && it != entry.0.standalone.number)
        };
        let last = text(&request.parts.headers, "last-event-id").filter(|id| !is_elsewhere(id)).map(|id| {
            let (number, position) = id.split_once('-')?;
            Some((entry.0.stream(number.parse().ok()?)?, position.parse().ok()?))
        });
        let reader = match last {
            None => entry.0.standalone.read(None),
            Some(Some((stream, position))) => stream.read(Some(position)),
            Some(None) => {
                return Err(reply::refuse(
                    StatusCode::BAD_REQUEST,
                    None,
                    "that event is unknown, or too old",
                ));
            }
        };
        if reader.stream().is_exhausted() {
            return Ok(reply::empty(StatusCode::NO_CONTENT));
        }
        Ok(respond(reader, EventFormat::Resumable { priming: has_priming(&request.parts.headers) }, entry))
    }

    /// Ends the session, on every replica.
    pub(super) async fn delete(&self, request: &AuthenticatedRequest) -> Result<Response, Refused> {
        let id = session_id(request)?;
        let entry = self.shared.find(id, request, None).await?;
        let ended = entry.0.end_everywhere().await;
        ended.map_err(|error| busy(None, &format!("its session cannot be ended: {error}")))?;
        _ = tokio::spawn(self.sessions.end(id.unwrap_or_default())).await;
        Ok(reply::empty(StatusCode::OK))
    }

    /// Starts an HTTP+SSE session, which lasts as long as its stream. The client is told to post to `post_path`.
    pub(super) fn open_sse_session(
        &self,
        request: &AuthenticatedRequest,
        post_path: &str,
    ) -> Result<Response, Refused> {
        let (id, entry) = self.sessions.issue(request, None)?;
        let opening = format!("event: endpoint\ndata: {post_path}?sessionId={id}\n\n");
        let reader = entry.0.standalone.read(None);
        Ok(respond(reader, EventFormat::Plain(opening), (entry, EndOnDrop::new(&self.sessions, id))))
    }
}

fn session_id(request: &AuthenticatedRequest) -> Result<Option<&str>, Refused> {
    let headers = &request.parts.headers;
    if claims_modern(headers) { Err(wrong_method("POST")) } else { Ok(text(headers, SESSION_ID.as_str())) }
}
