//! MCP's stdio framing: one message a line.

use std::io::{self, IoSlice};

use callgate_mcp::{Frame, FrameBuffer, Json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

use crate::budget::Charge;
use crate::lost::Cause;

/// Reads lines in bounded memory. Only a line feed ends one.
pub struct LineReader<R> {
    source: BufReader<R>,
    line: FrameBuffer,
}

/// Writes lines, each of them whole, even if a write is abandoned half-way.
pub struct LineWriter {
    sink: Box<dyn AsyncWrite + Send + Unpin>,
    /// The line being written, and how much of it has gone.
    unfinished: Option<(Json, usize)>,
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    /// A reader of lines of up to `max_bytes`.
    pub fn new(source: R, max_bytes: usize) -> Self {
        Self { source: BufReader::with_capacity(64 << 10, source), line: FrameBuffer::new(max_bytes) }
    }

    /// The next line that is not blank, or `None` at the end. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Option<Frame> {
        self.next_charged("", &mut Charge::default()).await.ok()?
    }

    /// As [`next`](Self::next), but the line is counted in `charge`, and waits for room.
    pub(crate) async fn next_charged(
        &mut self,
        server: &str,
        charge: &mut Charge,
    ) -> Result<Option<Frame>, Cause> {
        loop {
            let piece = charge.next_piece(server, self.source.fill_buf()).await?.unwrap_or_default();
            if piece.is_empty() {
                return Ok(self.line.finish());
            }
            let end = memchr::memchr(b'\n', piece);
            let (line, _) = piece.split_at(end.unwrap_or(piece.len()));
            charge.resize(self.line.buffered_bytes() + line.len()).await;
            self.line.push(line);
            let used = line.len() + usize::from(end.is_some());
            self.source.consume(used);
            if let Some(frame) = end.and_then(|_| self.line.finish()) {
                return Ok(Some(frame));
            }
        }
    }
}

impl LineWriter {
    /// A writer to `sink`.
    pub fn new(sink: impl AsyncWrite + Send + Unpin + 'static) -> Self {
        Self { sink: Box::new(sink), unfinished: None }
    }

    /// Writes a line. It waits while the reader is behind.
    pub async fn write(&mut self, line: &Json) -> io::Result<()> {
        self.finish().await?;
        self.unfinished = Some((line.clone(), 0));
        self.finish().await
    }

    /// Says, after a failed write, whether the reader may still have received the whole of `line`.
    pub(crate) fn may_have_delivered(&self, line: &Json) -> bool {
        self.unfinished.as_ref().is_none_or(|(own, written)| own == line && *written >= own.text().len())
    }

    async fn finish(&mut self) -> io::Result<()> {
        let Some((line, written)) = &mut self.unfinished else { return Ok(()) };
        while let Some(rest) = line.as_ref().get(*written..) {
            match self.sink.write_vectored(&[IoSlice::new(rest), IoSlice::new(b"\n")]).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                count => *written += count,
            }
        }
        self.unfinished = None;
        self.sink.flush().await
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, duplex};

    use super::*;
    use crate::poll_once::poll_once;

    #[tokio::test]
    async fn an_abandoned_line_is_finished_before_the_next() {
        let (sink, mut source) = duplex(4);
        let mut writer = LineWriter::new(sink);
        let abandoned = poll_once(async { writer.write(&Json::string("first")).await.unwrap() }).await;
        assert!(abandoned.is_some());
        drop(abandoned);

        let mut text = String::new();
        let writing = async move {
            writer.write(&Json::string("second")).await.unwrap();
            drop(writer);
        };
        tokio::join!(writing, source.read_to_string(&mut text)).1.unwrap();
        assert_eq!(text, "\"first\"\n\"second\"\n");
    }

    #[tokio::test]
    async fn a_failed_line_may_have_arrived_only_if_all_but_its_line_feed_was_written() {
        let line = Json::string("ab");
        for (room, may_have_arrived) in [(3, false), (4, true)] {
            let (sink, source) = duplex(room);
            let mut writer = LineWriter::new(sink);
            let writing = poll_once(async { assert!(writer.write(&line).await.is_err()) }).await.unwrap();
            drop(source);
            writing.await;
            assert_eq!(writer.may_have_delivered(&line), may_have_arrived);
            assert!(!writer.may_have_delivered(&Json::string("later")));
        }
    }

    #[tokio::test]
    async fn blank_and_oversized_lines_do_not_spoil_the_next() {
        let mut reader = LineReader::new(&b" \n123456789\n{}"[..], 8);
        assert!(matches!(reader.next().await, Some(Frame::Oversized(_))));
        assert!(matches!(reader.next().await, Some(Frame::Whole(line)) if line == b"{}"));
        assert!(reader.next().await.is_none());
    }
}
