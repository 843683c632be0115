//! Keeps one child running, prepares it after each start, and routes what it says outside any request.

use std::sync::Arc;
use std::time::Duration;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Json, Message, method};
use callgate_policy::Share;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::profile::Opening;
use super::routes::Routes;
use crate::connector::Connector;
use crate::era;
use crate::event::{Delivery, Event, Inbox, Unrelated};
use crate::link::Link;
use crate::lost::{Cause, Lost};
use crate::supervisor::Target;
use crate::upstream::Upstream;
use crate::vocabulary::{FILTER, LISTS};

/// How often a child that is down is looked at, since not every change of its cause is announced.
const RECHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long the first request waits for a new child to take its log level and its client's roots.
const PREPARE_TIMEOUT: Duration = Duration::from_secs(3);
const ROOTS_PINGS: usize = 4;
const ROOTS_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long routing pauses to refuse the request of a child that is not reading its input.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(1);

/// All that is needed to start a server's child.
#[derive(Clone)]
pub(super) struct Launcher {
    pub(super) connector: Arc<Connector>,
    pub(super) target: Target,
    /// Only a session's own child puts messages here. Those of others are routed.
    pub(super) inbox: Inbox,
}

/// A child, which is restarted if it dies, until this is dropped.
pub(super) struct Run {
    pub(super) upstream: Arc<Upstream>,
    pub(super) launched: Instant,
    state: watch::Receiver<State>,
    _keeper: AbortOnDropHandle<()>,
}

/// `None` while the child is starting.
type State = Option<Result<Started, Lost>>;

/// One process that takes requests.
#[derive(Clone)]
pub(super) struct Started {
    pub(super) link: Arc<Link>,
    /// The result of `initialize`.
    pub(super) hello: Option<Json>,
}

struct Keeper {
    upstream: Arc<Upstream>,
    opening: Opening,
    routes: Arc<Routes>,
    state: watch::Sender<State>,
}

impl Run {
    pub(super) fn start(launcher: &Launcher, opening: Opening, routes: &Arc<Routes>) -> Arc<Self> {
        let (mut inbox, (messages, unrelated)) = (launcher.inbox.clone(), mpsc::unbounded_channel());
        if routes.share != Share::Session {
            inbox.messages = messages;
        }
        let (handshake, (changed, changes)) = (Arc::clone(&opening.handshake), watch::channel(()));
        let upstream =
            Arc::new(launcher.connector.connect(launcher.target.clone(), inbox, handshake, changed));
        let (state, states) = watch::channel(None);
        let keeper = Keeper { upstream: Arc::clone(&upstream), opening, routes: Arc::clone(routes), state };
        let keeping = tokio::spawn(async move {
            tokio::join!(keeper.follow_restarts(changes), keeper.route_unrelated(unrelated));
        });
        let launched = Instant::now();
        Arc::new(Self { upstream, launched, state: states, _keeper: AbortOnDropHandle::new(keeping) })
    }

    pub(super) fn is_starting(&self) -> bool {
        self.state.borrow().is_none()
    }

    /// Waits until the child takes requests, even if it is slow to start. It fails at once while the child is down.
    pub(super) async fn started(&self) -> Result<Started, Lost> {
        let is_settled = |state: &State| match state {
            Some(Ok(started)) => !started.link.pending.ended.is_cancelled(),
            Some(Err(_)) => true,
            None => false,
        };
        let settled = self.state.clone().wait_for(is_settled).await.ok().and_then(|state| state.clone());
        settled.unwrap_or_else(|| Err(Lost::unsent(Cause::Stopped)))
    }
}

impl Keeper {
    async fn follow_restarts(&self, mut changes: watch::Receiver<()>) {
        let mut was_down = false;
        loop {
            changes.mark_unchanged();
            match self.upstream.link(&self.opening.like, &ClientHeaders::default()).await {
                Ok(link) => {
                    self.serve(&link, was_down).await;
                    self.state.send_replace(None);
                    self.routes.child_ended();
                    was_down = true;
                }
                Err(lost) => {
                    if !matches!(lost.cause, Cause::Starting | Cause::Restarting) {
                        self.state.send_replace(Some(Err(lost)));
                        was_down = true;
                    }
                    if let Ok(Err(_)) = timeout(RECHECK_INTERVAL, changes.changed()).await {
                        return;
                    }
                }
            }
        }
    }

    /// Runs until this process has ended.
    async fn serve(&self, link: &Arc<Link>, was_down: bool) {
        let has_session = era::has_session(self.opening.like.era());
        let ready = self.upstream.up(self.opening.like.era(), &ClientHeaders::default()).await;
        let hello = ready.ok().and_then(|ready| ready.hello.clone());
        let mut subscription = None;
        if has_session {
            _ = timeout(PREPARE_TIMEOUT, self.prepare_session(link)).await;
        } else if self.routes.wants_list_changes() {
            let filter = Json::object(LISTS.map(|(_, name, _)| (name, true.into())));
            let params = era::params_like(&self.opening.like).with(FILTER, filter);
            let listen = Message::request(0_u64.into(), method::LISTEN, params);
            subscription = link.forward(listen, ClientHeaders::default().into()).await.ok();
        }
        self.state.send_replace(Some(Ok(Started { link: Arc::clone(link), hello })));
        if was_down {
            self.routes.announce_change();
        }
        let following = async {
            for uri in self.routes.subscribed_uris() {
                let params = Json::object([("uri", uri.as_str().into())]);
                _ = link.ask(method::SUBSCRIBE, params, &ClientHeaders::default()).await;
            }
            while let Some(open) = &mut subscription {
                match open.next().await.item {
                    Event::Related(message) => self.routes.list_changed(&message),
                    _ => return,
                }
            }
        };
        link.pending.ended.run_until_cancelled(following).await;
        link.ended().await;
    }

    /// Gives a legacy child what it would have had by now, had it started with its session.
    async fn prepare_session(&self, link: &Link) {
        let headers = ClientHeaders::default();
        if let Some(level) = self.routes.log_level_for_start() {
            _ = link.ask(method::SET_LOG_LEVEL, Json::object([("level", level)]), &headers).await;
        }
        let has_roots = self.opening.handshake.capabilities().is_some_and(|all| all.get("roots").is_some());
        if has_roots && self.routes.share != Share::All {
            // A server asks for the roots right after the handshake, and refuses paths until it has them.
            let ping = || link.ask(method::PING, Json::empty_object(), &headers);
            _ = ping().await;
            if !link.pending.has_asked() {
                return;
            }
            while link.pending.is_asking() {
                sleep(ROOTS_POLL_INTERVAL).await;
            }
            // Nothing says when it has applied them. Pings make the pause longer on a busy machine.
            for _ in 0..ROOTS_PINGS {
                sleep(ROOTS_POLL_INTERVAL).await;
                _ = ping().await;
            }
        }
    }

    async fn route_unrelated(&self, mut unrelated: mpsc::UnboundedReceiver<Box<Delivery<Unrelated>>>) {
        while let Some(delivery) = unrelated.recv().await {
            let (Unrelated { message, .. }, turn) = delivery.split();
            let reply = self.routes.deliver(message);
            drop(turn);
            reply_to_child(&self.upstream, reply).await;
        }
    }
}

/// Sends Callgate's own answer to a child's request, if there is one.
pub(super) async fn reply_to_child(upstream: &Upstream, reply: Option<Message>) {
    if let Some(reply) = reply {
        _ = timeout(REFUSAL_TIMEOUT, upstream.respond(&reply, &ClientHeaders::default())).await;
    }
}
