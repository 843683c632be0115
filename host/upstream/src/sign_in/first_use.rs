//! Lets a process do some work between a person's sign-in and the first request that uses it.

use tokio_util::sync::CancellationToken;

/// Holds back the first token that is to be sent, until some work is done.
#[derive(Clone, Default)]
pub struct FirstUse {
    has_token: CancellationToken,
    is_done: CancellationToken,
}

impl FirstUse {
    /// Does `work` once there is a token. Requests that would send one wait until this ends or is dropped.
    pub async fn run(self, work: impl Future<Output = ()>) {
        let _done = self.is_done.drop_guard();
        self.has_token.cancelled().await;
        work.await;
    }

    pub(super) async fn wait(&self) {
        self.has_token.cancel();
        self.is_done.cancelled().await;
    }
}
