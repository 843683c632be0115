//! Keeps track of a client's MCP roots, for the plugins that judge paths and for a server of the other era.
//!
//! The roots of a client over HTTP reach no plugin: its folders are on another machine, and it must not choose its
//! own bounds.

use std::sync::Arc;
use std::time::Duration;

use callgate_gate::{ClientRoots, Folders, Gate};
use callgate_mcp::{Json, Message, Operation};
use callgate_upstream::Handshake;
use tokio::sync::Notify;
use url::Url;

use super::hold::NoPermit;
use super::request::{Client, Request};
use crate::era;
use crate::servers::Route;

const LIST: &str = "roots/list";
/// The id of a legacy request, and the `requestState` and the input's key of a modern one.
const ID: &str = "callgate-roots";
/// After this long, calls are judged without the client's roots until it answers.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Roots {
    handshake: Arc<Handshake>,
    /// Held while the client is asked, so that concurrent calls share one question and keep their order.
    asking: tokio::sync::Mutex<()>,
    answered: Notify,
}

impl Roots {
    pub(super) fn new(handshake: Arc<Handshake>) -> Self {
        Self { handshake, asking: tokio::sync::Mutex::default(), answered: Notify::new() }
    }

    /// Learns the roots before a request is judged. The client is asked, since many servers never ask.
    pub(super) async fn refresh(
        &self,
        gate: &Gate,
        request: &mut Request,
        route: &Route,
        operation: Operation,
    ) -> Result<Operation, NoPermit> {
        if operation.item().is_none() {
            return Ok(operation);
        }
        if era::asks_by_result(request.era) {
            return Box::pin(ask_by_result(gate, request, route, operation)).await;
        }
        if let Some(roots) = request.client.roots.as_ref().filter(|roots| !roots.are_known())
            && self.handshake.capabilities().is_some_and(|all| all.get("roots").is_some())
        {
            Box::pin(request.open.cancelled().run_until_cancelled(self.ask(gate, request, roots))).await;
        }
        Ok(operation)
    }

    async fn ask(&self, gate: &Gate, request: &Request, roots: &ClientRoots) {
        let _asking = self.asking.lock().await;
        if !gate.reads_folders().await {
            return;
        }
        if !roots.are_known() {
            let answered = self.answered.notified();
            request.send(&Message::request(Json::string(ID), LIST, Json::empty_object())).await;
            _ = tokio::time::timeout(ANSWER_TIMEOUT, answered).await;
        }
        if !roots.are_known() {
            roots.set(Some(Vec::new()));
        }
    }

    /// Notes the roots in a client's response, whoever asked. Returns whether it answers Callgate's own question.
    pub(super) fn take(&self, response: &Message, client: &Client) -> bool {
        if let (Some(roots), Some(result)) = (&client.roots, response.body()) {
            note(roots, result);
        }
        let is_own = response.id().is_some_and(|id| id.is_str(ID));
        if is_own {
            self.answered.notify_waiters();
        }
        is_own
    }
}

/// A modern client announces no change of its roots, so it is asked before each request. Returns its retry without
/// the answer.
async fn ask_by_result(
    gate: &Gate,
    request: &mut Request,
    route: &Route,
    operation: Operation,
) -> Result<Operation, NoPermit> {
    let (client, message) = (&mut request.client, operation.message());
    if let Some(roots) = &client.roots {
        let responses = message.at(&["inputResponses"]).into_iter().flat_map(|all| all.members());
        responses.for_each(|(_, response)| note(roots, &response));
    }
    if message.at(&["requestState"]).is_some_and(|state| state.is_str(ID)) {
        client.headers.roots = message.at(&["inputResponses", ID]).map(|roots| roots.detached());
        return Ok(operation.without_input());
    }
    let has_roots = era::input_capabilities(&operation, || None)
        .and_then(|all| all.get("roots"))
        .is_some_and(|it| !it.is_null());
    if has_roots && (route.upstream.wants_roots() || (client.roots.is_some() && gate.reads_folders().await)) {
        let input = Json::object([("method", LIST.into()), ("params", Json::empty_object())]);
        let result = Json::object([("resultType", "input_required".into()), ("requestState", ID.into())]);
        let question = Message::result(&request.open.id, result.with_at(&["inputRequests", ID], input));
        return Err(NoPermit::InputRequired(Box::new(question)));
    }
    Ok(operation)
}

fn note(roots: &ClientRoots, result: &Json) {
    let Some(listed) = result.get("roots") else { return };
    let folder = |root: Json| Url::parse(&root.get("uri")?.as_str()?).ok()?.to_file_path().ok();
    roots.set(Some(Folders::spellings(listed.elements().filter_map(folder))));
}
