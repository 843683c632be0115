//! Waits for a person's sign-in, which any process or replica may finish, and tells the session.

use std::time::Duration;

use callgate_mcp::{Json, Message};
use callgate_oauth::{AccessToken, Account};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::event::Inbox;
use crate::lost::Cause;

const ELICITATION_COMPLETE: &str = "notifications/elicitation/complete";
/// The store is read often while a person is likely to be in the browser, and seldom after that.
const SHORT_PAUSE: Duration = Duration::from_millis(500);
const LONG_PAUSE: Duration = Duration::from_secs(10);
const LIKELY_WITHIN: Duration = Duration::from_secs(300);

/// The sign-in that one session awaits, if any.
#[derive(Default)]
pub(super) struct Waiting(watch::Sender<Option<Awaited>>);

#[derive(Clone)]
struct Awaited {
    /// What the client was told last, and when.
    cause: Cause,
    told_at: Instant,
    /// The sign-in is over once the store holds another token.
    stored: Option<AccessToken>,
    /// Whether the client may have the server's lists from before.
    was_working: bool,
    elicitation_id: Option<Json>,
}

impl Waiting {
    pub(super) fn begin(&self, cause: Cause, stored: Option<AccessToken>, was_working: bool) {
        self.0.send_modify(|awaited| match awaited {
            Some(awaited) => (awaited.cause, awaited.told_at) = (cause, Instant::now()),
            None => {
                *awaited = Some(Awaited {
                    cause,
                    told_at: Instant::now(),
                    stored,
                    was_working,
                    elicitation_id: None,
                });
            }
        });
    }

    pub(super) fn cause(&self) -> Option<Cause> {
        self.0.borrow().as_ref().map(|awaited| awaited.cause.clone())
    }

    pub(super) fn set_elicitation_id(&self, id: Json) {
        self.0.send_modify(|awaited| {
            if let Some(awaited) = awaited {
                awaited.elicitation_id = Some(id);
            }
        });
    }

    pub(super) async fn ended(&self) {
        _ = self.0.subscribe().wait_for(Option::is_none).await;
    }

    /// Notifies `changed` whenever the server's lists go for want of a sign-in, and when they come back.
    pub(super) async fn announce(&self, account: &Account, inbox: &Inbox, changed: &watch::Sender<()>) {
        let mut states = self.0.subscribe();
        while let Some(awaited) = states.wait_for(Option::is_some).await.ok().and_then(|it| it.clone()) {
            if awaited.was_working {
                changed.send_replace(());
            }
            while !matches!(account.reload().await, Ok(Some(new)) if Some(&new) != awaited.stored.as_ref()) {
                let is_likely =
                    self.0.borrow().as_ref().is_some_and(|it| it.told_at.elapsed() < LIKELY_WITHIN);
                sleep(if is_likely { SHORT_PAUSE } else { LONG_PAUSE }).await;
            }
            tracing::info!("signed in to {}", inbox.server);
            if let Some(id) = self.0.send_replace(None).and_then(|it| it.elicitation_id) {
                let params = Json::object([("elicitationId", id)]);
                inbox.put(Message::notification(ELICITATION_COMPLETE, Some(params)), None);
            }
            changed.send_replace(());
        }
    }
}
