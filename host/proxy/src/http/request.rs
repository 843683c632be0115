//! An HTTP request whose caller is known.

use http::request::Parts;

use super::admission::Admitted;
use super::auth::Identity;

/// The head of a request that has passed the checks of its host, origin and token.
pub(super) struct AuthenticatedRequest {
    pub(super) parts: Parts,
    pub(super) identity: Identity,
    /// The server's alias in the path, as in `/mcp/ALIAS`. It is empty if the path has none.
    pub(super) alias: String,
    pub(super) admitted: Admitted,
}
