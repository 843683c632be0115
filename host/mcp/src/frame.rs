//! Collects one message's bytes, in bounded memory however many arrive.

use crate::Envelope;

/// One message as it came off the wire.
#[derive(Debug)]
pub enum Frame {
    /// All of its bytes.
    Whole(Vec<u8>),
    /// It was over the size limit. This is what could be learnt while it was thrown away.
    Oversized(Envelope),
}

/// Gathers the pieces of a [`Frame`].
#[derive(Debug)]
pub struct FrameBuffer {
    frame: Frame,
    max_bytes: usize,
}

impl FrameBuffer {
    /// How many bytes are in memory. An oversized frame keeps none.
    pub fn buffered_bytes(&self) -> usize {
        if let Frame::Whole(bytes) = &self.frame { bytes.len() } else { 0 }
    }

    /// A buffer for frames of up to `max_bytes`.
    pub fn new(max_bytes: usize) -> Self {
        Self { frame: Frame::Whole(Vec::new()), max_bytes }
    }

    /// Adds the next piece.
    pub fn push(&mut self, piece: &[u8]) {
        match &mut self.frame {
            Frame::Whole(bytes) if bytes.len() + piece.len() <= self.max_bytes => bytes.extend(piece),
            Frame::Whole(bytes) => {
                let mut envelope = Envelope::of(bytes);
                envelope.feed(piece);
                self.frame = Frame::Oversized(envelope);
            }
            Frame::Oversized(envelope) => envelope.feed(piece),
        }
    }

    /// Whether the pieces so far are over the limit.
    pub fn is_oversized(&self) -> bool {
        matches!(self.frame, Frame::Oversized(_))
    }

    /// Ends the frame and starts the next. One that holds only white space is `None`.
    pub fn finish(&mut self) -> Option<Frame> {
        match std::mem::replace(&mut self.frame, Frame::Whole(Vec::new())) {
            Frame::Whole(bytes) if bytes.trim_ascii().is_empty() => None,
            frame => Some(frame),
        }
    }
}
