//! Work that must outlive the request that started it. A provider that rotates refresh tokens spends the old one at
//! once, so a refresh that is dropped halfway ends the sign-in.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;

const EXIT_WAIT: Duration = Duration::from_secs(10);

static TASKS: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

pub(crate) fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    TASKS.spawn(work)
}

/// Gives refreshes in flight up to ten seconds to store their tokens. Call it before the process exits.
pub async fn settle() {
    TASKS.close();
    if tokio::time::timeout(EXIT_WAIT, TASKS.wait()).await.is_err() {
        tracing::warn!("exiting before a token was refreshed and stored, so a new sign-in may be needed");
    }
}
