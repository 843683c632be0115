//! Limits one caller's share of the sessions, and of the child processes that they start.

use std::sync::Arc;

use callgate_mcp::Json;
use callgate_policy::Address;
use callgate_upstream::Target;

use super::pool::{Claim, Pool};
use crate::endpoint::Endpoint;
use crate::http::auth::Identity;
use crate::http::options::Listen;
use crate::http::reply::{Refused, busy};
use crate::proxy::Proxy;

pub(in crate::http) struct SessionAdmission {
    sessions: Arc<Pool>,
    children: Arc<Pool>,
}

impl SessionAdmission {
    pub(in crate::http) fn new(listen: &Listen) -> Self {
        Self {
            sessions: Pool::new(listen.max_sessions, "sessions", "--max-sessions"),
            children: Pool::new(listen.max_children, "children", "--max-children"),
        }
    }

    /// Claims one session for the caller, and the child processes that it may start. Only the caller's share is
    /// checked here: the session table and the connector enforce the totals.
    pub(in crate::http) fn admit(
        &self,
        who: &Identity,
        proxy: &Proxy,
        endpoint: &Endpoint,
        id: Option<&Json>,
    ) -> Result<Vec<Claim>, Refused> {
        let Some(caller) = who.authenticated_id() else { return Ok(Vec::new()) };
        let wanted = [(&self.sessions, 1), (&self.children, children_of(proxy, endpoint))];
        let claims = wanted.into_iter().filter(|(_, amount)| *amount > 0);
        claims.map(|(pool, amount)| pool.share(caller, amount).map_err(|cause| busy(id, &cause))).collect()
    }
}

fn children_of(proxy: &Proxy, endpoint: &Endpoint) -> usize {
    let only = match endpoint {
        Endpoint::One(target) => return usize::from(matches!(target, Target::Command(_))),
        Endpoint::Alias(alias) => Some(&**alias),
        Endpoint::Merged => None,
    };
    let snapshot = proxy.gate.snapshot();
    let served = snapshot.policy().servers().iter().filter(|spec| only.is_none_or(|only| spec.alias == only));
    served.filter(|spec| matches!(spec.address, Address::Command { .. })).count()
}
