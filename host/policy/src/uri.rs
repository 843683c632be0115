//! Matches resources' URIs against a policy's globs.
//!
//! A URI is forwarded unchanged, and servers differ in how they decode and resolve one. So the policy works
//! out every *reading* that a server may give it. An entry's rules apply if the entry matches any reading,
//! and the URI counts as listed only if every reading is.

mod globs;
mod normalize;
mod parts;
mod readings;
#[cfg(test)]
mod tests;
mod wildcards;

pub(crate) use globs::{Listing, UriGlobs};
pub(crate) use normalize::normalize;
pub(crate) use readings::Readings;
