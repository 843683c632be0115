//! All that differs between Linux, macOS and Windows, behind functions that do not. Internal to Callgate.

pub mod browser;
pub mod child;
pub mod confine;
pub mod desktop;
pub mod file;
pub mod launcher;
pub mod lock;
pub mod places;
pub mod private;
pub mod process;
pub mod signals;
pub mod stdio;
pub mod symlinks;
#[cfg(test)]
mod tests;
