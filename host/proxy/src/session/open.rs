//! A session's open requests: how many there may be, their order, and their cancellation.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use callgate_mcp::{Json, Message, Operation, Refusal, code, method};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio_util::sync::CancellationToken;

use super::backlog::{Backlog, Place};

/// Past this, a request is refused. Waiting instead would hold up the cancellations that could end it.
pub(super) const MAX_OPEN: usize = 10_000;

type Lane = Arc<tokio::sync::Mutex<()>>;

#[derive(Default)]
pub(super) struct OpenRequests {
    pub(super) backlog: Backlog,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    count: usize,
    /// A list, since some clients give several open requests one id.
    by_id: HashMap<Json, Vec<Arc<Cancellation>>>,
    /// One fair lock for each tool with a call that is not yet sent on.
    lanes: HashMap<String, Lane>,
}

struct Cancellation {
    token: CancellationToken,
    notification: OnceLock<Operation>,
    is_subscription: bool,
}

/// A request's entry, which goes when this is dropped.
pub(super) struct OpenRequest {
    requests: Arc<OpenRequests>,
    pub(super) id: Json,
    cancellation: Arc<Cancellation>,
    place: Place,
    lane: Option<(String, Option<OwnedMutexGuard<()>>)>,
}

impl OpenRequests {
    /// Opens a request, once it has a place in the backlog's queue with this name.
    pub(super) async fn admit(
        self: &Arc<Self>,
        request: &Message,
        queue: &str,
        hangup: Option<CancellationToken>,
    ) -> Result<OpenRequest, Refusal> {
        let id = request.id().cloned().unwrap_or_else(Json::null);
        let place = match self.backlog.enter(queue, request.json().text().len()).await {
            Ok(place) => place,
            Err(stalled) => return Err(Refusal::new(Some(id), code::INTERNAL_ERROR, stalled.to_string())),
        };
        let mut table = self.table.lock();
        if table.count >= MAX_OPEN {
            let cause = format!("this session has {MAX_OPEN} requests open already");
            return Err(Refusal::new(Some(id), code::INTERNAL_ERROR, cause));
        }
        let is_subscription = request.method() == method::LISTEN;
        let cancellation = Arc::new(Cancellation {
            token: hangup.unwrap_or_default(),
            notification: OnceLock::new(),
            is_subscription,
        });
        table.count += 1;
        table.by_id.entry(id.clone()).or_default().push(Arc::clone(&cancellation));
        Ok(OpenRequest { requests: Arc::clone(self), id, cancellation, place, lane: None })
    }

    /// Cancels what a client's notification names. One that names nothing open goes no further, for its id
    /// may be another request's at the server.
    pub(super) fn cancel(&self, notification: &Operation) {
        let Some(id) = notification.message().at(&["requestId"]) else { return };
        for cancellation in self.table.lock().by_id.get(&id).into_iter().flatten() {
            _ = cancellation.notification.set(notification.clone());
            cancellation.token.cancel();
        }
    }

    /// `chosen` is told whether a request is a subscription.
    pub(super) fn cancel_where(&self, chosen: impl Fn(bool) -> bool) {
        let table = self.table.lock();
        table
            .by_id
            .values()
            .flatten()
            .filter(|open| chosen(open.is_subscription))
            .for_each(|open| open.token.cancel());
    }
}

impl OpenRequest {
    pub(super) fn cancelled(&self) -> &CancellationToken {
        &self.cancellation.token
    }

    /// The client's own notification, if it sent one.
    pub(super) fn cancellation(&self) -> Option<&Operation> {
        self.cancellation.notification.get()
    }

    /// Waits until the session's earlier calls to this tool have been sent on or denied.
    pub(super) async fn wait_in_line(&mut self, tool: &str) {
        let lane = Arc::clone(self.requests.table.lock().lanes.entry(tool.into()).or_default());
        let (_, front) = self.lane.insert((tool.into(), None));
        *front = Some(lane.lock_owned().await);
    }

    /// Makes way for the requests behind this one.
    pub(super) fn sent(&mut self) {
        self.sent_and_kept();
        self.place.leave();
    }

    /// As [`sent`](Self::sent), for a request that stays in memory, and so keeps its place in the backlog.
    pub(super) fn sent_and_kept(&mut self) {
        if !self.cancelled().is_cancelled() {
            self.place.note_progress();
        }
        if let Some((tool, front)) = self.lane.take() {
            drop(front);
            let lanes = &mut self.requests.table.lock().lanes;
            if lanes.get(&tool).is_some_and(|lane| Arc::strong_count(lane) == 1) {
                lanes.remove(&tool);
            }
        }
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        self.sent();
        let mut table = self.requests.table.lock();
        table.count -= 1;
        if let Some(sharing) = table.by_id.get_mut(&self.id) {
            sharing.retain(|other| !Arc::ptr_eq(other, &self.cancellation));
            if sharing.is_empty() {
                table.by_id.remove(&self.id);
            }
        }
    }
}
