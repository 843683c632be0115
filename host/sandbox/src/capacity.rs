//! The instances and the memory that all plugins share.
//!
//! Capacity is split into classes, so that long or large calls cannot take what small, short ones need. A call reserves
//! memory in its class as it grows, and changes class when it turns out to be long or large. It never waits while it
//! holds a reservation, which could deadlock. If there is no room, it is abandoned, waits its turn for what it lacked,
//! and runs again.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A call is long once it has used this much processor time.
pub(crate) const LONG_AFTER: Duration = Duration::from_millis(25);
/// A call is large once it has more memory than this, which is the default budget.
pub(crate) const LARGE_ABOVE: usize = 128 * MIB;
/// How many instances can exist at once, in all classes together.
pub(crate) const INSTANCES: u32 =
    SPARE.instances + SMALL.instances + SHORT.instances + LONG.instances + LARGE.instances;

const MIB: usize = 1 << 20;
const SPARE: Size = Size { instances: 16, mib: 128 };
/// A call leaves this class when it outgrows its even share, so no call in it ever waits behind a hoarder.
const SMALL: Size = Size { instances: 32, mib: 128 };
const SHORT: Size = Size { instances: 16, mib: 256 };
/// This is more than one plugin's four threads can fill.
const LONG: Size = Size { instances: 16, mib: 640 };
/// This fits the largest budget that a policy can give.
const LARGE: Size = Size { instances: 8, mib: 2048 };

struct Size {
    instances: u32,
    mib: u32,
}

/// What an instance is used for. A call only ever moves to a later class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
    /// It is being prepared for a call that has not come yet.
    Spare,
    Small,
    Short,
    Long,
    Large,
}

/// What a call asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Need {
    class: Class,
    bytes: usize,
}

/// Stops a guest whose reservation cannot cover it.
#[derive(Debug, thiserror::Error)]
#[error("other plugin calls left it no room")]
pub(crate) struct NoRoom;

pub(crate) struct Capacity {
    spare: Quota,
    small: Quota,
    short: Quota,
    long: Quota,
    large: Quota,
}

/// The capacity of one class. A permit is one MiB, and the queue is first come, first served.
struct Quota {
    free: Arc<Semaphore>,
    /// The least that an instance reserves, which is what bounds the number of instances.
    least: u32,
    total: u32,
}

/// One instance's part of the capacity, which is given back when this is dropped.
pub(crate) struct Reservation {
    capacity: Arc<Capacity>,
    permit: OwnedSemaphorePermit,
    need: Need,
    /// Whether `need` could not be met, so that the call must run again.
    is_unmet: bool,
}

impl Need {
    /// Where every call starts.
    pub(crate) const SMALL: Self = Self { class: Class::Small, bytes: 0 };
    pub(crate) const SPARE: Self = Self { class: Class::Spare, bytes: 0 };

    /// Adds as much again, up to the budget and within the class, so that a growing call is rerun only a few times.
    pub(crate) fn with_headroom(self, budget: usize) -> Self {
        let most = if self.class == Class::Large { budget } else { budget.min(LARGE_ABOVE) };
        Self { bytes: self.bytes.saturating_mul(2).min(most), ..self }
    }
}

impl Capacity {
    /// Makes room for about `instances` instances, up to [`INSTANCES`]. Each class of calls gets at least one.
    pub(crate) fn new(instances: u32) -> Arc<Self> {
        let part = |size: &Size| size.instances * instances.min(INSTANCES) / INSTANCES;
        let quota = |size: Size| Quota::new(part(&size).max(1), size.mib);
        let spare = Quota::new(part(&SPARE), SPARE.mib);
        Arc::new(Self {
            spare,
            small: quota(SMALL),
            short: quota(SHORT),
            long: quota(LONG),
            large: quota(LARGE),
        })
    }

    pub(crate) fn try_reserve(self: &Arc<Self>, need: Need) -> Option<Reservation> {
        let quota = self.quota(need.class);
        quota.try_take(quota.permits(need.bytes)).map(|permit| self.reservation(permit, need))
    }

    /// Waits for room. The semaphores are never closed, so the result is always `Some`.
    pub(crate) async fn reserve(self: &Arc<Self>, need: Need) -> Option<Reservation> {
        let quota = self.quota(need.class);
        let permit = Arc::clone(&quota.free).acquire_many_owned(quota.permits(need.bytes)).await.ok()?;
        Some(self.reservation(permit, need))
    }

    fn reservation(self: &Arc<Self>, permit: OwnedSemaphorePermit, need: Need) -> Reservation {
        Reservation { capacity: Arc::clone(self), permit, need, is_unmet: false }
    }

    fn quota(&self, class: Class) -> &Quota {
        match class {
            Class::Spare => &self.spare,
            Class::Small => &self.small,
            Class::Short => &self.short,
            Class::Long => &self.long,
            Class::Large => &self.large,
        }
    }
}

impl Quota {
    fn new(instances: u32, mib: u32) -> Self {
        let free = Arc::new(Semaphore::new(if instances == 0 { 0 } else { mib as usize }));
        Self { free, least: mib.div_ceil(instances.max(1)), total: mib }
    }

