//! The sessions of HTTP clients.
//!
//! `table` holds this process's sessions. With a shared store, each also has a `record` there, from which `shared`
//! lets any other replica start its own copy. `sync` keeps a copy and its record up to date with each other.

mod entry;
mod record;
mod shared;
mod sync;
mod table;

pub(super) use self::entry::InUse;
pub(super) use self::shared::{STREAMS_PER_COPY, SharedSessions};
pub(super) use self::table::{EndOnDrop, SessionTable};
