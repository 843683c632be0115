//! The stdio transport: a server's input and output.

use std::sync::Arc;
use std::time::Duration;

use callgate_mcp::Message;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::event::Turns;
use crate::lines::{LineReader, LineWriter};
use crate::lost::{Cause, Lost};
use crate::offload::{frame_bytes, offload};
use crate::pending::{PendingRequests, Stream};
use crate::poll_once::poll_once;

/// How long reading pauses to send an error to a server that is not reading its input.
const ERROR_TIMEOUT: Duration = Duration::from_secs(1);

/// The lock is fair, so messages leave in the order that they were offered.
#[derive(Clone)]
pub(crate) struct Pipes(Arc<Mutex<Option<LineWriter>>>);

/// The right to write next.
pub(crate) struct Input(OwnedMutexGuard<Option<LineWriter>>);

impl Pipes {
    pub(crate) fn open(
        pending: &Arc<PendingRequests>,
        output: impl AsyncRead + Send + Unpin + 'static,
        input: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        let pipes = Self(Arc::new(Mutex::new(Some(LineWriter::new(input)))));
        tokio::spawn(
            pipes.clone().read(Arc::clone(pending), LineReader::new(output, pending.bounds.max_bytes)),
        );
        pipes
    }

    pub(crate) async fn reserve(&self) -> Input {
        Input(Arc::clone(&self.0).lock_owned().await)
    }

    pub(crate) async fn send(&self, pending: &PendingRequests, message: &Message) -> Result<(), Lost> {
        let write = async { self.reserve().await.write_line(message).await };
        let written = pending.ended.run_until_cancelled(write).await;
        written.unwrap_or_else(|| Err(Lost::unanswered(Cause::Gone)))
    }

    pub(crate) async fn close(&self) {
        self.0.lock().await.take();
    }

    async fn read(self, pending: Arc<PendingRequests>, mut lines: LineReader<impl AsyncRead + Unpin>) {
        let (turns, mut charge) = (Turns::new(), pending.inbox.account.charge());
        let reading = async {
            while let Some(frame) = lines.next_charged(&pending.inbox.server, &mut charge).await? {
                let (bytes, charge) = (frame_bytes(&frame), charge.take());
                for message in offload(bytes, || pending.read(frame)) {
                    let turn = turns.next(charge.clone()).await;
                    if let Some(error) = offload(bytes, || pending.dispatch(message, Stream::Shared, turn)) {
                        _ = tokio::time::timeout(ERROR_TIMEOUT, self.send(&pending, &error)).await;
                    }
                }
            }
            Ok(turns.next(None).await)
        };
        let outcome = pending.ended.run_until_cancelled(reading).await;
        pending.end(outcome.and_then(Result::err).unwrap_or(Cause::OutputClosed));
    }
}

impl Input {
    /// Finishes a long write in the background, since a server may not read on until its own output is read.
    pub(crate) async fn write(mut self, pending: &Arc<PendingRequests>, id: u64, request: Message) {
        let pending = Arc::clone(pending);
        let writing = async move {
            if let Some(Err(lost)) = pending.ended.run_until_cancelled(self.write_line(&request)).await {
                pending.fail(id, lost);
            }
        };
        poll_once(writing).await.map(tokio::spawn);
    }

    async fn write_line(&mut self, message: &Message) -> Result<(), Lost> {
        let writer = self.0.as_mut().ok_or_else(|| Lost::unsent(Cause::Stopping))?;
        let written = writer.write(message.json()).await;
        written.map_err(|_| Lost {
            cause: Cause::InputClosed,
            may_have_run: writer.may_have_delivered(message.json()),
        })
    }
}
