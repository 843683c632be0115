//! A caller, with the credential that proved who it is.

use std::sync::Arc;

use callgate_policy::{Caller, Jwt, Policy};
use callgate_web::inbound::secrets_match;

/// An authenticated or anonymous caller.
#[derive(Clone)]
pub(in crate::http) struct Identity {
    pub(in crate::http) caller: Arc<Caller>,
    pub(super) credential: Credential,
}

/// What a caller showed. It has no `Debug`, so that no log can hold a token.
#[derive(Clone)]
pub(super) enum Credential {
    Anonymous,
    /// A named caller's token.
    Token(Arc<str>),
    /// A JWT that was good under these settings.
    Jwt(Arc<Jwt>),
}

impl Identity {
    /// Returns the caller's id, or `None` if everyone is anonymous. Limits have a share for each id.
    pub(in crate::http) fn authenticated_id(&self) -> Option<&str> {
        (!matches!(self.credential, Credential::Anonymous)).then_some(self.caller.id.as_str())
    }

    /// Whether a newer policy still accepts what this caller showed.
    pub(in crate::http) fn is_still_accepted(&self, policy: &Policy) -> bool {
        let id = &self.caller.id;
        match &self.credential {
            Credential::Anonymous => !policy.requires_callers(),
            Credential::Token(token) => policy
                .callers()
                .iter()
                .any(|named| named.id == *id && secrets_match(token, named.token.expose())),
            Credential::Jwt(old) => {
                policy.jwt().is_some_and(|new| new.issuer == old.issuer && new.audience == old.audience)
                    && !is_reserved(policy, id)
            }
        }
    }
}

/// Whether a JWT may not have this id, because it would get another caller's rules, limits and sessions.
pub(super) fn is_reserved(policy: &Policy, id: &str) -> bool {
    id == "anonymous" || policy.callers().iter().any(|named| named.id == id)
}
