//! Turns the files of a policy into a snapshot that is ready to judge.

mod bundled;
mod error;
mod files;
mod loader;
mod plugins;
mod protect;

pub use self::bundled::BUNDLED;
pub use self::error::LoadError;
pub use self::files::read_module;
pub(crate) use self::files::{PolicyFiles, WatchedPath};
pub use self::loader::Loader;
pub use self::plugins::as_source;
