//! Reads a stream of server-sent events, in bounded memory, however it is cut into pieces.
//!
//! The parser is written by hand because the usual libraries buffer a line or an event of any length, so a server
//! could exhaust the proxy's memory. This one refuses an event whose data exceeds the message limit, reports it as
//! oversized, and continues with the next. It caps every other field too. Data stays as bytes, so that the JSON
//! parser decides what to do with invalid UTF-8.

#[cfg(test)]
mod tests;

use std::mem::take;

use crate::{Frame, FrameBuffer};

const BOM: &[u8] = b"\xEF\xBB\xBF";
/// More than any known field's name, with a byte order mark before it.
const MAX_NAME_BYTES: usize = 16;
/// For every field but `data`.
const MAX_VALUE_BYTES: usize = 4096;

/// One event that has data.
#[derive(Debug)]
pub struct SseEvent {
    /// Its type, which is `message` unless the server gave another.
    pub name: String,
    /// Its `data` lines, joined by line feeds.
    pub data: Frame,
}

/// Turns the bytes of a `text/event-stream` body into events.
#[derive(Debug)]
pub struct SseParser {
    max_bytes: usize,
    is_first_line: bool,
    /// The last line ended in a CR, so an LF that follows belongs to it.
    after_cr: bool,
    line: Line,
    event_name: Vec<u8>,
    data: FrameBuffer,
    has_data: bool,
    /// The id of the event being read. It becomes `last_id` only when the event is complete, or resuming would skip
    /// that event.
    event_id: Option<String>,
    last_id: String,
    retry_ms: Option<u64>,
}

/// The line being read.
#[derive(Debug, Default)]
struct Line {
    /// Known once the colon has come.
    field: Option<Field>,
    name: Vec<u8>,
    has_value: bool,
    value: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Field {
    Data,
    Event,
    Id,
    Retry,
    /// A comment, or a field that has no meaning.
    Other,
}

impl SseParser {
    /// How many bytes of an unfinished event's data are in memory.
    pub fn buffered_bytes(&self) -> usize {
        self.data.buffered_bytes()
    }

    /// A parser for events with up to `max_bytes` of data. A larger one is a [`Frame::Oversized`].
    pub fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes,
            is_first_line: true,
            after_cr: false,
            line: Line::default(),
            event_name: Vec::new(),
            data: FrameBuffer::new(max_bytes),
            has_data: false,
            event_id: None,
            last_id: String::new(),
            retry_ms: None,
        }
    }

    /// Consumes `input` up to the end of the next event that has data. `None` means that all was consumed.
    pub fn next(&mut self, input: &mut &[u8]) -> Option<SseEvent> {
        while !input.is_empty() {
            let bytes = *input;
            if take(&mut self.after_cr)
                && let Some(rest) = bytes.strip_prefix(b"\n")
            {
                *input = rest;
                continue;
            }
            let (piece, rest) = bytes.split_at(memchr::memchr2(b'\r', b'\n', bytes).unwrap_or(bytes.len()));
            self.extend_line(piece);
            *input = rest;
            self.after_cr = *input.split_off_first()? == b'\r';
            if let Some(event) = self.end_line() {
                return Some(event);
            }
        }
        None
    }

    /// The id to resume from: the last that a whole event gave.
    pub fn last_id(&self) -> Option<&str> {
        (!self.last_id.is_empty()).then_some(self.last_id.as_str())
    }

    /// How long the server asked its clients to wait before they connect again.
    pub fn retry_ms(&self) -> Option<u64> {
        self.retry_ms
    }

    /// Starts on a new connection. A half-read event is dropped; the id and the wait are kept.
    pub fn reconnected(&mut self) {
        *self =
            Self { last_id: take(&mut self.last_id), retry_ms: self.retry_ms, ..Self::new(self.max_bytes) };
    }

    fn extend_line(&mut self, mut piece: &[u8]) {
        if self.line.field.is_none() {
            let (name, rest) = piece.split_at(memchr::memchr(b':', piece).unwrap_or(piece.len()));
            extend_up_to(&mut self.line.name, name, MAX_NAME_BYTES);
            let Some(value) = rest.strip_prefix(b":") else { return };
            self.start_value();
            piece = value;
        }
        if !self.line.has_value && !piece.is_empty() {
            self.line.has_value = true;
            piece = piece.strip_prefix(b" ").unwrap_or(piece);
        }
        match self.line.field {
            Some(Field::Data) => self.data.push(piece),
            Some(Field::Other) | None => {}
            // One byte more than the limit shows that it was passed.
            Some(_) => extend_up_to(&mut self.line.value, piece, MAX_VALUE_BYTES + 1),
        }
    }

    fn field_name(&self) -> &[u8] {
        let name = self.line.name.as_slice();
        name.strip_prefix(BOM).filter(|_| self.is_first_line).unwrap_or(name)
    }

    fn start_value(&mut self) {
        let field = match self.field_name() {
            b"data" => Field::Data,
            b"event" => Field::Event,
            b"id" => Field::Id,
            b"retry" => Field::Retry,
            _ => Field::Other,
        };
        if field == Field::Data && std::mem::replace(&mut self.has_data, true) {
            self.data.push(b"\n");
        }
        self.line.field = Some(field);
    }

    fn end_line(&mut self) -> Option<SseEvent> {
        let is_blank = self.line.field.is_none() && self.field_name().is_empty();
        if self.line.field.is_none() {
            self.start_value();
        }
        self.is_first_line = false;
        let Line { field, value, .. } = take(&mut self.line);
        match field {
            Some(Field::Event) => self.event_name = value,
            // Resuming from an older id would repeat events, so one that cannot be kept leaves none.
            Some(Field::Id) if value.len() > MAX_VALUE_BYTES => self.event_id = Some(String::new()),
            Some(Field::Id) if !value.contains(&0) => {
                self.event_id = Some(String::from_utf8_lossy(&value).into_owned());
            }
            Some(Field::Retry) if value.iter().all(u8::is_ascii_digit) => {
                self.retry_ms = String::from_utf8_lossy(&value).parse().ok().or(self.retry_ms);
            }
            _ => {}
        }
        if is_blank { self.end_event() } else { None }
    }

    fn end_event(&mut self) -> Option<SseEvent> {
        if let Some(id) = self.event_id.take() {
            self.last_id = id;
        }
        self.has_data = false;
        let name = take(&mut self.event_name);
        let data = self.data.finish()?;
        let name = if name.is_empty() { "message".into() } else { String::from_utf8_lossy(&name) };
        Some(SseEvent { name: name.into_owned(), data })
    }
}

fn extend_up_to(buffer: &mut Vec<u8>, piece: &[u8], max_bytes: usize) {
    buffer.extend(piece.iter().take(max_bytes.saturating_sub(buffer.len())));
}
