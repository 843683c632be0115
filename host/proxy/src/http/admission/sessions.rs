//! Limits one caller's share of the sessions, and of the child processes that they start.

use std::sync::Arc;

use callgate_mcp::Json;
use callgate_upstream::{ChildQuota, Target};

use super::pool::{Claim, Pool};
use crate::endpoint::Endpoint;
use crate::http::auth::Identity;
use crate::http::options::Listen;
use crate::http::reply::{Refused, busy};

pub(in crate::http) struct SessionAdmission {
    sessions: Arc<Pool>,
    children: Arc<Pool>,
}

/// One caller's share of the children. Anonymous clients have only the total for a limit.
struct CallerQuota {
    children: Arc<Pool>,
    caller: Option<String>,
}

impl SessionAdmission {
    pub(in crate::http) fn new(listen: &Listen) -> Self {
        Self {
            sessions: Pool::new(listen.max_sessions, "sessions", "--max-sessions"),
            children: Pool::new(listen.max_children, "children", "--max-children"),
        }
    }

    /// Claims one session for the caller, and the child after `--`, which starts with it. Only the caller's share
    /// is checked here: the session table and the connector enforce the totals.
    pub(in crate::http) fn admit(
        &self,
        who: &Identity,
        endpoint: &Endpoint,
        id: Option<&Json>,
    ) -> Result<Vec<Claim>, Refused> {
        let Some(caller) = who.authenticated_id() else { return Ok(Vec::new()) };
        let has_child = matches!(endpoint, Endpoint::One(Target::Command(_)));
        let wanted = [(&self.sessions, 1), (&self.children, usize::from(has_child))];
        let claims = wanted.into_iter().filter(|(_, amount)| *amount > 0);
        claims.map(|(pool, amount)| pool.share(caller, amount).map_err(|cause| busy(id, &cause))).collect()
    }

    /// Returns the limit on the policy's children, which each count from when the caller's request starts them.
    pub(in crate::http) fn child_quota(&self, who: &Identity) -> Arc<dyn ChildQuota> {
        let caller = who.authenticated_id().map(Into::into);
        Arc::new(CallerQuota { children: Arc::clone(&self.children), caller })
    }
}

impl ChildQuota for CallerQuota {
    fn claim(&self) -> Result<Box<dyn Send + Sync>, String> {
        Ok(Box::new(self.caller.as_ref().map(|caller| self.children.share(caller, 1)).transpose()?))
    }
}