    fn permits(&self, bytes: usize) -> u32 {
        u32::try_from(bytes.div_ceil(MIB)).unwrap_or(u32::MAX).clamp(self.least, self.total)
    }

    fn try_take(&self, permits: u32) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.free).try_acquire_many_owned(permits).ok()
    }
}

impl Reservation {
    /// Notes that a call uses the instance. A spare keeps its permit until it needs more.
    pub(crate) fn begin_call(&mut self) {
        self.need.class = self.need.class.max(Class::Small);
    }

    /// Covers `bytes` of memory in all.
    pub(crate) fn grow_to(&mut self, bytes: usize) -> Result<(), NoRoom> {
        self.need.bytes = self.need.bytes.max(bytes);
        if bytes > LARGE_ABOVE {
            // A spare may stay idle for ever, so it must hold nothing that a call could wait for.
            if self.need.class == Class::Spare {
                return Err(NoRoom);
            }
            self.need.class = Class::Large;
        } else if bytes <= self.permit.num_permits() * MIB {
            return Ok(());
        } else if self.need.class == Class::Small {
            self.need.class = Class::Short;
        }
        self.cover()
    }

    /// Leaves the classes of short calls.
    pub(crate) fn become_long(&mut self) -> Result<(), NoRoom> {
        self.need.class = self.need.class.max(Class::Long);
        self.cover()
    }

    /// What the call lacked, if it was stopped for want of room.
    pub(crate) fn unmet(&self) -> Option<Need> {
        self.is_unmet.then_some(self.need)
    }

    fn cover(&mut self) -> Result<(), NoRoom> {
        let quota = self.capacity.quota(self.need.class);
        let wanted = quota.permits(self.need.bytes);
        let covered = if Arc::ptr_eq(self.permit.semaphore(), &quota.free) {
            let lacking = wanted.saturating_sub(self.permit.num_permits() as u32);
            quota.try_take(lacking).map(|more| self.permit.merge(more))
        } else {
            quota.try_take(wanted).map(|permit| self.permit = permit)
        };
        self.is_unmet |= covered.is_none();
        covered.ok_or(NoRoom)
    }
}

#[cfg(test)]
mod tests {
    use std::iter::from_fn;

    use futures_util::FutureExt;

    use super::*;

    fn fill(capacity: &Arc<Capacity>, class: Class, bytes: usize) -> Vec<Reservation> {
        from_fn(|| capacity.try_reserve(Need { class, bytes })).collect()
    }

    #[test]
    fn all_classes_together_fit_the_instances() {
        for instances in 9..=INSTANCES {
            let capacity = Capacity::new(instances);
            let counts = [Class::Spare, Class::Small, Class::Short, Class::Long, Class::Large]
                .map(|class| fill(&capacity, class, 0).len());
            assert!(counts.iter().sum::<usize>() <= instances as usize, "{counts:?} of {instances}");
            assert!(!counts.contains(&0), "{counts:?} of {instances}");
        }
    }

    #[test]
    fn default_budgets_get_1152_mebibytes_together() {
        let capacity = Capacity::new(INSTANCES);
        let classes = [Class::Spare, Class::Small, Class::Short, Class::Long];
        let held = classes.map(|class| fill(&capacity, class, LARGE_ABOVE));
        assert_eq!(held.iter().map(Vec::len).sum::<usize>() * LARGE_ABOVE, 1152 * MIB);
    }

    #[test]
    fn a_small_call_does_not_wait_behind_hoarders() {
        let capacity = Capacity::new(INSTANCES);
        let (mut running, mut waiting) = (Vec::new(), Vec::new());
        for _ in 0..64 {
            let mut hoarder = capacity.try_reserve(Need::SMALL).unwrap();
            match hoarder.grow_to(120 * MIB) {
                Ok(()) => running.push(hoarder),
                Err(NoRoom) => waiting.push(Box::pin(capacity.reserve(hoarder.unmet().unwrap()))),
            }
        }
        assert_eq!(running.len(), 2);
        assert!(waiting.iter_mut().all(|hoarder| hoarder.now_or_never().is_none()));
        capacity.try_reserve(Need::SMALL).unwrap().grow_to(4 * MIB).unwrap();
    }

    #[test]
    fn a_call_that_finds_no_room_gets_it_before_later_calls() {
        let capacity = Capacity::new(INSTANCES);
        let mut others = fill(&capacity, Class::Long, LARGE_ABOVE);
        let mut call = capacity.try_reserve(Need::SMALL).unwrap();
        call.grow_to(100 * MIB).unwrap();
        call.become_long().unwrap_err();
        let mut waiting = Box::pin(capacity.reserve(call.unmet().unwrap().with_headroom(usize::MAX)));
        assert!((&mut waiting).now_or_never().is_none());
        others.pop();
        assert!(fill(&capacity, Class::Long, 0).is_empty());
        waiting.now_or_never().flatten().unwrap().grow_to(LARGE_ABOVE).unwrap();
    }

    #[test]
    fn only_a_spare_in_use_takes_the_room_of_calls() {
        let capacity = Capacity::new(INSTANCES);
        let mut spare = capacity.try_reserve(Need::SPARE).unwrap();
        spare.grow_to(200 * MIB).unwrap_err();
        spare.begin_call();
        spare.grow_to(200 * MIB).unwrap();
    }
}
