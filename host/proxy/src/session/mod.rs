//! One client's conversation with its servers.

mod batch;
mod call;
mod denial;
mod hold;
mod lists;
mod merge;
mod moving;
mod news;
mod open;
mod prompt;
mod relay;
mod rest;
mod subscription;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use callgate_gate::{Caller, Gate, SessionLabel};
use callgate_mcp::{ClientMessage, Incoming, Message, Refusal, Role, code, method, printable};
use callgate_upstream::{Extras, begin};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::moving::Terms;
use self::open::{OpenRequest, OpenRequests};
pub(crate) use self::rest::Rest;
use crate::Proxy;
use crate::outlet::Outlet;
use crate::servers::{Endpoint, Route, Servers, from_merged_id};

pub(crate) struct Session {
    gate: Arc<Gate>,
    pub(crate) servers: Servers,
    label: SessionLabel,
    open: Arc<OpenRequests>,
    tasks: TaskTracker,
    draining: CancellationToken,
    ended: CancellationToken,
    /// The places for calls that wait for a person.
    held: tokio::sync::Semaphore,
    prompts: prompt::Prompts,
    /// Whether the handshake agreed on the one revision with batches.
    takes_batches: AtomicBool,
    /// The agreed revision, if the session may move.
    revision: std::sync::OnceLock<String>,
    news: news::News,
    offered: lists::Offered,
    batches: Arc<batch::Batches>,
    directory: merge::Directory,
}

/// Who sent a message, and the way back.
#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) outlet: Arc<dyn Outlet>,
    pub(crate) caller: Arc<Caller>,
    pub(crate) extras: Extras,
    /// Set for a request that has a connection to itself. Its end is the cancellation, and it has no place in
    /// any order.
    pub(crate) hangup: Option<CancellationToken>,
}

/// One request on its way through a session.
struct Request {
    session: Arc<Session>,
    client: Client,
    open: OpenRequest,
    modern: bool,
}

impl Session {
    /// What belongs to no request goes to `outlet`, if there is one.
    pub(crate) fn start(
        proxy: &Arc<Proxy>,
        endpoint: Endpoint,
        label: SessionLabel,
        outlet: Option<Arc<dyn Outlet>>,
    ) -> Arc<Self> {
        let (servers, unrelated) = Servers::new(Arc::clone(proxy), endpoint);
        let session = Arc::new(Self {
            gate: Arc::clone(&proxy.gate),
            servers,
            label,
            open: Arc::default(),
            tasks: TaskTracker::new(),
            draining: CancellationToken::new(),
            ended: CancellationToken::new(),
            held: tokio::sync::Semaphore::new(hold::MAX_HELD),
            prompts: prompt::Prompts::default(),
            takes_batches: AtomicBool::new(false),
            revision: std::sync::OnceLock::new(),
            news: news::News::default(),
            offered: lists::Offered::default(),
            batches: Arc::default(),
            directory: merge::Directory::default(),
        });
        tokio::spawn(
            session.ended.clone().run_until_cancelled_owned(Arc::clone(&session).inform(unrelated, outlet)),
        );
        session
    }

    /// Takes what one frame held. It returns when there is room for more, which may be before any answer.
    pub(crate) async fn receive(self: &Arc<Self>, incoming: Incoming<ClientMessage>, client: Client) -> Rest {
        match incoming {
            Incoming::One(message) => return self.receive_one(message, client).await,
            Incoming::Batch(members) if self.takes_batches() => {
                let (outlet, regroup) = self.batches.open(Arc::clone(&client.outlet));
                // Waiting answers count as an open request, or a client that never reads could pile them up.
                let room = self.open.room_for(0).await;
                self.tasks.spawn(async move {
                    regroup.await;
                    drop(room);
                });
                for member in members {
                    self.receive_one(member, Client { outlet: Arc::clone(&outlet), ..client.clone() }).await;
                }
            }
            Incoming::Batch(_) => self.refuse(no_batches(), client).await,
        }
        Rest::default()
    }

    pub(crate) fn takes_batches(&self) -> bool {
        self.takes_batches.load(Relaxed)
    }

