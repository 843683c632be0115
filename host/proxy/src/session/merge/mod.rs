//! Several servers as one. Callgate answers for the whole, and routes what is meant for one of them.

mod directory;
mod fan_out;
mod handshake;
mod listen;
mod lists;
mod names;
mod router;

use std::sync::Arc;

use callgate_gate::Gate;
use callgate_mcp::{Json, Operation, OperationKind, code, method};

use self::directory::Directory;
use self::handshake::MergedHandshake;
use self::listen::MergedSubscriptions;
use self::lists::MergedLists;
use self::router::Router;
pub(super) use self::router::Unroutable;
use super::changes::ListChanges;
use super::forwarder::Forwarder;
use super::negotiation::Negotiation;
use super::request::Request;
use crate::era;
use crate::servers::{Route, Servers};

pub(super) struct Merged {
    servers: Arc<Servers>,
    forwarder: Arc<Forwarder>,
    router: Arc<Router>,
    handshake: MergedHandshake,
    lists: MergedLists,
    subscriptions: MergedSubscriptions,
}

impl Merged {
    pub(super) fn new(
        gate: &Arc<Gate>,
        servers: &Arc<Servers>,
        forwarder: &Arc<Forwarder>,
        negotiation: &Arc<Negotiation>,
        changes: &ListChanges,
    ) -> Self {
        let directory = Arc::new(Directory::new(gate.clone()));
        let router =
            Arc::new(Router { gate: gate.clone(), servers: servers.clone(), directory: directory.clone() });
        Self {
            handshake: MergedHandshake {
                gate: gate.clone(),
                servers: servers.clone(),
                forwarder: forwarder.clone(),
                negotiation: negotiation.clone(),
            },
            lists: MergedLists { gate: gate.clone(), servers: servers.clone(), directory },
            subscriptions: MergedSubscriptions {
                servers: servers.clone(),
                forwarder: forwarder.clone(),
                router: router.clone(),
                changes: changes.clone(),
            },
            servers: servers.clone(),
            forwarder: forwarder.clone(),
            router,
        }
    }

    /// Whether Callgate answers this request itself, because it is for no single server.
    pub(super) fn answers(operation: &Operation) -> bool {
        let message = operation.message();
        let is_for_one = match operation.kind() {
            OperationKind::CallTool => return false,
            OperationKind::List(_) | OperationKind::Listen => false,
            OperationKind::Housekeeping => message.method() == method::UNSUBSCRIBE,
            _ => message.method() != method::LIST_TASKS,
        };
        !is_for_one || message.unsupported_version().is_some()
    }

    /// Serves a request that Callgate [answers](Self::answers) itself.
    pub(super) async fn answer(&self, mut request: Request, operation: Operation) {
        let message = operation.message();
        if let Some(error) = message.unsupported_version() {
            return request.answer(&error).await;
        }
        let name = if era::defines(request.era, message.method()) { message.method() } else { "" };
        match (operation.kind(), name) {
            (OperationKind::List(list), _) => self.lists.items(&request, list, message).await,
            (_, method::LIST_TASKS) => self.lists.tasks(&request, message).await,
            (_, method::INITIALIZE) => self.handshake.initialize(&request, message).await,
            (_, method::DISCOVER) => self.handshake.discover(&request, &operation).await,
            (_, method::PING) => request.succeed(Json::empty_object()).await,
            (_, method::SET_LOG_LEVEL) => {
                fan_out::ask_each(
                    &self.forwarder,
                    self.servers.all(request.era, &request.client.caller),
                    &request,
                    &operation,
                )
                .await;
                request.succeed(Json::empty_object()).await;
            }
            (_, method::LISTEN) => {
                request.open.sent();
                self.subscriptions.listen(&request, &operation).await;
            }
            _ => request.refuse(code::METHOD_NOT_FOUND, "Method not found").await,
        }
    }

    /// Finds the server of any other request, and returns the request under that server's own names and ids.
    pub(super) async fn route(
        &self,
        request: &Request,
        operation: Operation,
    ) -> Result<(Route, Operation), Unroutable> {
        self.router.route(request, operation).await
    }
}
