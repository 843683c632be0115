//! Keeps the roots up to date in a server that may remember them from one call to the next.
//!
//! A modern client can be asked only during a call, and announces no change. So its roots are fetched before each
//! call, and the server is prompted to ask for them whenever they differ from those that it has.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Json, Message, key, method};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::messages;
use super::question::{LIST_ROOTS, Question};
use crate::link::Link;

/// The key in `inputRequests`.
const INPUT: &str = "roots";
/// How long a server has to ask for roots, and to answer a ping.
const TIMEOUT: Duration = Duration::from_secs(2);
/// Nothing says when a server has applied the roots. Pings make the pause for it longer on a busy machine.
const PAUSES: usize = 4;
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Roots {
    are_wanted: AtomicBool,
    /// What the server was last offered. The lock keeps other calls back until it has applied them.
    offered: tokio::sync::Mutex<Option<Json>>,
    /// Takes the request that the server has been prompted to make.
    expected: Mutex<Option<oneshot::Sender<Question>>>,
}

impl Roots {
    pub(super) fn are_wanted(&self) -> bool {
        self.are_wanted.load(Ordering::Relaxed)
    }

    /// Takes a request that names no call if it was prompted, and else gives it back.
    pub(super) fn take(&self, question: Question) -> Option<Question> {
        if question.method() != LIST_ROOTS {
            return Some(question);
        }
        // Even if a call is open, the server may keep the answer for later ones.
        self.are_wanted.store(true, Ordering::Relaxed);
        match self.expected.lock().take() {
            Some(expected) => expected.send(question).err(),
            None => Some(question),
        }
    }

    /// Gives the server the roots of a new call's client. Returns the answer that asks for them, if they are unknown.
    pub(super) async fn prepare(
        &self,
        link: &Link,
        call: &Message,
        headers: &ClientHeaders,
    ) -> Option<Message> {
        call.at(&["_meta", key::CLIENT_CAPABILITIES, "roots"]).filter(|it| !it.is_null())?;
        if !self.are_wanted() || !messages::takes_input(call) {
            return None;
        }
        if let Some(roots) = headers.roots.clone().or_else(|| call.at(&["inputResponses", INPUT])) {
            self.offer(link, roots, headers).await;
            return None;
        }
        let question = Json::object([(INPUT, messages::input(LIST_ROOTS, None))]);
        call.at(&["inputResponses"]).is_none().then(|| messages::input_required(question))
    }

    async fn offer(&self, link: &Link, roots: Json, headers: &ClientHeaders) {
        let mut offered = self.offered.lock().await;
        if offered.as_ref() == Some(&roots) {
            return;
        }
        let (expected, asked) = oneshot::channel();
        (*offered, *self.expected.lock()) = (None, Some(expected));
        _ = link.send(&Message::notification(method::ROOTS_CHANGED, None), headers).await;
        if let Ok(Ok(question)) = timeout(TIMEOUT, asked).await {
            question.answer(roots.clone(), headers).await;
            for _ in 0..PAUSES {
                sleep(PAUSE).await;
                wait_until_read(link, headers).await;
            }
        }
        *offered = Some(roots.detached());
    }
}

/// Waits until the server has read all that it was sent, and what it had to say to that has arrived.
pub(super) async fn wait_until_read(link: &Link, headers: &ClientHeaders) {
    _ = timeout(TIMEOUT, link.ask(method::PING, Json::empty_object(), headers)).await;
}
