//! Finds the answers to what plugins look up. Nothing here runs a plugin, so no instance waits for an answer.

mod cache;
mod call;
mod credentials;
mod found;
mod given;
mod local_time;
mod real_path;
mod resolver;
mod services;

pub use self::call::CallLookups;
pub(crate) use self::found::Found;
pub(crate) use self::given::{Given, by_name};
pub(crate) use self::local_time::local_time;
pub(crate) use self::resolver::{Asker, Resolver};
