//! Where the link for a person's sign-in comes from, which differs between a laptop and a gateway.

use std::pin::Pin;

use callgate_oauth::{Account, Challenge};
use callgate_policy::{Caller, OAuthSpec};
use url::Url;

/// Makes the links at which people sign in.
pub trait SignInLinks: Send + Sync {
    /// Returns a link, or else why there is none. It is called for each request that the server refuses, so it
    /// should return the same link while that is open.
    fn link<'a>(
        &'a self,
        request: LinkRequest<'a>,
    ) -> Pin<Box<dyn Future<Output = Result<Url, String>> + Send + 'a>>;
}

/// A sign-in that a server has asked for.
#[derive(Clone, Copy)]
pub struct LinkRequest<'a> {
    /// The server's name in logs and errors.
    pub server: &'a str,
    /// The server's URL.
    pub url: &'a Url,
    /// The server's OAuth settings.
    pub spec: &'a OAuthSpec,
    /// Who must sign in.
    pub caller: &'a Caller,
    /// That caller's account at the server.
    pub account: &'a Account,
    /// What the server answered.
    pub challenge: &'a Challenge,
}
