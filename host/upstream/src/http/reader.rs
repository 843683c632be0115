//! Reads a server's messages from its responses, and resumes event streams that break.

use std::sync::Arc;
use std::time::Duration;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Frame, Json, Message, Role, method};
use http::StatusCode;
use tokio::time::{Instant, sleep, timeout};

use super::body::{Charged, Events, is_stream, read_charged};
use super::rejection::{Rejection, accepted, wants_credentials};
use super::sender::{RequestHeaders, Sender};
use crate::backoff::Backoff;
use crate::era;
use crate::event::Turns;
use crate::handshake::Handshake;
use crate::lost::{Cause, Lost};
use crate::offload::{frame_bytes, offload};
use crate::pending::{PendingRequests, Stream};
use crate::pool::Response;
use crate::shared_session::SharedSessionEntry;

/// How long a response is read after its answer, so that its connection can be reused.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a server has to take the error that it is owed for an invalid request.
const ERROR_TIMEOUT: Duration = Duration::from_secs(1);
/// A stream that stays open for this long has worked, so the back-off starts again.
const HEALTHY_AFTER: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Passes what a server sends to the pending requests.
pub(super) struct Reader {
    pub(super) pending: Arc<PendingRequests>,
    pub(super) sender: Arc<Sender>,
    pub(super) handshake: Arc<Handshake>,
    pub(super) shared_entry: Option<Arc<SharedSessionEntry>>,
}

/// A request whose response is being read, with the headers that its client sent.
type Request<'a> = (&'a Message, &'a ClientHeaders);

impl Reader {
    /// Passes on all that comes for a request. It fails if that does not include the answer.
    pub(super) async fn read_answer(
        &self,
        id: u64,
        request: Request<'_>,
        response: Response,
    ) -> Result<(), Lost> {
        let (turns, max_bytes) = (Turns::new(), self.pending.bounds.max_bytes);
        let answered = || !self.pending.is_open(id);
        let mut charge = self.pending.inbox.account.or_scoped().charge();
        if !is_stream(&response) {
            let body = read_charged(response, max_bytes, &self.pending.inbox.server, &mut charge).await?;
            if let Some(Frame::Oversized(_)) = body {
                return Err(Lost::unanswered(Cause::AnswerTooLarge(max_bytes)));
            }
            if let Some(body) = body {
                self.dispatch((body, charge.take()), Stream::Of(id), Some(request), &turns).await;
            }
            return if answered() { Ok(()) } else { Err(Lost::unanswered(Cause::NoAnswer)) };
        }
        let mut events = Events::new(response, max_bytes, &self.pending.inbox.server, charge);
        loop {
            while let Some(data) = events.next_message().await {
                self.dispatch(data, Stream::Of(id), Some(request), &turns).await;
                if answered() {
                    let drain = async move { while events.next().await.is_some() {} };
                    tokio::spawn(timeout(DRAIN_TIMEOUT, drain));
                    return Ok(());
                }
            }
            if events.has_stalled {
                return Err(Lost::unanswered(Cause::Stalled));
            }
            let resumed = Box::pin(self.resume(&mut events, request)).await;
            resumed.ok_or_else(|| Lost::unanswered(Cause::StreamClosedEarly))?;
        }
    }

    /// Reconnects a request's stream that ended before its answer. Returns `None` if it cannot be resumed.
    async fn resume(&self, events: &mut Events, request: Request<'_>) -> Option<()> {
        if !era::resumes_streams(request.0.era()) || events.last_id().is_none() {
            return None;
        }
        sleep(first_pause(events)).await;
        let headers = self.follow_up_headers(Some(request));
        let response = self.sender.get_stream(&headers, events.last_id()).await.ok().filter(is_stream)?;
        events.resume(response);
        Some(())
    }

    /// Reads the GET stream for as long as the server offers one. Returns true if the server has forgotten a
    /// session whose stream once worked.
    pub(super) async fn listen(&self) -> bool {
        let (turns, mut backoff) = (Turns::new(), Backoff::new(SHORTEST_PAUSE, LONGEST_PAUSE));
        let mut known: Option<Box<Events>> = None;
        loop {
            let (opened, headers_changed) = (Instant::now(), self.handshake.headers.changed());
            let headers = self.handshake.headers.get();
            let last = known.as_ref().and_then(|events| events.last_id());
            match Box::pin(self.sender.get_stream(&headers, last)).await {
                Ok(response) if is_stream(&response) => {
                    let events = match &mut known {
                        Some(events) => events.resume(response),
                        None => known.insert(Box::new(self.session_events(response))),
                    };
                    while let Some(data) = events.next_message().await {
                        Box::pin(self.dispatch(data, Stream::Standalone, None, &turns)).await;
                    }
                    if opened.elapsed() > HEALTHY_AFTER {
                        backoff = Backoff::new(first_pause(events), LONGEST_PAUSE);
                    }
                }
                // Asking again on a timer could lock the account. The next attempt waits for the client's next
                // token, or for a sign that the server takes the present one after all.
                refusal if is_for_credentials(&refusal) => {
                    drop(refusal);
                    tokio::select! {
                        () = headers_changed => {}
                        () = self.sender.accepted.notified() => {}
                    }
                }
                Ok(response)
                    if !response.status().is_server_error() && response.status() != StatusCode::CONFLICT =>
                {
                    return response.status() == StatusCode::NOT_FOUND && known.is_some();
                }
                _ => {}
            }
            sleep(backoff.next_pause()).await;
        }
    }

