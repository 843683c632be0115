//! Signs in to HTTP servers by OAuth, for one caller at a time.

mod credentials;
mod first_use;
mod links;
mod sent_tokens;
mod waiting;

use std::sync::{Arc, OnceLock};

use callgate_mcp::Json;
use callgate_oauth::OAuth;
use callgate_policy::Caller;

pub use self::credentials::Credentials;
pub use self::first_use::FirstUse;
pub use self::links::{LinkRequest, SignInLinks};
use crate::remote::Remote;
use crate::supervisor::Target;

/// How one process signs in to servers. By default it never does.
#[derive(Default)]
pub struct SignIns {
    /// The sign-ins of the person at this machine. Set only if that person is the anonymous caller.
    pub own: Option<OAuth>,
    /// Without these, that person can use only the tokens that are stored already.
    pub own_links: Option<Arc<dyn SignInLinks>>,
    /// What must be done before the first token is sent.
    pub first_use: Option<FirstUse>,
    /// The sign-ins of all other callers.
    pub callers: Option<OAuth>,
    /// Set once the listener knows its address.
    pub gateway_links: OnceLock<Arc<dyn SignInLinks>>,
}

impl SignIns {
    /// Returns the server with this caller's credentials, unless it never signs in.
    pub fn attach(&self, target: Target, server: &str, caller: &Caller) -> Target {
        let Target::Url(remote) = &target else { return target };
        let Some(spec) = &remote.oauth else { return target };
        let own = self.own.as_ref().filter(|_| caller.id == Caller::anonymous().id);
        let (account, links) = match (own, &self.callers) {
            (Some(own), _) => (own.account(&remote.url, spec, None), self.own_links.as_ref()),
            (None, Some(all)) => {
                let issuer = caller.claims.get("iss").and_then(|iss| Some(iss.as_str()?.into_owned()));
                let owner = Self::owner(issuer.as_deref(), &caller.id);
                (all.account(&remote.url, spec, Some(&owner)), self.gateway_links.get())
            }
            (None, None) => return target,
        };
        let credentials = Credentials::new(
            server,
            &remote.url,
            spec,
            caller,
            account,
            links.cloned(),
            self.first_use.clone(),
        );
        Target::Url(Arc::new(Remote { credentials: Some(Arc::new(credentials)), ..Remote::clone(remote) }))
    }

    /// Names a caller in the token store. An id alone may pass to someone else when the policy's issuers change.
    pub fn owner(issuer: Option<&str>, id: &str) -> String {
        Json::array([issuer.map_or_else(Json::null, Json::string), Json::string(id)]).text().into()
    }
}

impl Target {
    /// The sign-in that has been attached to this server, if any.
    pub fn credentials(&self) -> Option<&Arc<Credentials>> {
        if let Self::Url(remote) = self { remote.credentials.as_ref() } else { None }
    }
}
