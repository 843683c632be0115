//! Reads HTTP responses: refusals, JSON bodies, and event streams that may break and be resumed.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use callgate_mcp::{Frame, FrameBuffer, Incoming, Json, Message, Role, SseEvent, SseParser, code, method};
use http::StatusCode;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http_body_util::BodyExt;
use tokio::time::{Instant, sleep, timeout};

use super::Http;
use crate::event::{Lost, Turns};
use crate::link::Extras;
use crate::pending::Stream;
use crate::web::{Body, Response, describe};

/// The statuses that show by themselves that a request did not run.
const TURNED_AWAY: [u16; 8] = [400, 404, 405, 406, 413, 415, 429, 431];
const MAX_ERROR_BYTES: usize = 64 << 10;
/// How long the rest of a response is read for, after its answer, so that its connection can be used again.
const LINGER: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Why a message was not taken.
#[derive(Debug, thiserror::Error)]
pub(super) enum Rejection {
    /// The server turned it away. The error is its own, if it gave one.
    #[error("HTTP {status}")]
    Status { status: StatusCode, error: Message },
    #[error(transparent)]
    Lost(#[from] Lost),
}

/// The events in a response.
pub(super) struct Events {
    body: Body,
    unread: Bytes,
    parser: SseParser,
}

impl Rejection {
    /// The specification says 404. Many servers say 400 and name the session, before they have read any id.
    pub(super) fn is_of_session(&self) -> bool {
        let Self::Status { status, error } = self else { return false };
        let names_it =
            || error.id().is_none() && error.json().text().to_ascii_lowercase().contains("session");
        *status == StatusCode::NOT_FOUND || (*status == StatusCode::BAD_REQUEST && names_it())
    }

    pub(super) fn may_be_of_transport(&self) -> bool {
        matches!(self, Self::Status { status, .. } if [400, 404, 405].contains(&status.as_u16()))
    }
}

impl Http {
    pub(super) async fn accepted(&self, response: Response) -> Result<Response, Rejection> {
        let status = response.status();
        if response.headers().get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity")
            && status.is_success()
        {
            return Err(
                Lost::unanswered("its answer is compressed, though it was asked for a plain one").into()
            );
        }
        if status.is_success() {
            return Ok(response);
        }
        if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            let cause =
                format!("it answered HTTP {status}: it wants credentials, or other ones, in its headers");
            tracing::warn!("{}: {cause}", self.pending.inbox.server);
            return Err(Lost::unsent(cause).into());
        }
        if !status.is_client_error() {
            return Err(Lost::unanswered(format!("it answered HTTP {status}")).into());
        }
        let body =
            timeout(LINGER, read_body(response, MAX_ERROR_BYTES)).await.ok().and_then(Result::ok).flatten();
        let own = body
            .and_then(|body| Incoming::from_server(body, self.pending.bounds).into_messages().pop()?.ok());
        let own = own.filter(|own| own.role() == Role::Error);
        if own.is_none() && !TURNED_AWAY.contains(&status.as_u16()) {
            return Err(Lost::unanswered(format!("it answered HTTP {status}")).into());
        }
        let plain = || {
            Message::error(
                None,
                code::INVALID_REQUEST,
                &format!("{} answered HTTP {status}", self.pending.inbox.server),
            )
        };
        Err(Rejection::Status { status, error: own.unwrap_or_else(plain) })
    }

    /// Hands on all that comes for a request. It fails if that does not include the answer.
    pub(super) async fn read_answer(
        self: &Arc<Self>,
        id: u64,
        request: &Message,
        extras: &Extras,
        response: Response,
    ) -> Result<(), Lost> {
        let turns = Turns::new();
        let answered = || !self.pending.is_open(id);
        if !is_stream(&response) {
            let body = read_body(response, self.pending.bounds.max_bytes).await?;
            if let Some(Frame::Oversized(_)) = body {
                return Err(Lost::unanswered(format!(
                    "its answer is larger than the limit of {} bytes",
                    self.pending.bounds.max_bytes
                )));
            }
            if let Some(body) = body {
                self.hand_on(body, Stream::Of(id), Some(request), &turns).await;
            }
            return if answered() { Ok(()) } else { Err(Lost::unanswered("its response held no answer")) };
        }
        let mut events = Events::new(response, self.pending.bounds.max_bytes);
        loop {
            while let Some(data) = events.next_message().await {
                self.hand_on(data, Stream::Of(id), Some(request), &turns).await;
                if answered() {
                    tokio::spawn(timeout(LINGER, async move { while events.next().await.is_some() {} }));
                    return Ok(());
                }
            }
            let broken = || Lost::unanswered("it closed the stream before the answer");
            if request.is_modern() || events.parser.last_id().is_none() {
                return Err(broken());
            }
            sleep(events.pause()).await;
            let resumed = self.get_stream(extras, events.parser.last_id()).await;
            events.resume(resumed.ok().filter(is_stream).ok_or_else(broken)?);
        }
    }

