//! Which servers a client reaches.

use std::sync::Arc;

use callgate_upstream::Target;

/// What a client is served.
#[derive(Clone)]
pub enum Endpoint {
    /// The server on the command line.
    One(Target),
    /// One of the policy's `servers`, under its own names.
    Alias(Arc<str>),
    /// All of the policy's `servers`, as one.
    Merged,
}
