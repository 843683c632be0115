//! MCP's stdio framing: one message a line.

use std::io::{self, IoSlice};

use callgate_mcp::{Frame, FrameBuffer, Json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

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
        loop {
            let piece = self.source.fill_buf().await.unwrap_or_default();
            if piece.is_empty() {
                return self.line.finish();
            }
            let end = memchr::memchr(b'\n', piece);
            let (line, _) = piece.split_at(end.unwrap_or(piece.len()));
            self.line.push(line);
            let used = line.len() + usize::from(end.is_some());
            self.source.consume(used);
            if let Some(frame) = end.and_then(|_| self.line.finish()) {
                return Some(frame);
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

    /// After a failed write: whether the reader may have had the whole of `line` all the same.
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
