//! Lets concurrent takes share one SQLite transaction. Each has the result that it would have had alone, in order
//! of arrival. Consecutive takes of the same limits are summed into one charge.

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::SqliteStore;
use super::database::Access;
use crate::{Limit, Receipt, StoreError, Take};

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
        // Yielding lets other calls that are ready to run join this transaction.
        tokio::task::yield_now().await;
        let group = std::mem::take(&mut *self.group.0.lock());
        let takes = self.database.run(Access::Write, |db, _| {
            let mut takes = Vec::with_capacity(group.len());
            for alike in group.chunk_by(|a, b| a.limits == b.limits) {
                match self.take_as_one(db, alike)? {
                    Some(receipt) => takes.extend(alike.iter().map(|_| {
                        Some(Take::Taken { receipt: receipt.share(alike.len()), monitored: Vec::new() })
                    })),
                    None => {
                        for take in alike {
                            takes.push(self.take_in(db, &take.limits, take.now_ms, take.waited_ms())?);
                        }
                    }
                }
            }
            Ok(takes)
        });
        match takes.await {
            Ok(takes) => {
                group.into_iter().zip(takes).for_each(|(waiting, take)| _ = waiting.outcome.send(Ok(take)))
            }
            Err(error) => group.into_iter().for_each(|waiting| _ = waiting.outcome.send(Err(error.clone()))),
        }
    }

    /// Charges the sum of several takes of the same limits. `None`, with nothing charged, unless all of them fit.
    fn take_as_one(&self, db: &Connection, alike: &[Waiting]) -> rusqlite::Result<Option<Receipt>> {
        let [first, .., _] = alike else { return Ok(None) };
        let sum = |limit: &Limit| {
            let cost = limit.cost.checked_mul(i64::try_from(alike.len()).ok()?)?;
            // A monitor limit cannot be summed, because it charges only those takes that fit.
            (!limit.monitor).then(|| Limit { cost, ..limit.clone() })
        };
        let Some(limits) = first.limits.iter().map(sum).collect::<Option<Vec<_>>>() else { return Ok(None) };
        let now_ms = alike.iter().map(|take| take.now_ms.saturating_add(take.waited_ms())).max();
        Ok(match self.take_in(db, &limits, now_ms.unwrap_or(first.now_ms), 0)? {
            Some(Take::Taken { receipt, .. }) => Some(receipt),
            _ => None,
        })
    }
}

impl Waiting {
    fn waited_ms(&self) -> u64 {
        u64::try_from(self.since.elapsed().as_millis()).unwrap_or(u64::MAX)
    }
}
