//! Bounds the requests that one process has pending, and the calls that it holds.

use std::sync::Arc;

use callgate_policy::Caller;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::record::{Approval, Status};
use super::store::ApprovalStore;
use crate::clock::now_ms;

const MAX_FOR_SESSION: usize = 32;
const MAX_PENDING: usize = 1000;
const MAX_PENDING_BYTES: usize = 32 << 20;
/// A caller with this many is refused without asking the store about other callers' approvals.
const MANY: usize = 100;
/// Past this, a call is not held, and is told at once to come again. Each counts as 64 KiB at least.
const HELD_KIB: usize = 64 << 10;

pub(crate) struct ApprovalQuota {
    pending: Mutex<Vec<Reservation>>,
    memory: Arc<Semaphore>,
}

/// A request that this process made, and that may still be pending.
#[derive(Clone)]
struct Reservation {
    key: String,
    session: String,
    /// `None` where nobody signs in, so that there is no other caller to leave room for.
    caller: Option<String>,
    bytes: usize,
    expires_ms: u64,
    /// False while it is on its way to the store.
    stored: bool,
}

impl Default for ApprovalQuota {
    fn default() -> Self {
        Self { pending: Mutex::default(), memory: Arc::new(Semaphore::new(HELD_KIB)) }
    }
}

impl ApprovalQuota {
    /// Reserves a place for a new approval. The error says which limit is in the way.
    pub(crate) async fn reserve(
        &self,
        store: &ApprovalStore,
        key: &str,
        approval: &Approval,
    ) -> Result<(), String> {
        let reservation = Reservation {
            key: key.into(),
            session: approval.session.clone(),
            caller: Some(approval.caller.clone()).filter(|id| *id != Caller::anonymous().id),
            bytes: approval.arguments.text().len(),
            expires_ms: approval.expires_ms,
            stored: false,
        };
        if self.add(&reservation).is_ok() {
            return Ok(());
        }
        // Answers come through the store, so only it knows which are still pending.
        let mut to_check: Vec<_> = self.pending.lock().iter().filter(|other| other.stored).cloned().collect();
        if to_check.iter().filter(|other| other.session == reservation.session).count() >= MAX_FOR_SESSION {
            to_check.retain(|other| other.session == reservation.session);
        } else if to_check.iter().filter(|other| other.caller == reservation.caller).count() >= MANY {
            to_check.retain(|other| other.caller == reservation.caller);
        }
        for other in to_check {
            if store
                .read(&other.key)
                .await
                .is_ok_and(|stored| stored.approval.is_none_or(|it| it.status != Status::Pending))
            {
                self.update(&other.key, false);
            }
        }
        self.add(&reservation)
    }

    /// Takes note of whether the store has the approval as pending. If not, its place is freed.
    pub(crate) fn update(&self, key: &str, is_pending: bool) {
        self.pending.lock().retain_mut(|reservation| {
            reservation.stored |= reservation.key == key;
            reservation.key != key || is_pending
        });
    }

    pub(crate) fn memory_for(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.memory).try_acquire_many_owned(u32::try_from(bytes >> 10).ok()?.max(64)).ok()
    }

    fn add(&self, reservation: &Reservation) -> Result<(), String> {
        let (mut pending, now) = (self.pending.lock(), now_ms());
        pending.retain(|other| other.expires_ms > now && other.key != reservation.key);
        if pending.iter().filter(|other| other.session == reservation.session).count() >= MAX_FOR_SESSION {
            return Err(format!(
                "this session has {MAX_FOR_SESSION} requests for approval pending, which is the limit"
            ));
        }
        let (count, bytes) =
            (pending.len(), pending.iter().map(|other| other.bytes).sum::<usize>() + reservation.bytes);
        if count >= MAX_PENDING || bytes > MAX_PENDING_BYTES {
            return Err(format!(
                "the requests for approval that are pending have reached the limit of {MAX_PENDING}, or {} MiB",
                MAX_PENDING_BYTES >> 20
            ));
        }
        // A caller may take only as much as it leaves free, so that there is always room for another.
        let own =
            || pending.iter().filter(|other| other.caller.is_some() && other.caller == reservation.caller);
        if own().count() >= MAX_PENDING - count
            || own().map(|other| other.bytes).sum::<usize>() > MAX_PENDING_BYTES - bytes
        {
            return Err(
                "this caller has its whole share of the requests for approval that may be pending".into()
            );
        }
        pending.push(reservation.clone());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reserves for a caller, each time in a new session, until that is refused. Returns how many were taken.
    fn fill(quota: &ApprovalQuota, caller: Option<&str>, bytes: usize) -> usize {
        let reservation = |number| {
            let key = format!("{caller:?} {number}");
            Reservation {
                session: key.clone(),
                key,
                caller: caller.map(Into::into),
                bytes,
                expires_ms: u64::MAX,
                stored: true,
            }
        };
        (0..).take_while(|number| quota.add(&reservation(*number)).is_ok()).count()
    }

    #[test]
    fn no_caller_takes_every_place_or_every_byte() {
        let quota = ApprovalQuota::default();
        assert_eq!(
            [Some("ann"), Some("bob"), Some("cy")].map(|caller| fill(&quota, caller, 10)),
            [500, 250, 125]
        );
        let quota = ApprovalQuota::default();
        assert_eq!([Some("ann"), Some("bob")].map(|caller| fill(&quota, caller, 1 << 20)), [16, 8]);
        assert_eq!(fill(&ApprovalQuota::default(), None, 10), MAX_PENDING);
    }
}
