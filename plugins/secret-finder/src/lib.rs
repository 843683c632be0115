//! Finds and masks keys, tokens and passwords. The guard redact-secrets and the host both use it, so that they agree
//! on what a secret is and on how a mask looks.
//!
//! It works on JSON text and builds no tree, so depth does not matter and all else stays byte for byte.

mod assignment;
mod bytes;
mod code;
mod context;
pub mod disguise;
mod find;
mod formats;
mod gap;
pub mod mask;
mod names;
mod pattern;
mod placeholder;
mod setting;
pub mod strings;
mod value;
mod words;

pub use find::{Secret, merged, secrets};
pub use formats::starts_like_key;
pub use pattern::Pattern;
pub use setting::secrets_of_setting;

#[cfg(test)]
mod tests;
