//! One client's conversation with a server.

mod batch;
mod call;
mod denial;
mod lists;
mod open;
mod relay;
mod subscription;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use callgate_gate::{Caller, Gate, SessionLabel};
use callgate_mcp::{ClientMessage, Incoming, Message, Refusal, Role, code, method, printable};
use callgate_upstream::{Delivery, Link, begin};
use tokio::sync::mpsc;
use tokio_util::task::TaskTracker;

use self::open::{OpenRequest, OpenRequests};
use crate::outlet::Outlet;

pub(crate) struct Session {
    gate: Arc<Gate>,
    link: Link,
    label: SessionLabel,
    caller: Arc<Caller>,
    open: Arc<OpenRequests>,
    tasks: TaskTracker,
    /// Whether the handshake agreed on 2025-03-26, the one revision with batches.
    takes_batches: AtomicBool,
    /// Whether the client was told, by `initialize` or by `server/discover`, that it hears of list changes.
    promised_by_handshake: AtomicBool,
    promised_by_discovery: AtomicBool,
    offered: lists::Offered,
    batches: Arc<batch::Batches>,
}

/// One request on its way through a session.
struct Request {
    session: Arc<Session>,
    client: Arc<dyn Outlet>,
    open: OpenRequest,
}

impl Session {
    pub(crate) fn new(gate: Arc<Gate>, link: Link, caller: Arc<Caller>) -> Arc<Self> {
        Arc::new(Self {
            gate,
            link,
            label: SessionLabel::unique(),
            caller,
            open: Arc::default(),
            batches: Arc::default(),
            tasks: TaskTracker::new(),
            takes_batches: AtomicBool::new(false),
            promised_by_handshake: AtomicBool::new(false),
            promised_by_discovery: AtomicBool::new(false),
            offered: lists::Offered::default(),
        })
    }

    /// Takes what one frame held. It returns when there is room for more, which may be before any answer.
    pub(crate) async fn receive(
        self: &Arc<Self>,
        incoming: Incoming<ClientMessage>,
        client: &Arc<dyn Outlet>,
    ) {
        match incoming {
            Incoming::One(message) => self.receive_one(message, client).await,
            Incoming::Batch(members) if self.takes_batches.load(Relaxed) => {
                let (batch, regroup) = self.batches.open(Arc::clone(client));
                // Waiting answers count as an open request, or a client that never reads could pile them up.
                let room = self.open.room_for(0).await;
                self.tasks.spawn(async move {
                    regroup.await;
                    drop(room);
                });
                for member in members {
                    self.receive_one(member, &batch).await;
                }
            }
            Incoming::Batch(_) => {
                let cause = "only revision 2025-03-26 has batches".into();
                self.refuse(Refusal::new(None, code::INVALID_REQUEST, cause), client).await;
            }
        }
    }

    async fn receive_one(
        self: &Arc<Self>,
        message: Result<ClientMessage, Refusal>,
        client: &Arc<dyn Outlet>,
    ) {
        match message {
            Err(refusal) => self.refuse(refusal, client).await,
            Ok(ClientMessage::Other(other)) if other.message().role() != Role::Request => {
                let message = other.message();
                if message.method() == method::CANCELLED {
                    self.open.cancel(message);
                } else if self.gate.check_method(message).is_ok() {
                    self.tell_server(other.into_message()).await;
                }
            }
            Ok(request) => match self.open.admit(&request).await {
                Ok(open) => {
                    self.start(
                        Request { session: Arc::clone(self), client: Arc::clone(client), open },
                        request,
                    )
                    .await
                }
                Err(refusal) => self.refuse(refusal, client).await,
            },
        }
    }

    /// Does not wait for a server that is behind, for the next message may be a cancellation.
    async fn tell_server(&self, message: Message) {
        let (room, link) = (self.open.room_for(message.json().text().len()).await, self.link.clone());
        let sending = async move {
            link.send(&message).await;
            drop(room);
        };
        begin(sending).await.map(|rest| self.tasks.spawn(rest));
    }

    /// Most requests are with the server when this returns, and the rest have taken their place in line.
    async fn start(&self, request: Request, message: ClientMessage) {
        let serving = async move {
            match message {
                ClientMessage::Call(call) => request.call(call).await,
                ClientMessage::Other(other) if other.message().method() == method::LISTEN => {
                    request.listen(other).await
                }
                ClientMessage::Other(other) => request.pass(other).await,
            }
        };
        begin(serving).await.map(|rest| self.tasks.spawn(rest));
    }

    async fn refuse(&self, refusal: Refusal, client: &Arc<dyn Outlet>) {
        tracing::warn!("refused a message from the client: {}", printable(&refusal.cause));
        self.gate.record_refusal("", &refusal.cause);
        match refusal.role {
            Role::Request => client.answer(refusal.to_error().json()).await,
            Role::Notification => {}
            // The server is waiting for this answer, and must not wait for ever.
            Role::Result | Role::Error => self.tell_server(refusal.to_error()).await,
        }
    }

    /// Sends the client what belongs to no request, and news of reloads that change its list of tools.
    pub(crate) async fn inform(
        &self,
        mut unrelated: mpsc::UnboundedReceiver<Delivery<Message>>,
        client: &dyn Outlet,
    ) {
        let mut list_changes = self.gate.list_changes();
        loop {
            tokio::select! {
                Some(delivery) = unrelated.recv() => client.send(delivery.item.json()).await,
                Ok(()) = list_changes.changed() => {
                    if self.promised_by_handshake.load(Relaxed) {
                        client.send(Message::notification(method::TOOLS_CHANGED, None).json()).await;
                    }
                }
                else => return,
            }
        }
    }

    /// Takes no more requests, ends the subscriptions, and waits for the other requests to be answered.
    pub(crate) async fn drain(&self) {
        self.open.end_subscriptions();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Forgets what the store holds for this session alone.
    pub(crate) async fn forget(&self) {
        self.gate.forget_session(&self.label).await;
    }
}
