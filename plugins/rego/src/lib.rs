//! The bundled guest that runs a policy's `.rego` entries, on the regorus interpreter.
//!
//! `configure` parses and checks the file into a [`Policy`], and each call starts from a snapshot of that.

#[cfg(target_arch = "wasm32")]
mod abi;
mod builtins;
mod check;
mod constants;
mod json;
mod keys;
mod mistake;
mod policy;
mod program;
mod reads;
mod rewrite;
mod shape;
mod syntax;
mod verdict;

pub use mistake::Mistake;
pub use policy::Policy;
pub use verdict::{Decision, Verdict};
