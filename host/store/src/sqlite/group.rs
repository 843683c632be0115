//! Commits the takes of many calls together. Each is still judged alone, in the order that they came.

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::SqliteStore;
use super::database::Access;
use crate::{Limit, StoreError, Take};

/// The takes that wait for the next transaction. There is one for each open call at most.
#[derive(Debug, Default)]
pub(super) struct Group(Mutex<Vec<Waiting>>);

#[derive(Debug)]
struct Waiting {
    limits: Vec<Limit>,
    now_ms: u64,
    since: Instant,
    outcome: oneshot::Sender<Result<Option<Take>, StoreError>>,
}

impl SqliteStore {
    pub(super) async fn take_in_group(
        &self,
        limits: &[Limit],
        now_ms: u64,
    ) -> Result<Option<Take>, StoreError> {
        let (outcome, taken) = oneshot::channel();
        let is_first = {
            let mut group = self.group.0.lock();
            group.push(Waiting { limits: limits.into(), now_ms, since: Instant::now(), outcome });
            group.len() == 1
        };
        if is_first {
            tokio::spawn(self.clone().commit_group());
        }
        taken.await.unwrap_or_else(|_| Err(StoreError::Unavailable("it is closing".into())))
    }

    async fn commit_group(self) {
        // Lets the calls that are ready to run get this far.
        tokio::task::yield_now().await;
        let group = std::mem::take(&mut *self.group.0.lock());
        let takes = self.database.run(Access::Write, |db, _| {
            let waited = |take: &Waiting| u64::try_from(take.since.elapsed().as_millis()).unwrap_or(u64::MAX);
            group
                .iter()
                .map(|take| self.take_in(db, &take.limits, take.now_ms, waited(take)))
                .collect::<Result<Vec<_>, _>>()
        });
        match takes.await {
            Ok(takes) => {
                group.into_iter().zip(takes).for_each(|(waiting, take)| _ = waiting.outcome.send(Ok(take)))
            }
            Err(error) => group.into_iter().for_each(|waiting| _ = waiting.outcome.send(Err(error.clone()))),
        }
    }
}
