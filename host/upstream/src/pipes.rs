//! The stdio transport: a server's input and output.

use std::sync::Arc;
use std::time::Duration;

use callgate_mcp::Message;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::begin::begin;
use crate::event::{Lost, Turns};
use crate::lines::{LineReader, LineWriter};
use crate::pending::{PendingRequests, Stream};

/// How long a server that is not reading may hold up what it writes, when it is owed an error.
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

    pub(crate) async fn send(&self, pending: &PendingRequests, message: &Message) {
        let write = async { self.0.lock().await.as_mut()?.write(message.json()).await.ok() };
        pending.ended.run_until_cancelled(write).await;
    }

    pub(crate) async fn close(&self) {
        self.0.lock().await.take();
    }

    async fn read(self, pending: Arc<PendingRequests>, mut lines: LineReader<impl AsyncRead + Unpin>) {
        let turns = Turns::new();
        let reading = async {
            while let Some(frame) = lines.next().await {
                for message in pending.read(frame) {
                    if let Some(error) = pending.dispatch(message, Stream::Shared, turns.next().await) {
                        _ = tokio::time::timeout(ERROR_TIMEOUT, self.send(&pending, &error)).await;
                    }
                }
            }
            turns.next().await
        };
        pending.ended.run_until_cancelled(reading).await;
        pending.end("it closed its output");
    }
}

impl Input {
    /// A server may refuse to read on until what it writes is taken, so the exchange does not wait for this.
    pub(crate) async fn write(mut self, pending: &Arc<PendingRequests>, id: u64, request: Message) {
        let pending = Arc::clone(pending);
        let writing = async move {
            let Some(writer) = self.0.as_mut() else {
                return pending.fail(id, Lost::unsent("it is stopping"));
            };
            if let Some(Err(_)) = pending.ended.run_until_cancelled(writer.write(request.json())).await {
                let may_have_run = writer.may_have_delivered(request.json());
                pending.fail(id, Lost { cause: "it no longer reads its input".into(), may_have_run });
            }
        };
        begin(writing).await.map(tokio::spawn);
    }
}
