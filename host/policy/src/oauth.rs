//! What the file says about signing in to a server. The sign-in happens elsewhere.

use crate::secret::Secret;

/// The value of a server's `oauth`. The default is what a server without that key gets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OAuthSpec {
    /// Who signs in.
    pub grant: OAuthGrant,
    /// The only authorization server to sign in at, exactly as written.
    pub issuer: Option<String>,
    /// The client that was registered for Callgate.
    pub client_id: Option<String>,
    /// That client's secret.
    pub client_secret: Option<Secret>,
    /// The scopes to ask for. With none, the server says which.
    pub scopes: Vec<String>,
    /// Where the browser comes back to on a laptop: an `http` URL on loopback, with a port.
    pub redirect_uri: Option<String>,
}

/// How Callgate gets a token for a server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OAuthGrant {
    /// Each caller signs in for themselves, in a browser.
    #[default]
    AuthorizationCode,
    /// Callgate signs in as itself, for all callers.
    ClientCredentials,
}
