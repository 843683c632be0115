//! Limits the requests in flight, and the bytes of their bodies.

use std::sync::Arc;

use callgate_mcp::Json;
use callgate_upstream::{Account, Charge};
use http::header::CONNECTION;
use parking_lot::Mutex;

use super::pool::{Claim, Pool};
use crate::http::auth::Identity;
use crate::http::options::Listen;
use crate::http::reply::{self, Refused, busy};
use crate::outlet::{Outlet, Sending};

/// A body up to this size is not counted, so that a cancellation can always be read. The limits on
/// connections and requests bound these.
const SMALL_BODY_BYTES: usize = 16 << 10;

pub(in crate::http) struct RequestAdmission {
    requests: Arc<Pool>,
    bytes: Arc<Pool>,
}

/// One POST's share of the limits. It is released when the last request in the POST is done.
#[derive(Default)]
pub(in crate::http) struct Admitted {
    pub(in crate::http) body_bytes: usize,
    bytes: Option<Mutex<Buffered>>,
    requests: Option<Claim>,
}

/// The bytes of a POST's body, and of the answers that are held back for its batch.
struct Buffered {
    bytes: usize,
    /// Keeps the caller to its share.
    claim: Claim,
    /// Keeps bodies and answers together to the limit.
    charge: Charge,
}

struct AdmittedOutlet {
    outlet: Arc<dyn Outlet>,
    admitted: Admitted,
}

impl RequestAdmission {
    pub(in crate::http) fn new(listen: &Listen) -> Self {
        Self {
            requests: Pool::new(listen.max_requests, "requests in flight", "--max-requests"),
            bytes: Pool::new(listen.max_buffered_bytes, "bytes of request bodies", "--max-buffered-bytes"),
        }
    }

    /// Counts the next piece of a body.
    pub(in crate::http) fn bytes(
        &self,
        post: &mut Admitted,
        who: &Identity,
        bodies: &Account,
        piece: usize,
    ) -> Result<(), Refused> {
        post.body_bytes += piece;
        if post.body_bytes <= SMALL_BODY_BYTES {
            return Ok(());
        }
        let buffered = post.bytes.get_or_insert_with(|| self.buffered(who, bodies)).get_mut();
        buffered
            .add(post.body_bytes - buffered.bytes)
            .map_err(|cause| reply::with(*busy(None, &cause), CONNECTION, "close").into())
    }

    fn buffered(&self, who: &Identity, bodies: &Account) -> Mutex<Buffered> {
        Mutex::new(Buffered {
            bytes: 0,
            claim: self.bytes.claim(who.authenticated_id()),
            charge: bodies.charge(),
        })
    }

    /// Counts the requests in a body. Notifications and answers are not counted, since they end other work.
    pub(in crate::http) fn requests(
        &self,
        post: &mut Admitted,
        who: &Identity,
        bodies: &Account,
        count: usize,
        id: Option<&Json>,
    ) -> Result<(), Refused> {
        if count == 0 {
            return Ok(());
        }
        if count > 1 {
            post.bytes.get_or_insert_with(|| self.buffered(who, bodies));
        }
        let claim = post.requests.insert(self.requests.claim(who.authenticated_id()));
        claim.grow_to(count).map_err(|cause| busy(id, &cause))
    }
}

impl Buffered {
    fn add(&mut self, more: usize) -> Result<(), String> {
        self.claim.grow_to(self.bytes + more)?;
        self.charge.add_now(more).map_err(|limit| {
            format!("it would pass the limit of {limit} bytes of bodies and answers (--max-buffered-bytes)")
        })?;
        self.bytes += more;
        Ok(())
    }
}

impl Admitted {
    /// Ties the share to an outlet. A request keeps its outlet while it runs, even if its client has hung up.
    pub(in crate::http) fn held_by(self, outlet: Arc<dyn Outlet>) -> Arc<dyn Outlet> {
        Arc::new(AdmittedOutlet { outlet, admitted: self })
    }
}

impl Outlet for AdmittedOutlet {
    fn send<'a>(&'a self, message: &'a Json) -> Sending<'a> {
        self.outlet.send(message)
    }

    fn answer<'a>(&'a self, answer: &'a Json) -> Sending<'a> {
        self.outlet.answer(answer)
    }

    fn hold_back(&self, bytes: usize) -> Result<(), String> {
        let counted = self.admitted.bytes.as_ref().filter(|_| bytes > SMALL_BODY_BYTES);
        counted.map_or(Ok(()), |buffered| buffered.lock().add(bytes))
    }
}
