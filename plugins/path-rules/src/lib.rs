//! Judges access to a path: whether it stays inside the roots, and off secrets, Callgate's own files and files that
//! run code. path-guard and shell-guard share these rules.
//!
//! Servers differ in how they read a path, and a guard does not know which one it is in front of. So the rules
//! work out each place that the path may name, and allow it only if all of them are allowed.

mod backups;
mod check;
mod code;
mod files;
mod glob;
mod judge;
mod location;
mod names;
mod pattern;
mod protect;
mod readings;
mod refusal;
mod request;
mod revision;
mod rules;
mod scope;
mod secrets;

pub use files::{FakeFiles, Files};
pub use readings::percent_decode;
pub use refusal::Refusal;
pub use request::{Access, Request, Syntax};
pub use revision::revision_paths;
pub use rules::{Roots, Rules, Written, settings_schema, some};

#[cfg(test)]
mod tests;
