//! Internal to Callgate: loads, limits and calls WebAssembly plugins.
//!
//! To this crate a plugin is a function from bytes to bytes. Every call gets a fresh instance, so a call
//! cannot affect the next, and can be abandoned and run again elsewhere.

mod abi;
mod budget;
mod cache;
mod capacity;
mod compiler;
mod engine;
mod guest;
mod instance;
mod layout;
mod plugin;
mod snapshot;
#[cfg(test)]
mod tests;
mod ticker;

pub use abi::Hook;
pub use budget::Budget;
pub use compiler::{COMPILE_COMMAND, compile_for_parent};
pub use engine::{LoadError, Module, Sandbox, Setup};
pub use guest::{Failure, Level, LogLine};
pub use layout::AddressLimit;
pub use plugin::{Plugin, Run};
