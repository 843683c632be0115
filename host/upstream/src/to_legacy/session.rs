//! A legacy session that Callgate holds with a server in its modern clients' place.

use std::sync::Arc;
use std::time::Duration;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Json, Message, Role, method};
use tokio::sync::{OnceCell, mpsc};
use tokio::time::timeout;
use tokio_util::sync::DropGuard;

use super::open_calls::OpenCalls;
use super::question::Question;
use super::roots::{self, Roots};
use super::subscriptions::Listeners;
use crate::event::Delivery;
use crate::handshake::{HANDSHAKE_TIMEOUT, hello_of};
use crate::link::Link;
use crate::lost::{Cause, Lost};
use crate::pending::PendingRequests;

const SET_LEVEL_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Session {
    pub(super) link: Arc<Link>,
    /// The result of `initialize`.
    pub(super) hello: Json,
    pub(super) calls: Arc<OpenCalls>,
    pub(super) listeners: Arc<Listeners>,
    pub(super) roots: Arc<Roots>,
    logs_enabled: OnceCell<()>,
    _reading: DropGuard,
}

impl Session {
    /// Makes the handshake on `link`. `outer` is told when the tools change.
    pub(super) async fn open(
        link: Arc<Link>,
        outer: &Arc<PendingRequests>,
        params: Json,
        headers: &ClientHeaders,
    ) -> Result<Arc<Self>, Lost> {
        let (calls, listeners) = (Arc::<OpenCalls>::default(), Listeners::new(&link, outer));
        let stop = link.pending.ended.child_token();
        let (roots, has_roots) = (Arc::<Roots>::default(), params.at(&["capabilities", "roots"]).is_some());
        let reading = read(
            link.pending.divert(),
            Arc::clone(&link),
            Arc::clone(&calls),
            Arc::clone(&listeners),
            Arc::clone(&roots),
        );
        tokio::spawn(stop.clone().run_until_cancelled_owned(reading));
        let _reading = stop.drop_guard();

        let answer = timeout(HANDSHAKE_TIMEOUT, link.ask(method::INITIALIZE, params, headers)).await;
        let answer = answer.map_or(Err(Cause::HandshakeTimeout), |it| it.map_err(|lost| lost.cause));
        let hello = answer.and_then(|answer| hello_of(&answer)).map_err(Lost::unsent)?;
        _ = link.send(&Message::notification(method::INITIALIZED, None), headers).await;
        if has_roots {
            // Many servers ask for them at once, which must be known before the first call.
            roots::wait_until_read(&link, headers).await;
        }
        Ok(Arc::new(Self { link, hello, calls, listeners, roots, logs_enabled: OnceCell::new(), _reading }))
    }

    /// Asks for all log messages, since the level is the session's. Each request then keeps those of its own level.
    pub(super) async fn enable_logs(&self, headers: &ClientHeaders) {
        let ask = || async {
            let params = Json::object([("level", "debug".into())]);
            _ = timeout(SET_LEVEL_TIMEOUT, self.link.ask(method::SET_LOG_LEVEL, params, headers)).await;
        };
        if self.hello.at(&["capabilities", "logging"]).is_some() {
            self.logs_enabled.get_or_init(ask).await;
        }
    }
}

/// Sorts the server's messages that name no request. It never waits for a client.
async fn read(
    mut unrelated: mpsc::UnboundedReceiver<Box<Delivery<Message>>>,
    link: Arc<Link>,
    calls: Arc<OpenCalls>,
    listeners: Arc<Listeners>,
    roots: Arc<Roots>,
) {
    while let Some(delivery) = unrelated.recv().await {
        // The stream goes on only after this message is with its call, so that an answer cannot overtake it.
        let (message, turn) = delivery.split();
        match (message.role(), message.method()) {
            (Role::Request, method::PING) => {
                Question::new(&link, message, &link.session_headers()).answer_ping()
            }
            (Role::Request, _) => {
                if let Some(question) = roots.take(Question::new(&link, message, &link.session_headers())) {
                    calls.route_question(question);
                }
            }
            (_, method::LOG) => calls.route_log(message),

            _ => _ = listeners.take(&message),
        }
        drop(turn);
    }
}
