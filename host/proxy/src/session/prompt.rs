//! Asks for an approval in the client's own prompt, under `ask_client`.

use std::collections::HashMap;

use callgate_gate::{Answer, Approval};
use callgate_mcp::{Json, Message, ToolCall, key, method, printable};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::oneshot;

use super::Request;

const ELICIT: &str = "elicitation/create";
/// Starts the id of a legacy request, and a modern `requestState`.
const MARK: &str = "callgate-approval.";
const INPUT: &str = "callgate_approval";

/// The legacy prompts that are open, by id. There is one for each held call at most.
#[derive(Default)]
pub(super) struct Prompts(Mutex<HashMap<Json, oneshot::Sender<Option<Answer>>>>);

impl Prompts {
    /// False if the message is no answer to a prompt of Callgate's.
    pub(super) fn take(&self, message: &Message) -> bool {
        let is_own = |id: &&Json| message.is_response() && id.as_str().is_some_and(|id| id.starts_with(MARK));
        let Some(id) = message.id().filter(is_own) else { return false };
        if let Some(waiting) = self.0.lock().remove(id) {
            _ = waiting.send(message.body().and_then(read));
        }
        true
    }
}

impl Request {
    /// A call that carries a server's state has no room for Callgate's.
    pub(super) fn can_prompt(&self, call: &Message) -> bool {
        let capabilities = if self.modern {
            call.at(&["_meta", key::CLIENT_CAPABILITIES])
                .filter(|_| call.at(&["requestState"]).or(call.at(&["inputResponses"])).is_none())
        } else {
            self.session.servers.handshake.capabilities()
        };
        capabilities
            .and_then(|all| all.get("elicitation"))
            .is_some_and(|modes| modes.text() == "{}" || modes.get("form").is_some())
    }

    /// `None` if the prompt is dismissed, or fails.
    pub(super) async fn prompt(&self, request: &Approval) -> Option<Answer> {
        let (id, (sender, answer)) =
            (Json::string(&format!("{MARK}{:x}", getrandom::u64().ok()?)), oneshot::channel());
        self.session.prompts.0.lock().insert(id.clone(), sender);
        self.client.outlet.send(Message::request(id, ELICIT, question(request)).json()).await;
        answer.await.ok()?
    }

    /// Takes back the prompts that nothing waits on any more.
    pub(super) async fn close_prompts(&self) {
        let stale: Vec<_> =
            self.session.prompts.0.lock().extract_if(|_, sender| sender.is_closed()).collect();
        for (id, _) in stale {
            let params = Json::object([("requestId", id)]);
            self.client.outlet.send(Message::notification(method::CANCELLED, Some(params)).json()).await;
        }
    }
}

/// The prompt for a modern client, which answers by calling again.
pub(super) fn as_result(id: &Json, request: &Approval) -> Message {
    let result =
        Json::from(json!({"resultType": "input_required", "requestState": format!("{MARK}{}", request.id)}));
    Message::result(
        id,
        result.with_at(
            &["inputRequests", INPUT],
            Json::object([("method", ELICIT.into()), ("params", question(request))]),
        ),
    )
}

/// Takes the answer to [`as_result`] out of a call, with the id of its request.
pub(super) fn take_answer(call: ToolCall) -> (ToolCall, Option<(String, Option<Answer>)>) {
    let state = call.message().is_modern().then(|| call.message().at(&["requestState"])).flatten();
    let Some(id) = state.and_then(|state| Some(state.as_str()?.strip_prefix(MARK)?.to_owned())) else {
        return (call, None);
    };
    let answer = call.message().at(&["inputResponses", INPUT]).as_ref().and_then(read);
    (call.without_input(), Some((id, answer)))
}

fn question(request: &Approval) -> Json {
    let Approval { tool, arguments, reason, .. } = request;
    let message = format!(
        "Callgate: allow this call to {}?\n\n{}\n\nWhy it asks: {}",
        printable(tool),
        printable(arguments.text()),
        printable(reason)
    );
    json!({"message": message, "requestedSchema": {"type": "object", "properties": {}}}).into()
}

fn read(response: &Json) -> Option<Answer> {
    match response.get("action")?.as_str()?.as_ref() {
        "accept" => Some(Answer::Approve),
        "decline" => Some(Answer::Refuse(None)),
        _ => None,
    }
}
