//! How slow a client may be, in sending a body and in reading a response.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

const MIN_BYTES_A_SECOND: u64 = 64 << 10;

/// Returns how long to wait for more of a body. The whole body may take `stall`, plus a second for each 64 KiB
/// received. No single pause may be longer than `stall`.
pub(super) fn body_timeout(stall: Duration, elapsed: Duration, received: usize) -> Duration {
    let earned = Duration::from_millis(received as u64 * 1000 / MIN_BYTES_A_SECOND);
    (stall + earned).saturating_sub(elapsed).min(stall)
}

/// A socket that fails once the client has taken nothing for a while. Otherwise an unread response would be
/// kept for ever, with its connection and its session.
pub(super) struct WriteTimeout<T> {
    socket: T,
    time_limit: Duration,
    stalled: Option<Pin<Box<Sleep>>>,
}

impl<T: Unpin> WriteTimeout<T> {
    pub(super) fn new(socket: T, time_limit: Duration) -> Self {
        Self { socket, time_limit, stalled: None }
    }

    fn poll_with_timeout<R>(
        &mut self,
        context: &mut Context<'_>,
        write: impl FnOnce(Pin<&mut T>, &mut Context<'_>) -> Poll<io::Result<R>>,
    ) -> Poll<io::Result<R>> {
        let written = write(Pin::new(&mut self.socket), context);
        if written.is_ready() {
            self.stalled = None;
            return written;
        }
        let time_limit = self.time_limit;
        ready!(self.stalled.get_or_insert_with(|| Box::pin(sleep(time_limit))).as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for WriteTimeout<T> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.get_mut().socket).poll_read(context, buffer)
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for WriteTimeout<T> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.get_mut().poll_with_timeout(context, |socket, context| socket.poll_write(context, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.get_mut()
            .poll_with_timeout(context, |socket, context| socket.poll_write_vectored(context, pieces))
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    // A TCP socket flushes and shuts down at once, even if the client reads nothing, so neither resets the timer.
    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.get_mut().socket).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.get_mut().socket).poll_shutdown(context)
    }
}
