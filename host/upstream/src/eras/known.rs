//! Remembers each server's era for the whole process, so that a probe is made once.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::supervisor::Target;

/// Only reloads add servers. Beyond this many, those that are not in use are forgotten.
const KEPT_SERVERS: usize = 1024;

/// What a server has been seen to speak.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Speaks {
    LegacyOnly,
    /// The modern era, and perhaps the legacy one too.
    Modern,
    ModernOnly,
}

#[derive(Default)]
pub(crate) struct KnownEra(Mutex<Option<Speaks>>);

/// Clones share what is known.
#[derive(Clone, Default)]
pub(crate) struct KnownEras(Arc<Mutex<HashMap<String, Arc<KnownEra>>>>);

impl KnownEras {
    pub(crate) fn of(&self, name: &str, target: &Target) -> Arc<KnownEra> {
        let key = match target {
            Target::Command(it) => format!("{name} {:?} {:?} {:?}", it.program, it.args, it.folder),
            Target::Url(remote) => format!("{name} {}", remote.url),
        };
        let mut all = self.0.lock();
        if all.len() >= KEPT_SERVERS {
            all.retain(|_, known| Arc::strong_count(known) > 1);
        }
        Arc::clone(all.entry(key).or_default())
    }
}

impl KnownEra {
    pub(super) fn get(&self) -> Option<Speaks> {
        *self.0.lock()
    }

    pub(super) fn set(&self, speaks: Option<Speaks>) {
        *self.0.lock() = speaks;
    }
}
