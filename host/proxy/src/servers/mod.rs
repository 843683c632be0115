//! The servers that a session reaches.

pub(crate) mod identity;
mod route;
mod set;
mod target;

pub(crate) use self::route::{Route, from_merged_id, outward};
pub(crate) use self::set::{Servers, UnrelatedMessages, is_all_http};
pub use self::target::{remote, target_of};
