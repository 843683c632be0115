//! Bounds the requests that one process has pending, and the calls that it holds.

use std::sync::Arc;

use callgate_store::Store;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Approval, Filed, Status};
use crate::clock::now_ms;

const MAX_FOR_SESSION: usize = 32;
const MAX_PENDING: usize = 1000;
const MAX_PENDING_BYTES: usize = 32 << 20;
/// Past this, a call is not held, and is told at once to come again. Each counts as 64 KiB at least.
const HELD_KIB: usize = 64 << 10;

pub(crate) struct ApprovalQuota {
    pending: Mutex<Vec<Slip>>,
    room: Arc<Semaphore>,
}

/// A request that this process made, and that may still be pending.
#[derive(Clone)]
struct Slip {
    key: String,
    session: String,
    bytes: usize,
    expires_ms: u64,
    /// False while it is on its way to the store.
    filed: bool,
}

impl Default for ApprovalQuota {
    fn default() -> Self {
        Self { pending: Mutex::default(), room: Arc::new(Semaphore::new(HELD_KIB)) }
    }
}

impl ApprovalQuota {
    /// Makes a place for a request. The error says which limit is in the way.
    pub(super) async fn reserve(
        &self,
        store: &dyn Store,
        key: &str,
        approval: &Approval,
    ) -> Result<(), String> {
        let slip = Slip {
            key: key.into(),
            session: approval.session.clone(),
            bytes: approval.arguments.text().len(),
            expires_ms: approval.expires_ms,
            filed: false,
        };
        if self.add(&slip).is_ok() {
            return Ok(());
        }
        // Answers come through the store, so only it knows which are still pending.
        let mut doubtful: Vec<_> = self.pending.lock().iter().filter(|other| other.filed).cloned().collect();
        if doubtful.iter().filter(|other| other.session == slip.session).count() >= MAX_FOR_SESSION {
            doubtful.retain(|other| other.session == slip.session);
        }
        for other in doubtful {
            if Filed::read(store, &other.key)
                .await
                .is_ok_and(|filed| filed.approval.is_none_or(|it| it.status != Status::Pending))
            {
                self.settle(&other.key, false);
            }
        }
        self.add(&slip)
    }

    /// Says whether the store has the request as pending.
    pub(super) fn settle(&self, key: &str, is_pending: bool) {
        self.pending.lock().retain_mut(|slip| {
            slip.filed |= slip.key == key;
            slip.key != key || is_pending
        });
    }

    pub(super) fn room_for(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.room).try_acquire_many_owned(u32::try_from(bytes >> 10).ok()?.max(64)).ok()
    }

    fn add(&self, slip: &Slip) -> Result<(), String> {
        let (mut pending, now) = (self.pending.lock(), now_ms());
        pending.retain(|other| other.expires_ms > now && other.key != slip.key);
        if pending.iter().filter(|other| other.session == slip.session).count() >= MAX_FOR_SESSION {
            return Err(format!(
                "this session has {MAX_FOR_SESSION} requests for approval pending, which is the limit"
            ));
        }
        if pending.len() >= MAX_PENDING
            || pending.iter().map(|other| other.bytes).sum::<usize>() + slip.bytes > MAX_PENDING_BYTES
        {
            return Err(format!(
                "the requests for approval that are pending have reached the limit of {MAX_PENDING}, or {} MiB",
                MAX_PENDING_BYTES >> 20
            ));
        }
        pending.push(slip.clone());
        Ok(())
    }
}