    /// Reads the stream of unrelated messages, for as long as the server offers one. True if it has forgotten
    /// a session whose stream once worked.
    pub(super) async fn listen(self: &Arc<Self>, extras: &Extras) -> bool {
        let (turns, mut pause) = (Turns::new(), SHORTEST_PAUSE);
        let mut known: Option<Box<Events>> = None;
        loop {
            let opened = Instant::now();
            let last = known.as_ref().and_then(|events| events.parser.last_id());
            match Box::pin(self.get_stream(extras, last)).await {
                Ok(response) if is_stream(&response) => {
                    let events = match &mut known {
                        Some(events) => events.resume(response),
                        None => known.insert(Box::new(Events::new(response, self.pending.bounds.max_bytes))),
                    };
                    while let Some(data) = events.next_message().await {
                        Box::pin(self.hand_on(data, Stream::Standalone, None, &turns)).await;
                    }
                    if opened.elapsed() > LINGER {
                        pause = events.pause();
                    }
                }
                Ok(response)
                    if !response.status().is_server_error() && response.status() != StatusCode::CONFLICT =>
                {
                    return response.status() == StatusCode::NOT_FOUND && known.is_some();
                }
                _ => {}
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    pub(super) async fn hand_on(
        &self,
        frame: Frame,
        stream: Stream,
        request: Option<&Message>,
        turns: &Turns,
    ) {
        for mut message in self.pending.read(frame) {
            if let (Ok(answer), Some(request)) = (&mut message, request)
                && answer.is_response()
            {
                if request.method() == method::INITIALIZE {
                    let mut state = self.state.lock();
                    state.version = answer
                        .at(&["protocolVersion"])
                        .as_ref()
                        .and_then(Json::as_str)
                        .and_then(|it| it.parse().ok());
                    if answer.role() == Role::Result {
                        self.offer(&state);
                    }
                }
                // On a request's own stream, an error with no id can only be about that request.
                if let (None, Some(id)) = (answer.id(), request.id()) {
                    *answer = answer.clone().with_id(id);
                }
            }
            if let Some(error) = self.pending.dispatch(message, stream, turns.next().await) {
                _ = timeout(LINGER, Box::pin(self.post(&error, &Extras::default(), None))).await;
            }
        }
    }
}

impl Events {
    pub(super) fn new(response: Response, max_bytes: usize) -> Self {
        Self { body: response.into_body(), unread: Bytes::new(), parser: SseParser::new(max_bytes) }
    }

    /// `None` when the stream ends, cleanly or not.
    pub(super) async fn next(&mut self) -> Option<SseEvent> {
        loop {
            let mut rest = &self.unread[..];
            let event = self.parser.next(&mut rest);
            self.unread.advance(self.unread.len() - rest.len());
            if event.is_some() {
                return event;
            }
            self.unread = self.body.frame().await?.ok()?.into_data().unwrap_or_default();
        }
    }

    pub(super) async fn next_message(&mut self) -> Option<Frame> {
        loop {
            let event = self.next().await?;
            if event.name == "message" {
                return Some(event.data);
            }
        }
    }

    fn pause(&self) -> Duration {
        Duration::from_millis(self.parser.retry_ms().unwrap_or(0)).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }

    fn resume(&mut self, response: Response) -> &mut Self {
        self.parser.reconnected();
        (self.body, self.unread) = (response.into_body(), Bytes::new());
        self
    }
}

/// Ends an exchange whose response says only that the message was accepted.
pub(super) async fn settle(response: Response) {
    if !is_stream(&response) {
        response.into_body().finish().await;
    }
}

pub(super) fn is_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()?.split(';').next());
    response.status().is_success()
        && kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("text/event-stream"))
}

/// Stops at the limit, since the stream already tells which request an oversized answer is for.
async fn read_body(mut response: Response, max_bytes: usize) -> Result<Option<Frame>, Lost> {
    let mut body = FrameBuffer::new(max_bytes);
    let broken = |error| Lost::unanswered(format!("the connection broke: {}", describe(&error)));
    while !body.is_oversized()
        && let Some(frame) = response.body_mut().frame().await
    {
        body.push(&frame.map_err(broken)?.into_data().unwrap_or_default());
    }
    Ok(body.finish())
}
