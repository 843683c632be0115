//! The memory allocator, and how soon it returns freed memory to the system.

use std::ffi::c_long;

use libmimalloc_sys::{mi_option_set_default, mi_option_t};

/// `mi_option_purge_delay` in `mimalloc.h`, which the bindings do not name.
const PURGE_DELAY_OPTION: mi_option_t = 15;
/// With mimalloc's own delay of a second, a stream of large answers takes several times the memory that is in use.
/// With no delay, each large message would have its pages mapped anew.
const PURGE_DELAY_MS: c_long = 10;

/// A call makes some hundred small allocations, often freed on another thread.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Shortens the time for which freed memory is kept. Call it before any thread is started.
#[expect(unsafe_code, reason = "the mimalloc crate does not wrap the allocator's options")]
pub(crate) fn release_memory_promptly() {
    // SAFETY: the function takes no pointer, and no other thread can be reading the option yet.
    unsafe { mi_option_set_default(PURGE_DELAY_OPTION, PURGE_DELAY_MS) }
}