    async fn receive_one(self: &Arc<Self>, message: Result<ClientMessage, Refusal>, client: Client) -> Rest {
        match message {
            Err(refusal) => self.refuse(refusal, client).await,
            Ok(ClientMessage::Other(other)) if other.message().role() != Role::Request => {
                if other.message().method() == method::CANCELLED {
                    self.open.cancel(other.message());
                } else if !self.prompts.take(other.message())
                    && self.gate.check_method(other.message(), self.servers.alias()).is_ok()
                {
                    self.tell_servers(other.into_message(), client.extras).await;
                }
            }
            Ok(message) => match self.open.admit(message.message(), client.hangup.clone()).await {
                Ok(open) => {
                    let request = Request {
                        session: Arc::clone(self),
                        client,
                        open,
                        modern: message.message().is_modern(),
                    };
                    // Most requests are with the server after this, and the rest have taken their place in line.
                    if let Some(rest) = begin(request.serve(message)).await {
                        return Rest::of(self.tasks.track_future(rest));
                    }
                }
                Err(refusal) => self.refuse(refusal, client).await,
            },
        }
        Rest::default()
    }

    /// Does not wait for a server that is behind, for the next message may be a cancellation.
    async fn tell_servers(&self, message: Message, extras: Extras) {
        if message.method() == method::INITIALIZED {
            self.servers.handshake.finish();
        }
        let room = Arc::new(self.open.room_for(message.json().text().len()).await);
        for (route, message) in self.recipients(message) {
            let (room, extras) = (Arc::clone(&room), extras.clone());
            let sending = async move {
                route.connection.send(&route.inward(message), &extras).await;
                drop(room);
            };
            begin(sending).await.map(|rest| self.tasks.spawn(rest));
        }
    }

    fn recipients(&self, mut message: Message) -> Vec<(Route, Message)> {
        let servers = &self.servers;
        let routes = match (servers.is_merged(), message.id().and_then(from_merged_id), servers.alias()) {
            (true, Some((alias, id)), _) => {
                message = message.with_id(&id);
                servers.askers(&alias, servers.named(&alias, false))
            }
            (true, None, _) if !merge::is_for_all(&message) => Vec::new(),
            (false, _, Some(alias)) if message.is_response() => servers.askers(alias, servers.only(false)),
            _ => servers.all(message.is_modern()),
        };
        routes.into_iter().map(|route| (route, message.clone())).collect()
    }

    async fn refuse(&self, refusal: Refusal, client: Client) {
        record_refusal(&self.gate, &refusal);
        match refusal.role {
            Role::Request => client.outlet.answer(refusal.to_error().json()).await,
            Role::Notification => {}
            // The server is waiting for this answer, and must not wait for ever.
            Role::Result | Role::Error => self.tell_servers(refusal.to_error(), client.extras).await,
        }
    }

    /// Ends the subscriptions and the holds, and waits for the other requests to be answered.
    pub(crate) async fn drain(&self) {
        self.open.cancel_where(|is_subscription| is_subscription);
        self.draining.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Cancels what is open, stops the servers, and forgets what the store holds for this session alone.
    /// If it lives on for other replicas, only this copy ends.
    pub(crate) async fn end(&self) {
        self.ended.cancel();
        self.open.cancel_where(|_| true);
        self.servers.close();
        if !self.servers.handshake.shared_session().is_some_and(|shared_session| shared_session.is_kept()) {
            self.gate.forget_session(&self.label).await;
        }
    }
}

impl Request {
    /// What is rare is boxed, so that a call's task stays small.
    async fn serve(self, message: ClientMessage) {
        match message {
            ClientMessage::Call(call) => self.call(call).await,
            ClientMessage::Other(other) => Box::pin(self.pass(other)).await,
        }
    }
}

pub(crate) fn no_batches() -> Refusal {
    Refusal::new(None, code::INVALID_REQUEST, "only revision 2025-03-26 has batches".into())
}

pub(crate) fn record_refusal(gate: &Gate, refusal: &Refusal) {
    tracing::warn!("refused a message from a client: {}", printable(&refusal.cause));
    gate.record_refusal("", &refusal.cause);
}
