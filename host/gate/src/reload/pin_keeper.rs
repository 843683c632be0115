//! Keeps the store's record of pins up to date, and decides what a missing lock file means.

use std::time::Duration;

use callgate_os::file::{Stamp, stamp};
use callgate_store::StoreError;
use tokio::sync::watch;

use super::pin_record::{PinRecord, Pinning};
use super::trigger::Trigger;
use crate::load::LoadError;

/// How often the store is asked while the lock file is missing, or after a failure.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// How often it is asked otherwise, in case it has lost the record.
const REFRESH_INTERVAL: Duration = Duration::from_secs(10);

/// Compares a proxy's lock file with the store's record. It runs as a task, so that no reload waits for the store.
pub struct PinKeeper {
    record: PinRecord,
    lock: LockState,
    /// Whether the store has yet to be told of a lock file.
    is_unrecorded: bool,
    /// Whether the proxy has no pins, and the store has yet to confirm that it needs none.
    is_unconfirmed: bool,
}

/// The state of a running proxy's lock file.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum LockState {
    /// There is none, and no pins are in force.
    #[default]
    Unpinned,
    Present(Stamp),
    /// There is none, and pins are in force.
    Missing,
}

/// What the absence of the lock file means.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Absence {
    /// The file is there, or was never needed, or the store has not been asked yet.
    #[default]
    Undecided,
    /// The policy has pins, so the file should be there.
    Lost,
    /// `pin --remove` has ended pinning.
    Intended,
}

impl PinKeeper {
    /// Records the pins of a starting proxy. If it has none and the store knows of some, it may not start.
    pub async fn check(record: PinRecord, has_pins: bool) -> Result<Self, LoadError> {
        let lock = LockState::of(stamp(&record.lock_file).filter(|_| has_pins), has_pins);
        let mut keeper = Self { record, lock, is_unrecorded: has_pins, is_unconfirmed: !has_pins };
        // A failure is left for `run` to report, because its cause may be one that stops the proxy from starting.
        if matches!(keeper.consult().await, Ok(Absence::Lost)) {
            return Err(LoadError::LockMissing(keeper.record.lock_file));
        }
        Ok(keeper)
    }

    /// Follows `lock` until its sender is dropped, and wakes the reloader whenever `absence` changes.
    pub(super) async fn run(
        mut self,
        mut lock: watch::Receiver<LockState>,
        absence: watch::Sender<Absence>,
        trigger: Trigger,
    ) {
        let announce = |new| {
            if absence.send_replace(new) != new {
                trigger.wake();
            }
        };
        let mut interval = RETRY_INTERVAL;
        let mut is_first_retry = self.is_unrecorded || self.is_unconfirmed;
        while !matches!(tokio::time::timeout(interval, lock.changed()).await, Ok(Err(_))) {
            let state = lock.borrow_and_update().clone();
            if state != self.lock && matches!(state, LockState::Present(_)) {
                self.is_unrecorded = true;
                announce(Absence::Undecided);
            }
            self.lock = state;
            let (answer, is_missing) = (self.consult().await, self.lock == LockState::Missing);
            if let (true, Err(error)) = (std::mem::take(&mut is_first_retry), &answer) {
                tracing::warn!("the record of pins will be checked once the store answers: {error}");
            }
            interval = if is_missing || answer.is_err() { RETRY_INTERVAL } else { REFRESH_INTERVAL };
            announce(answer.unwrap_or(if is_missing { Absence::Lost } else { Absence::Undecided }));
        }
    }

    async fn consult(&mut self) -> Result<Absence, StoreError> {
        if self.is_unrecorded {
            self.record.remember().await?;
            (self.is_unrecorded, self.is_unconfirmed) = (false, false);
        }
        if self.lock == LockState::Unpinned {
            self.is_unconfirmed = self.is_unconfirmed && self.record.read().await? == Pinning::On;
            return Ok(if self.is_unconfirmed { Absence::Lost } else { Absence::Undecided });
        }
        let pinning = self.record.read().await?;
        if pinning == Pinning::Unknown {
            self.record.remember().await?;
        }
        Ok(match (&self.lock, pinning) {
            (LockState::Missing, Pinning::Ended) => Absence::Intended,
            (LockState::Missing, _) => Absence::Lost,
            _ => Absence::Undecided,
        })
    }
}

impl LockState {
    pub(super) fn of(file: Option<Stamp>, has_pins: bool) -> Self {
        file.map_or(if has_pins { Self::Missing } else { Self::Unpinned }, Self::Present)
    }
}