    /// Opens the one stream of an HTTP+SSE server, and reads until it names the endpoint for messages.
    pub(super) async fn open_sse_stream(&self, headers: &ClientHeaders) -> Result<Events, Rejection> {
        let response =
            accepted(self.sender.get_stream(headers, None).await?, &self.sender.remote, &self.pending)
                .await?;
        if !is_stream(&response) {
            return Err(Lost::unsent(Cause::NotSse).into());
        }
        let mut events = self.session_events(response);
        while let Some(event) = events.next().await {
            if let ("endpoint", Frame::Whole(path)) = (event.name.as_str(), event.data) {
                self.sender.set_sse_endpoint(String::from_utf8_lossy(&path).trim())?;
                return Ok(events);
            }
        }
        Err(Lost::unsent(Cause::StreamClosed).into())
    }

    /// Reads the rest of that stream. The session ends with it.
    pub(super) async fn read_sse_stream(&self, mut events: Events) {
        let turns = Turns::new();
        let reading = async {
            while let Some(data) = events.next_message().await {
                self.dispatch(data, Stream::Shared, None, &turns).await;
            }
            turns.next(None).await
        };
        self.pending.ended.run_until_cancelled(reading).await;
        self.pending.end(Cause::StreamClosed);
    }

    /// Returns the events of a stream that belongs to no single request.
    fn session_events(&self, response: Response) -> Events {
        let inbox = &self.pending.inbox;
        Events::new(response, self.pending.bounds.max_bytes, &inbox.server, inbox.account.charge())
    }

    async fn dispatch(
        &self,
        (frame, charge): Charged,
        stream: Stream,
        request: Option<Request<'_>>,
        turns: &Turns,
    ) {
        let bytes = frame_bytes(&frame);
        for mut message in offload(bytes, || self.pending.read(self.sender.remote.without_tokens(frame))) {
            if let (Ok(answer), Some((request, _))) = (&mut message, request)
                && answer.is_response()
            {
                if request.method() == method::INITIALIZE {
                    self.note_handshake(answer);
                }
                // On a request's own stream, an error with no id can only be about that request.
                if let (None, Some(id)) = (answer.id(), request.id()) {
                    *answer = answer.clone().with_id(id);
                }
            }
            let turn = turns.next(charge.clone()).await;
            if let Some(error) = offload(bytes, || self.pending.dispatch(message, stream, turn)) {
                Box::pin(self.send_error(&error, request)).await;
            }
        }
    }

    async fn send_error(&self, error: &Message, request: Option<Request<'_>>) {
        let headers = RequestHeaders::from(self.follow_up_headers(request));
        _ = timeout(ERROR_TIMEOUT, self.sender.post(error, &headers, None)).await;
    }

    /// Returns the session's newest headers, or the request's own if it belongs to no session.
    fn follow_up_headers(&self, request: Option<Request<'_>>) -> ClientHeaders {
        match request {
            Some((request, own)) if era::has_session(request.era()) => self.handshake.headers.or(own),
            Some((_, own)) => own.clone(),
            None => self.handshake.headers.get(),
        }
    }

    /// Keeps the revision that the server agreed to, and offers the new session to other replicas.
    fn note_handshake(&self, answer: &Message) {
        let version = answer.at(&["protocolVersion"]);
        let mut session = self.sender.session.lock();
        session.version = version.as_ref().and_then(Json::as_str).and_then(|it| it.parse().ok());
        // Under HTTP+SSE the session is one connection, so another replica has to open its own.
        let can_be_joined = answer.role() == Role::Result && !self.sender.uses_sse();
        if let Some(shared_entry) = self.shared_entry.as_ref().filter(|_| can_be_joined) {
            shared_entry.offer(&session);
        }
    }
}

fn is_for_credentials(outcome: &Result<Response, Lost>) -> bool {
    outcome.as_ref().map_or_else(|lost| lost.cause.wants_credentials(), |it| wants_credentials(it.status()))
}

fn first_pause(events: &Events) -> Duration {
    events.retry().clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}
