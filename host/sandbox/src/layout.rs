//! How plugins' memories are placed in the address space, which `ulimit -v` may limit.

use callgate_os::process::{address_space_limit, is_out_of_memory};
use wasmtime::Config;

use crate::capacity::{INSTANCES, LARGE_ABOVE};

/// The address space that Callgate takes before it runs a plugin. Most of it is reserved by the allocator.
const HOST_BYTES: u64 = 1 << 30;

/// Compiled code works only with the layout that it was compiled for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    /// Each memory reserves 4 GiB, so the code needs no bounds checks.
    Wide,
    /// Each memory reserves the default budget, and moves if it outgrows that. The code checks each access.
    Compact,
}

/// The limit on this process's address space, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the limit of {} MiB on address space (`ulimit -v` or `LimitAS`)", .0 >> 20)]
pub struct AddressLimit(u64);

impl Layout {
    pub(crate) fn config(self) -> Config {
        let mut config = Config::new();
        config.epoch_interruption(true).wasm_backtrace_max_frames(None);
        if self == Self::Compact {
            config
                .memory_reservation(LARGE_ABOVE as u64)
                .memory_reservation_for_growth(2 * LARGE_ABOVE as u64)
                .memory_guard_size(64 << 10);
        }
        config
    }

    /// How many instances may exist at once. Compact ones get half of the address space that is left, because the
    /// process aborts if one of its own allocations fails.
    pub(crate) fn instances(self) -> u32 {
        match (self, AddressLimit::current()) {
            (Self::Compact, Some(AddressLimit(bytes))) => {
                u32::try_from(bytes.saturating_sub(HOST_BYTES) / 2 / LARGE_ABOVE as u64).unwrap_or(INSTANCES)
            }
            _ => INSTANCES,
        }
    }
}

impl AddressLimit {
    pub(crate) fn current() -> Option<Self> {
        address_space_limit().map(Self)
    }

    /// Returns the limit, if it is what caused `error`.
    pub(crate) fn behind(error: &wasmtime::Error) -> Option<Self> {
        (error.is::<wasmtime::OutOfMemory>() || error.chain().any(is_out_of_memory)).then(Self::current)?
    }
}
