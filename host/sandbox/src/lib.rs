//! Internal to Callgate: loads, limits and calls WebAssembly plugins.
//!
//! To this crate a plugin is a function from bytes to bytes. Every call gets a fresh instance, so a call
//! cannot affect the next, and can be abandoned and run again elsewhere.

mod budget;
mod core_abi;
mod engine;
mod guest;
mod instance;
mod plugin;
#[cfg(test)]
mod tests;
mod ticker;

pub use budget::Budget;
pub use engine::{LoadError, Module, Sandbox};
pub use guest::{Failure, Level, LogLine};
pub use plugin::{Hook, Plugin, Run};
