//! The hooks. They use the ABI without the SDK, because Rego's `input` is the hook's input exactly as it came.
#![expect(unsafe_code, reason = "exporting a hook and calling an import are unsafe")]

use std::cell::RefCell;
use std::hint::black_box;

use serde_json::json;

use crate::Policy;

/// Room for an ordinary call, which then needs no `memory.grow`.
const SPARE_HEAP: usize = 128 * 1024;
const INFO: u32 = 1;
const ERROR: u32 = 3;

thread_local! {
    static POLICY: RefCell<Option<Policy>> = const { RefCell::new(None) };
}

#[unsafe(no_mangle)]
extern "C" fn configure(input_len: usize) {
    std::panic::set_hook(Box::new(|panic| log_line(ERROR, &panic.to_string())));
    match Policy::load(&input(input_len)) {
        Ok(policy) => {
            POLICY.set(Some(policy));
            output("{}");
        }
        Err(mistake) => output(&json!({"error": mistake.to_string()}).to_string()),
    }
    // Freed memory stays in the heap, and so in the snapshot that every call starts from.
    drop(black_box(Vec::<u8>::with_capacity(SPARE_HEAP)));
}

#[unsafe(no_mangle)]
extern "C" fn evaluate(input_len: usize) {
    POLICY.with_borrow_mut(|policy| match policy {
        Some(policy) => {
            let verdict = policy.judge(&input(input_len));
            verdict.printed.iter().for_each(|line| log_line(INFO, line));
            output(&verdict.to_json());
        }
        None => output(r#"{"error":"a hook ran before `configure` succeeded"}"#),
    });
}

#[unsafe(no_mangle)]
extern "C" fn describe(_input_len: usize) {
    let description = json!({
        "name": env!("CARGO_PKG_NAME"),
        "version": env!("CARGO_PKG_VERSION"),
        "description": env!("CARGO_PKG_DESCRIPTION"),
        "judges": ["tool", "resource", "prompt"],
    });
    output(&description.to_string());
}

#[link(wasm_import_module = "callgate_v1")]
unsafe extern "C" {
    fn read_input(ptr: *mut u8);
    fn write_output(ptr: *const u8, len: usize);
    #[link_name = "log"]
    fn write_log(level: u32, ptr: *const u8, len: usize);
}

/// `len` must be the length that the host passed to the running hook.
fn input(len: usize) -> String {
    let mut bytes = vec![0; len];
    // SAFETY: there is room for `len` bytes, and the host writes exactly that many or traps.
    unsafe { read_input(bytes.as_mut_ptr()) };
    String::from_utf8(bytes).expect("a hook's input is UTF-8")
}

fn output(text: &str) {
    // SAFETY: the host only reads the range, which is borrowed for the whole call.
    unsafe { write_output(text.as_ptr(), text.len()) }
}

fn log_line(level: u32, text: &str) {
    // SAFETY: the host only reads the range, which is borrowed for the whole call.
    unsafe { write_log(level, text.as_ptr(), text.len()) }
}
