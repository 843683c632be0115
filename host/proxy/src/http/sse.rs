//! Writes a stream's messages to a client as server-sent events.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::time::timeout;

use super::reply::{self, Response};
use super::stream::Reader;

/// A comment is sent after this much silence. It defeats the usual idle timeouts, and detects a vanished client.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const COMMENT: &str = ": keep-alive\n\n";

/// How a stream's events are written.
pub(super) enum EventFormat {
    /// Events have ids. Priming sends an id before the first message, which only revision 2025-11-25 allows.
    Resumable { priming: bool },
    /// Events have no ids, and follow this opening text.
    Plain(String),
}

/// Builds a response that streams what `reader` reads. `held` is dropped when the response ends.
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
