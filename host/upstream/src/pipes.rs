//! The stdio transport: a server's input and output.

use std::sync::Arc;
use std::time::Duration;

use callgate_mcp::Message;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::begin::begin;
use crate::board::{Board, Stream};
use crate::event::{Lost, Turns};
use crate::lines::{LineReader, LineWriter};

/// How long a server that is not reading may hold up what it writes, when it is owed an error.
const ERROR_PATIENCE: Duration = Duration::from_secs(1);

/// The lock is fair, so messages leave in the order that they were offered.
#[derive(Clone)]
pub(crate) struct Pipes(Arc<Mutex<Option<LineWriter>>>);

/// The right to write next.
pub(crate) struct Input(OwnedMutexGuard<Option<LineWriter>>);

impl Pipes {
    pub(crate) fn open(
        board: &Arc<Board>,
        output: impl AsyncRead + Send + Unpin + 'static,
        input: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        let pipes = Self(Arc::new(Mutex::new(Some(LineWriter::new(input)))));
        tokio::spawn(pipes.clone().read(Arc::clone(board), LineReader::new(output, board.bounds.max_bytes)));
        pipes
    }

    pub(crate) async fn reserve(&self) -> Input {
        Input(Arc::clone(&self.0).lock_owned().await)
    }

    pub(crate) async fn send(&self, board: &Board, message: &Message) {
        let write = async { self.0.lock().await.as_mut()?.write(message.json()).await.ok() };
        board.ended.run_until_cancelled(write).await;
    }

    pub(crate) async fn close(&self) {
        self.0.lock().await.take();
    }

    async fn read(self, board: Arc<Board>, mut lines: LineReader<impl AsyncRead + Unpin>) {
        let turns = Turns::new();
        let reading = async {
            while let Some(frame) = lines.next().await {
                for message in board.read(frame) {
                    if let Some(error) = board.dispatch(message, Stream::Shared, turns.next().await) {
                        _ = tokio::time::timeout(ERROR_PATIENCE, self.send(&board, &error)).await;
                    }
                }
            }
            turns.next().await
        };
        board.ended.run_until_cancelled(reading).await;
        board.end("it closed its output");
    }
}

impl Input {
    /// A server may refuse to read on until what it writes is taken, so the exchange does not wait for this.
    pub(crate) async fn write(mut self, board: &Arc<Board>, id: u64, request: Message) {
        let board = Arc::clone(board);
        let writing = async move {
            let Some(writer) = self.0.as_mut() else { return board.fail(id, Lost::unsent("it is stopping")) };
            if let Some(Err(_)) = board.ended.run_until_cancelled(writer.write(request.json())).await {
                let may_have_run = writer.may_have_delivered(request.json());
                board.fail(id, Lost { cause: "it no longer reads its input".into(), may_have_run });
            }
        };
        begin(writing).await.map(tokio::spawn);
    }
}
