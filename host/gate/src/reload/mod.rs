//! Applies changed files, on a thread of its own so that no request waits for it.

mod reloader;
mod trigger;
mod watch;

pub(crate) use self::reloader::Reloader;
pub(crate) use self::trigger::Trigger;
