//! Event streams towards clients: a request's own, the standalone one, resumption, and 2024's HTTP+SSE.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use tokio::time::timeout;

use super::HttpServer;
use super::headers::{claims_modern, has_priming, text};
use super::reply::{self, Refused, Response, SESSION_ID};
use super::routes::{AuthenticatedRequest, SSE_MESSAGES, busy, wrong_method};
use super::shared::STREAMS_PER_COPY;
use super::stream::Reader;

/// Often enough for the usual idle timeouts, and for a client that has vanished to be noticed.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const COMMENT: &str = ": keep-alive\n\n";

/// How a stream's events are written.
pub(super) enum EventFormat {
    /// With ids. Priming gives the client one before the first message, which only 2025-11-25 allows.
    Resumable { priming: bool },
    /// With no ids, after this opening.
    Plain(String),
}

/// `held` lives for as long as the client reads.
pub(super) fn respond(reader: Reader, format: EventFormat, held: impl Send + 'static) -> Response {
    let number = reader.stream().number;
    let (opening, has_ids) = match format {
        EventFormat::Resumable { priming: true } => {
            (format!("id: {number}-{}\ndata:\n\n", reader.position()), true)
        }
        EventFormat::Resumable { priming: false } => (COMMENT.into(), true),
        EventFormat::Plain(opening) => (opening, false),
    };
    let events = stream::unfold((reader, held), move |(reader, held)| async move {
        let pieces = match timeout(KEEP_ALIVE, reader.next()).await {
            Err(_) => vec![Bytes::from(COMMENT)],
            Ok(next) => {
                let (position, message) = next?;
                let id = if has_ids { format!("id: {number}-{position}\n") } else { String::new() };
                vec![format!("event: message\n{id}data: ").into(), Bytes::from_owner(message), "\n\n".into()]
            }
        };
        Some((stream::iter(pieces), (reader, held)))
    });
    reply::events(stream::iter((!opening.is_empty()).then(|| opening.into())).chain(events.flatten()))
}

impl HttpServer {
    pub(super) async fn open_stream(&self, request: &AuthenticatedRequest) -> Result<Response, Refused> {
        let id = session_id(request)?;
        let entry = self.find_session(id, request, None).await?;
        // Another replica's standalone stream cannot be resumed, so this one's takes its place.
        let is_elsewhere = |id: &str| {
            let number = id.split_once('-').and_then(|(number, _)| number.parse::<u64>().ok());
            entry.0.shared.get().is_some()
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

    pub(super) async fn delete(&self, request: &AuthenticatedRequest) -> Result<Response, Refused> {
        let id = session_id(request)?;
        let entry = self.find_session(id, request, None).await?;
        let ended = entry.0.end_everywhere().await;
        ended.map_err(|error| busy(None, &format!("its session cannot be ended: {error}")))?;
        _ = tokio::spawn(self.sessions.end(id.unwrap_or_default())).await;
        Ok(reply::empty(StatusCode::OK))
    }

    /// The session lasts as long as its stream.
    pub(super) fn open_sse_session(
        self: &Arc<Self>,
        request: &AuthenticatedRequest,
    ) -> Result<Response, Refused> {
        let (id, entry) = self.issue_session(request, None)?;
        let slash = if request.alias.is_empty() { "" } else { "/" };
        let opening =
            format!("event: endpoint\ndata: {SSE_MESSAGES}{slash}{}?sessionId={id}\n\n", request.alias);
        let reader = entry.0.standalone.read(None);
        Ok(respond(reader, EventFormat::Plain(opening), (entry, EndOnDrop(Arc::clone(self), Some(id)))))
    }
}

/// Ends a session, unless its id is taken out first.
pub(super) struct EndOnDrop(pub(super) Arc<HttpServer>, pub(super) Option<String>);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        if let Some(id) = &self.1 {
            tokio::spawn(self.0.sessions.end(id));
        }
    }
}

fn session_id(request: &AuthenticatedRequest) -> Result<Option<&str>, Refused> {
    let headers = &request.parts.headers;
    if claims_modern(headers) { Err(wrong_method("POST")) } else { Ok(text(headers, SESSION_ID.as_str())) }
}
