//! Hands a child's messages to one session without ever waiting for its client.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use callgate_mcp::{Json, Message, key, method};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use crate::adapter::Responder;
use crate::event::{Held, Turn};
use crate::pending::{PendingRequests, Stream};
use crate::vocabulary::{FILTER, LISTS};

const SUBSCRIPTION_ID: [&str; 2] = ["_meta", key::SUBSCRIPTION_ID];
/// How much of a child's small notifications and requests may wait for one session.
const UNREAD_BYTES: usize = 4 << 20;
/// An estimate of what queueing a message costs beyond its text.
const OVERHEAD_BYTES: usize = 256;

static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);

pub(super) struct Mailbox {
    /// Tells this session from the others that use the child. Later sessions have higher numbers.
    pub(super) number: u64,
    pub(super) pending: Arc<PendingRequests>,
    /// Tells the session that any list may have changed.
    pub(super) changed: watch::Sender<()>,
    has_session: bool,
    room: Arc<Semaphore>,
    /// The filter of each open subscription that asks only for changes of lists, by its id.
    subscriptions: Mutex<HashMap<Json, Json>>,
}

/// Closes a subscription when it is dropped.
struct Subscribed<'a>(&'a Mailbox, Json);

impl Mailbox {
    pub(super) fn new(pending: Arc<PendingRequests>, changed: watch::Sender<()>, has_session: bool) -> Self {
        let (number, room) = (NEXT_NUMBER.fetch_add(1, Ordering::Relaxed), Semaphore::new(UNREAD_BYTES));
        Self { number, pending, changed, has_session, room: Arc::new(room), subscriptions: Mutex::default() }
    }

    /// Counts a message against this session until its client takes it. `None` says that there is no room.
    pub(super) fn reserve(&self, message: &Message) -> Option<Turn> {
        let (account, bytes) = (&self.pending.inbox.account, message.json().text().len());
        let is_behind = account.holds_up_others();
        let (room, charge) = match account.queue(bytes) {
            Some(_) if is_behind => return None,
            Some(charge) => (None, Some(Arc::new(charge))),
            // The limit on open requests bounds the small answers.
            None if message.is_response() => (None, None),
            None => {
                let bytes = u32::try_from(bytes + OVERHEAD_BYTES).ok()?;
                (Some(Arc::clone(&self.room).try_acquire_many_owned(bytes).ok()?), None)
            }
        };
        Some(Some(Held::new(room, charge)))
    }

    /// Delivers a message that belongs to no request, and returns whether there was room for it.
    pub(super) fn put(&self, message: Message) -> bool {
        let Some(turn) = self.reserve(&message) else { return false };
        self.pending.dispatch(Ok(message), Stream::Standalone, turn).is_none()
    }

    /// Passes on that a list has changed, as this session's era has it.
    pub(super) fn list_changed(&self, topic: &str, notification: &str) {
        let message = Message::notification(notification, None);
        if self.has_session {
            self.put(message);
            return;
        }
        for (id, _) in self.subscriptions.lock().iter().filter(|(_, filter)| filter.get(topic).is_some()) {
            self.put(message.clone().with_at(&SUBSCRIPTION_ID, id.clone()));
        }
    }

    pub(super) fn is_subscribed(&self) -> bool {
        !self.subscriptions.lock().is_empty()
    }

    /// Serves a subscription to changes of lists until it is cancelled, whether or not a child is running.
    pub(super) async fn listen(&self, request: &Message, responder: &mut Responder) {
        let asked = LISTS.iter().filter(|(_, topic, _)| request.at(&[FILTER, topic]) == Some(true.into()));
        let filter = Json::object(asked.map(|(_, topic, _)| (topic, true.into())));
        let acknowledgement = Message::notification(method::ACKNOWLEDGED, None)
            .with_at(&SUBSCRIPTION_ID, responder.id())
            .with_at(&[FILTER], filter.clone());
        responder.send(acknowledgement).await;
        self.subscriptions.lock().insert(responder.id(), filter);
        let _subscribed = Subscribed(self, responder.id());
        std::future::pending().await
    }
}

impl Drop for Subscribed<'_> {
    fn drop(&mut self) {
        self.0.subscriptions.lock().remove(&self.1);
    }
}

/// Whether a request subscribes to nothing but changes of lists.
pub(super) fn is_list_subscription(request: &Message) -> bool {
    let is_covered = |(name, value): (Json, Json)| {
        LISTS.iter().any(|(_, topic, _)| name.is_str(topic))
            || ["[]", "false", "null"].contains(&value.text())
    };
    request.method() == method::LISTEN && request.at(&[FILTER]).is_some_and(|it| it.members().all(is_covered))
}
