//! Finds the id in a message that cannot be parsed, so that nobody waits for it in vain.

use super::{MAX_ID_BYTES, is_id};
use crate::Json;

/// The little that can be read from a broken or oversized message. It is never a ground for forwarding.
#[derive(Clone, Debug, Default)]
pub struct Envelope {
    id: Option<Json>,
    has_version: bool,
    /// Whether there is text before the value, as in a log line that quotes a message.
    has_preface: bool,
    has_method: bool,
    has_outcome: bool,
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The top-level key or value being read.
    token: Vec<u8>,
    token_is_id: bool,
}

impl Envelope {
    /// Reads what it can from the bytes, or from their start.
    pub fn of(bytes: &[u8]) -> Self {
        let mut envelope = Self::default();
        envelope.feed(bytes);
        envelope
    }

    /// The first id at the top level.
    pub fn id(&self) -> Option<&Json> {
        self.id.as_ref()
    }

    /// Whether the message looks like an answer, so that its id is one that the receiver chose.
    pub fn is_response(&self) -> bool {
        self.has_outcome && !self.has_method
    }

    /// Whether the bytes set out to be a message, unlike a banner or a log line.
    pub(super) fn is_attempt(&self) -> bool {
        self.has_version && !self.has_preface
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.in_string {
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
                self.keep(byte);
                continue;
            }
            match byte {
                b':' if self.depth == 1 => self.end_key(),
                b',' if self.depth == 1 => self.end_value(),
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => {
                    if self.depth == 1 {
                        self.end_value();
                    }
                    self.depth = self.depth.saturating_sub(1);
                }
                _ if byte.is_ascii_whitespace() => {}
                _ => {
                    self.has_preface |= self.depth == 0 && !self.has_version;
                    self.in_string = byte == b'"';
                    self.keep(byte);
                }
            }
        }
    }

    fn keep(&mut self, byte: u8) {
        if self.depth == 1 && self.token.len() <= MAX_ID_BYTES {
            self.token.push(byte);
        }
    }

    fn end_key(&mut self) {
        self.token_is_id = self.token == br#""id""#;
        self.has_version |= self.token == br#""jsonrpc""#;
        self.has_method |= self.token == br#""method""#;
        self.has_outcome |= self.token == br#""result""# || self.token == br#""error""#;
        self.token.clear();
    }

    fn end_value(&mut self) {
        if std::mem::take(&mut self.token_is_id) && self.id.is_none() {
            self.id = Json::parse(self.token.clone()).ok().filter(is_id);
        }
        self.token.clear();
    }
}
