//! How much the process takes on at once, and how much of that one caller may hold.

mod pace;
mod pool;

use std::sync::Arc;

use callgate_mcp::Json;
use callgate_policy::Address;
use callgate_upstream::Target;
use http::header::CONNECTION;

pub(super) use self::pace::{WriteTimeout, body_timeout};
pub(super) use self::pool::Claim;
use self::pool::Pool;
use super::Listen;
use super::auth::{Credential, Identity};
use super::reply::{self, Refused};
use super::routes::busy;
use crate::Proxy;
use crate::outlet::{Outlet, Sending};
use crate::servers::Endpoint;

/// A body up to this size is not counted, so that a cancellation can always be read. The limits on
/// connections and requests bound these.
const SMALL_BODY_BYTES: usize = 16 << 10;

pub(super) struct Admission {
    requests: Arc<Pool>,
    bytes: Arc<Pool>,
    sessions: Arc<Pool>,
    children: Arc<Pool>,
}

/// What one POST holds, until the last request in it is done.
#[derive(Default)]
pub(super) struct Admitted {
    pub(super) body_bytes: usize,
    bytes: Option<Claim>,
    requests: Option<Claim>,
}

struct AdmittedOutlet {
    outlet: Arc<dyn Outlet>,
    _admitted: Admitted,
}

impl Admission {
    pub(super) fn new(listen: &Listen) -> Self {
        Self {
            requests: Pool::new(listen.max_requests, "requests in flight", "--max-requests"),
            bytes: Pool::new(listen.max_buffered_bytes, "bytes of request bodies", "--max-buffered-bytes"),
            sessions: Pool::new(listen.max_sessions, "sessions", "--max-sessions"),
            children: Pool::new(listen.max_children, "children", "--max-children"),
        }
    }

    /// Counts the next piece of a body.
    pub(super) fn bytes(&self, post: &mut Admitted, who: &Identity, piece: usize) -> Result<(), Refused> {
        post.body_bytes += piece;
        if post.body_bytes <= SMALL_BODY_BYTES {
            return Ok(());
        }
        let claim = post.bytes.get_or_insert_with(|| self.bytes.claim(sharer(who)));
        claim
            .grow_to(post.body_bytes)
            .map_err(|cause| reply::with(*busy(None, &cause), CONNECTION, "close").into())
    }

    /// Counts the requests in a body. Notifications and answers need no place, since they end other work.
    pub(super) fn requests(
        &self,
        post: &mut Admitted,
        who: &Identity,
        count: usize,
        id: Option<&Json>,
    ) -> Result<(), Refused> {
        if count == 0 {
            return Ok(());
        }
        let claim = post.requests.insert(self.requests.claim(sharer(who)));
        claim.grow_to(count).map_err(|cause| busy(id, &cause))
    }

    /// A caller's share of sessions, and of the children that this one may start. The session table and the
    /// connector enforce the totals.
    pub(super) fn session(
        &self,
        who: &Identity,
        proxy: &Proxy,
        endpoint: &Endpoint,
        id: Option<&Json>,
    ) -> Result<Vec<Claim>, Refused> {
        let Some(caller) = sharer(who) else { return Ok(Vec::new()) };
        let wanted = [(&self.sessions, 1), (&self.children, children_of(proxy, endpoint))];
        let claims = wanted.into_iter().filter(|(_, amount)| *amount > 0);
        claims.map(|(pool, amount)| pool.share(caller, amount).map_err(|cause| busy(id, &cause))).collect()
    }
}

/// Where everyone is anonymous there is nobody to leave room for.
fn sharer(who: &Identity) -> Option<&str> {
    (!matches!(who.credential, Credential::Anonymous)).then_some(who.caller.id.as_str())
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

impl Admitted {
    /// A request keeps its outlet for as long as it runs, even if its client has hung up.
    pub(super) fn held_by(self, outlet: Arc<dyn Outlet>) -> Arc<dyn Outlet> {
        Arc::new(AdmittedOutlet { outlet, _admitted: self })
    }
}

impl Outlet for AdmittedOutlet {
    fn send<'a>(&'a self, message: &'a Json) -> Sending<'a> {
        self.outlet.send(message)
    }

    fn answer<'a>(&'a self, answer: &'a Json) -> Sending<'a> {
        self.outlet.answer(answer)
    }
}
