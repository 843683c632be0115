//! Write a Callgate plugin as one function from a [`Call`] and your settings to a [`Verdict`].
//!
//! ```
//! #![forbid(unsafe_code)]
//! use callgate_sdk::{Call, Verdict, json};
//!
//! #[derive(serde::Deserialize)]
//! #[serde(deny_unknown_fields)]
//! struct Settings {
//!     ceiling: u64,
//! }
//!
//! fn evaluate(call: &Call, settings: &Settings) -> Verdict {
//!     match call.argument::<u64>("amount") {
//!         Ok(Some(amount)) if amount <= settings.ceiling => Verdict::allow(),
//!         _ => Verdict::deny(format!("`amount` must be at most {}", settings.ceiling)),
//!     }
//! }
//!
//! callgate_sdk::plugin!(evaluate);
//!
//! fn main() {
//!     let call = Call::new("create_refund", json!({"amount": 9000}));
//!     assert!(!evaluate(&call, &Settings { ceiling: 5000 }).is_allowed());
//! }
//! ```
//!
//! Build it as a `cdylib` for `wasm32-unknown-unknown`.

mod arguments;
mod call;
mod description;
mod folders;
#[doc(hidden)]
pub mod hooks;
mod host;
mod kind;
mod limit;
pub mod log;
mod lookup;
mod outcome;
mod raw;
mod verdict;

pub use arguments::ReadError;
pub use call::{Call, Caller};
pub use description::{Description, Grant, StatePer};
pub use folders::Folders;
pub use kind::Kind;
pub use limit::{Limit, Per};
pub use lookup::{LocalTime, Response, path_segment};
pub use outcome::Outcome;
pub use serde_json::{Number, Value, json};
pub use verdict::{Decision, Otherwise, Verdict};

/// Exports a `fn(&Call, &Settings) -> Verdict` as this module's plugin.
///
/// Two more hooks may follow, in this order: `inspect = f`, a `fn(&Call, &Outcome, &Settings) -> Verdict`
/// that judges what comes back, and `describe = g`, a `fn() -> Description`.
///
/// If the description depends on the settings, write `describe_with_settings = g` in place of `describe`.
/// That is a `fn(Option<&Settings>) -> Description`. It gets `None` when the plugin is described outside a
/// policy, as by `callgate plugin inspect`.
///
/// `Settings` is any type that implements `Deserialize`. Settings that do not fit it refuse the policy,
/// with the cause. Outside WebAssembly nothing is exported, so plugins can share a test binary.
#[macro_export]
macro_rules! plugin {
    (
        $evaluate:expr
        $(, inspect = $inspect:expr)?
        $(, describe = $describe:expr)?
        $(, describe_with_settings = $describe_with_settings:expr)?
        $(,)?
    ) => {
        const _: () = {
            #[cfg_attr(target_arch = "wasm32", unsafe(export_name = "configure"))]
            extern "C" fn __callgate_configure(input_len: usize) {
                $crate::hooks::configure(input_len, $evaluate);
            }

            #[cfg_attr(target_arch = "wasm32", unsafe(export_name = "evaluate"))]
            extern "C" fn __callgate_evaluate(input_len: usize) {
                $crate::hooks::evaluate(input_len, $evaluate);
            }

            // Keeps the policy from counting as dead code where it is not exported.
            let _ = (__callgate_configure, __callgate_evaluate);

            $(
                #[cfg_attr(target_arch = "wasm32", unsafe(export_name = "inspect"))]
                extern "C" fn __callgate_inspect(input_len: usize) {
                    $crate::hooks::inspect(input_len, $evaluate, $inspect);
                }
                let _ = __callgate_inspect;
            )?

            $(
                #[cfg_attr(target_arch = "wasm32", unsafe(export_name = "describe"))]
                extern "C" fn __callgate_describe(_input_len: usize) {
                    $crate::hooks::describe($describe);
                }
                let _ = __callgate_describe;
            )?

            $(
                #[cfg_attr(target_arch = "wasm32", unsafe(export_name = "describe"))]
                extern "C" fn __callgate_describe(_input_len: usize) {
                    $crate::hooks::describe_with_settings($evaluate, $describe_with_settings);
                }
                let _ = __callgate_describe;
            )?
        };
    };
}

/// The settings of a plugin that takes none. Any setting given to it refuses the policy.
#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoSettings {}

/// A JSON error without its line and column, which point into text that no person wrote.
fn cause(error: &serde_json::Error) -> String {
    let text = error.to_string();
    match text.rsplit_once(" at line ") {
        Some((cause, _)) if error.line() > 0 => cause.to_owned(),
        _ => text,
    }
}
