//! The gate's settings that come from the command line, and so never reload.

use callgate_mcp::Bounds;
use callgate_web::Trust;

/// How a gate enforces its policy.
#[derive(Clone, Default)]
pub struct Options {
    /// How large a rewritten call may be.
    pub bounds: Bounds,
    /// Enforce nothing, and only record what would have been done.
    pub monitor: bool,
    /// Let limits pass while the store is unavailable. Nothing else is skipped.
    pub fail_open: bool,
    /// The certificates that plugins' services are checked against.
    pub trust: Trust,
    /// For one client's child, with a store on this machine: the folders on its command line. A child that has no
    /// project of its own, as when a desktop client starts a shell server in `/`, works in those of the others.
    pub shared_folders: Option<Vec<String>>,
}
