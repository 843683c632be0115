//! The `callgate_v1` imports, and the only unsafe code in a plugin.

pub(crate) use imports::{end_with_lookup, log, read_input, write_output};

#[cfg(target_arch = "wasm32")]
#[expect(unsafe_code, reason = "calling an import is unsafe")]
mod imports {
    use crate::log::Level;

    #[link(wasm_import_module = "callgate_v1")]
    unsafe extern "C" {
        #[link_name = "read_input"]
        fn host_read_input(ptr: *mut u8);
        #[link_name = "write_output"]
        fn host_write_output(ptr: *const u8, len: usize);
        #[link_name = "log"]
        fn host_log(level: u32, ptr: *const u8, len: usize);
    }

    /// `len` must be the length that the host passed to the running export.
    pub(crate) fn read_input(len: usize) -> Vec<u8> {
        let mut input = Vec::with_capacity(len);
        // SAFETY: there is room for `len` bytes, and the host writes exactly that many or traps.
        unsafe {
            host_read_input(input.as_mut_ptr());
            input.set_len(len);
        }
        input
    }

    pub(crate) fn write_output(output: &str) {
        // SAFETY: the host only reads the range, which is borrowed for the whole call.
        unsafe { host_write_output(output.as_ptr(), output.len()) }
    }

    /// A module cannot unwind, so it leaves the hook by a trap. Callgate expects that after this output.
    pub(crate) fn end_with_lookup(_key: &str, output: &str) -> ! {
        write_output(output);
        std::arch::wasm32::unreachable()
    }

    pub(crate) fn log(level: Level, message: &str) {
        // SAFETY: the host only reads the range, which is borrowed for the whole call.
        unsafe { host_log(level as u32, message.as_ptr(), message.len()) }
    }
}

/// Native tests call the policy function directly, so there is no host.
#[cfg(not(target_arch = "wasm32"))]
mod imports {
    use crate::log::Level;

    pub(crate) fn read_input(_len: usize) -> Vec<u8> {
        unreachable!("hooks are exported only from WebAssembly")
    }

    pub(crate) fn write_output(_output: &str) {
        unreachable!("hooks are exported only from WebAssembly")
    }

    #[track_caller]
    pub(crate) fn end_with_lookup(key: &str, _output: &str) -> ! {
        panic!("the test does not answer a lookup: add `.with_found({key:?}, ANSWER)` to its call")
    }

    pub(crate) fn log(level: Level, message: &str) {
        eprintln!("{level:?}: {message}");
    }
}
