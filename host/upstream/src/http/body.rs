//! Reads the body of a response, whole or as server-sent events.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use callgate_mcp::{Frame, FrameBuffer, SseEvent, SseParser};
use callgate_web::root_cause;
use http::header::CONTENT_TYPE;
use http_body_util::BodyExt;

use crate::budget::Charge;
use crate::lost::{Cause, Lost};
use crate::offload::frame_bytes;
use crate::pool::{Response, ResponseBody};

/// The events in a response, and in those that resume it.
pub(super) struct Events {
    body: ResponseBody,
    unread: Bytes,
    parser: SseParser,
    /// Counts the event that is being read.
    charge: Charge,
    server: Arc<str>,
    /// Whether the last response was given up, because the server stalled within an event.
    pub(super) has_stalled: bool,
}

/// A message that has been read, and what counts its bytes.
pub(super) type Charged = (Frame, Option<Arc<Charge>>);

impl Events {
    pub(super) fn new(response: Response, max_bytes: usize, server: &Arc<str>, charge: Charge) -> Self {
        Self {
            body: response.into_body(),
            unread: Bytes::new(),
            parser: SseParser::new(max_bytes),
            charge,
            server: Arc::clone(server),
            has_stalled: false,
        }
    }

    /// Returns the next event, or `None` when the stream ends, cleanly or not.
    pub(super) async fn next(&mut self) -> Option<SseEvent> {
        loop {
            let mut rest = &self.unread[..];
            let event = self.parser.next(&mut rest);
            self.unread.advance(self.unread.len() - rest.len());
            if event.is_some() {
                return event;
            }
            self.charge.resize(self.parser.buffered_bytes()).await;
            let piece = self.charge.next_piece(&self.server, self.body.frame()).await;
            self.has_stalled = piece.is_err();
            let Ok(Some(Ok(frame))) = piece else {
                // The stream may never come back, and a half-read event would keep its room until then.
                self.parser.reconnected();
                drop(self.charge.take());
                return None;
            };
            self.unread = frame.into_data().unwrap_or_default();
        }
    }

    /// Returns the data of the next event that carries an MCP message.
    pub(super) async fn next_message(&mut self) -> Option<Charged> {
        loop {
            let event = self.next().await?;
            if event.name == "message" {
                self.charge.resize(frame_bytes(&event.data)).await;
                return Some((event.data, self.charge.take()));
            }
        }
    }

    pub(super) fn last_id(&self) -> Option<&str> {
        self.parser.last_id()
    }

    /// How long the server has asked clients to wait before they reconnect.
    pub(super) fn retry(&self) -> Duration {
        Duration::from_millis(self.parser.retry_ms().unwrap_or(0))
    }

    /// Goes on with the response to a reconnection, once the last response has ended.
    pub(super) fn resume(&mut self, response: Response) -> &mut Self {
        (self.body, self.unread) = (response.into_body(), Bytes::new());
        self
    }
}

pub(super) fn is_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()?.split(';').next());
    response.status().is_success()
        && kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("text/event-stream"))
}

/// Reads a body whole. It stops at the limit, since the response already tells which request it is for.
pub(super) async fn read_body(response: Response, max_bytes: usize) -> Result<Option<Frame>, Lost> {
    read_charged(response, max_bytes, "", &mut Charge::default()).await
}

/// As [`read_body`], but the body is counted in `charge`, and waits for room.
pub(super) async fn read_charged(
    mut response: Response,
    max_bytes: usize,
    server: &str,
    charge: &mut Charge,
) -> Result<Option<Frame>, Lost> {
    let mut body = FrameBuffer::new(max_bytes);
    let broken = |error: hyper::Error| Lost::unanswered(Cause::ConnectionBroke(root_cause(&error)));
    while !body.is_oversized()
        && let Some(frame) =
            charge.next_piece(server, response.body_mut().frame()).await.map_err(Lost::unanswered)?
    {
        body.push(&frame.map_err(broken)?.into_data().unwrap_or_default());
        charge.resize(body.buffered_bytes()).await;
    }
    Ok(body.finish())
}

/// Discards a response that says only that the message was accepted, so that its connection can be reused.
pub(super) async fn discard(response: Response) {
    if !is_stream(&response) {
        response.into_body().finish().await;
    }
}
