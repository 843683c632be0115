//! Serves a legacy client from a server that speaks only the modern era.
//!
//! The adapter keeps what the session would have kept at the server: who the client is, its log level and its
//! subscriptions.

mod call;
mod listen;
mod questions;
mod subscriptions;
mod translate;

use std::sync::Arc;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Json, Message, Role, code, method};
use parking_lot::Mutex;
use tokio_util::sync::DropGuard;

use self::listen::Listener;
use self::questions::Questions;
use self::subscriptions::Subscriptions;
use self::translate::Client;
use crate::adapter::{Adapter, Responder, Work};
use crate::handshake::Handshake;
use crate::http::RequestHeaders;
use crate::link::Link;
use crate::lost::{Cause, Lost};

/// Returns a link that speaks the legacy era, and ends when `server` does.
pub(crate) fn adapt(server: &Arc<Link>, handshake: &Arc<Handshake>) -> Arc<Link> {
    let (pending, stop) = (server.pending.sibling(), server.pending.ended.child_token());
    let listener = Listener::new(server, &pending, handshake);
    let adapter = ToModern {
        server: Arc::clone(server),
        client: Mutex::new(Client::new(handshake.params().as_ref())),
        questions: Questions::new(&pending),
        subscriptions: Subscriptions::new(listener),
        stop: stop.clone().drop_guard(),
    };
    let link = Link::adapted(Arc::clone(&pending), Arc::new(adapter));
    tokio::spawn(async move {
        stop.cancelled().await;
        pending.end(Cause::Gone);
    });
    link
}

struct ToModern {
    server: Arc<Link>,
    client: Mutex<Client>,
    questions: Questions,
    subscriptions: Subscriptions,
    stop: DropGuard,
}

impl Adapter for ToModern {
    fn request(
        self: Arc<Self>,
        request: Message,
        headers: RequestHeaders,
        mut responder: Responder,
    ) -> Work<'static, Result<(), Lost>> {
        Box::pin(async move {
            let (id, headers) = (responder.id(), headers.client);
            let answer = match request.method() {
                method::INITIALIZE => Box::pin(self.initialize(&request, &headers)).await?,
                method::PING => Message::result(&id, Json::empty_object()),
                method::SET_LOG_LEVEL => self.set_log_level(&id, &request),
                method::SUBSCRIBE | method::UNSUBSCRIBE => {
                    Box::pin(self.subscriptions.change(&request, &headers)).await?
                }
                name if method::TASKS.contains(&name) => Message::error(
                    None,
                    code::METHOD_NOT_FOUND,
                    "This server offers no tasks to this client.",
                ),
                _ => return self.call(request, headers, &mut responder).await,
            };
            responder.answer(answer);
            Ok(())
        })
    }

    fn send<'a>(&'a self, message: &'a Message, headers: &'a ClientHeaders) -> Work<'a, Result<(), Lost>> {
        Box::pin(async move {
            if message.is_response() {
                self.questions.answer(message);
            } else if !method::HOUSEKEEPING.contains(&message.method()) {
                let notification = self.client.lock().stamp(message.clone());
                self.server.send(&notification, headers).await?;
            }
            Ok(())
        })
    }

    fn is_http(&self) -> bool {
        self.server.is_http()
    }

    fn close(&self) -> Work<'_> {
        self.stop.token().cancel();
        Box::pin(std::future::ready(()))
    }
}

impl ToModern {
    /// Answers the handshake from discovery, and starts to listen for the changes that the answer promises.
    async fn initialize(&self, request: &Message, headers: &ClientHeaders) -> Result<Message, Lost> {
        let client = Client::new(request.body());
        let params = client.params();
        *self.client.lock() = client;
        let discovery = self.server.ask(method::DISCOVER, params.clone(), headers).await?;
        let answer = translate::hello(request, discovery, &self.server.pending.inbox.server);
        if answer.role() == Role::Result {
            self.subscriptions.start(params, &answer, headers).await;
        }
        Ok(answer)
    }

    fn set_log_level(&self, id: &Json, request: &Message) -> Message {
        match self.client.lock().set_log_level(request.at(&["level"])) {
            Ok(()) => Message::result(id, Json::empty_object()),
            Err(cause) => Message::error(None, code::INVALID_PARAMS, &cause),
        }
    }
}
