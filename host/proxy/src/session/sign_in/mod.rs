//! Stands in for a server that awaits a person's sign-in, so that the client stays connected and can show the link.
//!
//! The stand-in answers the handshake, and has one tool, `sign_in`. Nothing here reaches the server, so the policy
//! does not judge that tool.

mod answers;
mod elicitation;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use callgate_gate::Gate;
use callgate_mcp::{Era, Json, List, Message, Operation, OperationKind, code, method};
use callgate_upstream::{Cause, Credentials};
use tokio::time::timeout;

pub(super) use self::answers::{hello, items};
use super::request::Request;
use crate::era;
use crate::servers::{Route, Servers};

/// How long a retry waits for the sign-in that its client has accepted. Clients give up after 60 s.
const RETRY_TIMEOUT: Duration = Duration::from_secs(50);

pub(super) struct StandIn {
    gate: Arc<Gate>,
    servers: Arc<Servers>,
    /// Whether it has answered the handshake, and so has promised lists that the server may not have.
    has_greeted: AtomicBool,
}

impl StandIn {
    pub(super) fn new(gate: Arc<Gate>, servers: Arc<Servers>) -> Self {
        Self { gate, servers, has_greeted: AtomicBool::new(false) }
    }

    /// Whether [`intercept`](Self::intercept) may have anything to do.
    pub(super) fn concerns(credentials: &Credentials, operation: &Operation) -> bool {
        operation.item().is_some()
            && (is_sign_in_call(operation) || elicitation::is_retry(operation) || credentials.is_locked_out())
    }

    /// Answers a request that cannot run before a sign-in, so that it takes no limit and asks for no approval.
    /// Returns any other.
    pub(super) async fn intercept(
        &self,
        request: &Request,
        route: &Route,
        credentials: &Credentials,
        operation: Operation,
    ) -> Option<Operation> {
        let is_retry = elicitation::is_retry(&operation);
        if is_retry && elicitation::was_accepted(&operation) {
            _ = request
                .open
                .cancelled()
                .run_until_cancelled(timeout(RETRY_TIMEOUT, credentials.signed_in()))
                .await?;
        }
        let operation = if is_retry { operation.without_input() } else { operation };
        if let Some(cause) = credentials.awaited().filter(|_| is_retry) {
            request.answer(&answers::explanation(request, route, &operation, &cause)).await;
            return None;
        }
        let answer =
            match route.upstream.list(List::Tools, operation.message(), &request.client.headers).await {
                Err(lost) if lost.cause.awaits_sign_in() => {
                    let cause = format!("{} awaits a sign-in", route.name);
                    self.gate.record_refusal(&request.client.caller, operation.message().method(), &cause);
                    self.ask_for_sign_in(request, route, &operation, &lost.cause)
                }
                Ok(tools)
                    if is_sign_in_call(&operation) && credentials.is_in_use() && !has_own_sign_in(&tools) =>
                {
                    answers::signed_in(request, route, &operation)
                }
                _ => return Some(operation),
            };
        request.answer(&answer).await;
        None
    }

    /// Returns the answer to a request that the server has refused for want of a sign-in.
    pub(super) fn answer(
        &self,
        request: &Request,
        route: &Route,
        operation: &Operation,
        cause: &Cause,
    ) -> Message {
        let result = match (operation.kind(), operation.message().method()) {
            (OperationKind::List(list), _) => {
                era::uncached(request.era, Json::object([(list.field(), Json::array(items(list, route)))]))
            }
            (_, method::INITIALIZE | method::DISCOVER) => {
                self.has_greeted.store(true, Ordering::Relaxed);
                if era::is_handshake(operation.message()) {
                    // Started anew, the server gets the client's handshake from Callgate.
                    self.servers.release(route);
                }
                era::own_greeting(operation.message(), hello())
            }
            (_, method::PING | method::SET_LOG_LEVEL) => Json::empty_object(),
            _ => return self.ask_for_sign_in(request, route, operation, cause),
        };
        Message::result(&request.open.id, result)
    }

    /// Turns the server's refusal of a list that the stand-in has promised into an empty list.
    pub(super) fn keep_promise(&self, era: Era, list: List, answer: Message) -> Message {
        match answer.id().filter(|_| answer.error_code() == Some(code::METHOD_NOT_FOUND)) {
            Some(id) if self.has_greeted.load(Ordering::Relaxed) => {
                let empty = Json::object([(list.field(), Json::array([]))]);
                Message::result(id, era::uncached(era, empty))
            }
            _ => answer,
        }
    }

    fn ask_for_sign_in(
        &self,
        request: &Request,
        route: &Route,
        operation: &Operation,
        cause: &Cause,
    ) -> Message {
        let capabilities = era::input_capabilities(operation, || self.servers.handshake.capabilities());
        let takes_urls = capabilities.is_some_and(|all| all.at(&["elicitation", "url"]).is_some());
        match cause {
            Cause::SignInNeeded { link, reason } if takes_urls && !is_sign_in_call(operation) => {
                elicitation::ask(request, route, link, reason)
            }
            _ => answers::explanation(request, route, operation, cause),
        }
    }
}

fn is_sign_in_call(operation: &Operation) -> bool {
    operation.kind() == OperationKind::CallTool && operation.name() == answers::TOOL
}

fn has_own_sign_in(tools: &[Json]) -> bool {
    tools.iter().any(|tool| tool.get("name").is_some_and(|name| name.is_str(answers::TOOL)))
}
