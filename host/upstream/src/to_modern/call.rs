//! Takes one request through as many rounds of `input_required` as the server needs.

use std::time::Duration;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Json, Message, Role, code, method, shorten};

use super::{ToModern, translate};
use crate::adapter::Responder;
use crate::backoff::Backoff;
use crate::event::{Delivery, Event};
use crate::http::RequestHeaders;
use crate::lists;
use crate::lost::{Cause, Lost};
use crate::offload::offload;

const MAX_ROUNDS: usize = 100;
/// A server that asks nothing is waiting for something else, such as a person in a browser.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const MAY_NEED_INPUT: [&str; 3] = [method::CALL_TOOL, method::GET_PROMPT, method::READ_RESOURCE];

impl ToModern {
    /// Every round repeats the request that was judged, and adds only the last round's state and answers.
    pub(super) async fn call(
        &self,
        request: Message,
        client: ClientHeaders,
        responder: &mut Responder,
    ) -> Result<(), Lost> {
        let identity = self.client.lock().clone();
        let judged = offload(request.json().text().len(), || identity.request(request));
        let headers = RequestHeaders { params: self.argument_headers(&judged, &client).await, client };
        let (mut request, mut backoff) = (judged.clone(), Backoff::new(FIRST_PAUSE, LONGEST_PAUSE));
        for round in 0..MAX_ROUNDS {
            // Once the server has seen the request, it has earned no refund.
            let outcome = self.round(request, headers.clone(), responder).await;
            let mut answer =
                outcome.map_err(|lost| if round > 0 { Lost::unanswered(lost.cause) } else { lost })?;
            if !needs_input(&judged, &answer.item)? {
                let bytes = answer.item.json().text().len();
                let complete = |answer| Event::Answer(translate::answer(judged.method(), answer));
                responder.pass(offload(bytes, || answer.map(complete)));
                return Ok(());
            }
            // A person may take minutes, and on pipes all other answers come on the same stream.
            answer.release_stream();
            let responses = match self.questions.ask_all(&answer.item, &identity, responder).await {
                Ok(responses) => responses,
                Err(unanswered) => {
                    responder.answer(Message::error(None, code::INTERNAL_ERROR, &unanswered.to_string()));
                    return Ok(());
                }
            };
            request = judged.clone();
            if let Some(state) = state_of(&answer.item) {
                request = request.with_at(&["requestState"], state);
            }
            match responses {
                Some(responses) => request = request.with_at(&["inputResponses"], responses),
                None => tokio::time::sleep(backoff.next_pause()).await,
            }
        }
        Err(invalid(format!("it still asks for input after {MAX_ROUNDS} rounds")))
    }

    /// Sends the request once, passes on its progress and log messages, and returns its answer.
    async fn round(
        &self,
        request: Message,
        headers: RequestHeaders,
        responder: &mut Responder,
    ) -> Result<Delivery<Message>, Lost> {
        let mut inner = self.server.forward(request, headers).await?;
        responder.sent();
        loop {
            match inner.next().await.into_parts() {
                (Event::Answer(answer), turn) => {
                    self.subscriptions.accepted();
                    return Ok(Delivery::new(answer, turn));
                }
                (Event::Lost(lost), _) => return Err(lost),
                (related, turn) => responder.pass(Delivery::new(related, turn)),
            }
        }
    }

    /// Returns the `Mcp-Param-*` headers of a request, which a legacy client knows nothing of.
    async fn argument_headers(&self, request: &Message, client: &ClientHeaders) -> Vec<(String, String)> {
        if !self.server.is_http() || request.method() != method::CALL_TOOL {
            return Vec::new();
        }
        let (Some(name), Some(arguments)) = (request.at(&["name"]), request.at(&["arguments"])) else {
            return Vec::new();
        };
        let name = name.as_str().unwrap_or_default();
        let tools = lists::tools_like(&self.server, &name, request, client).await;
        tools.mirrors(&name).map(|mirrors| mirrors.headers(&arguments)).unwrap_or_default()
    }
}

/// Fails for a result that a legacy client would mistake for a complete one.
fn needs_input(request: &Message, answer: &Message) -> Result<bool, Lost> {
    let kind = answer.at(&["resultType"]).filter(|kind| answer.role() == Role::Result && !kind.is_null());
    let Some(kind) = kind.filter(|kind| !kind.is_str("complete")) else { return Ok(false) };
    if !kind.is_str("input_required") || !MAY_NEED_INPUT.contains(&request.method()) {
        return Err(invalid(format!("this client cannot take the resultType {}", shorten(kind.text(), 80))));
    }
    // The retry would be the same request again, which may run twice.
    let has_questions = answer.at(&["inputRequests"]).is_some_and(|all| all.members().next().is_some());
    if !has_questions && state_of(answer).is_none() {
        return Err(invalid("it asks for input, but has neither inputRequests nor requestState".into()));
    }
    Ok(true)
}

fn state_of(answer: &Message) -> Option<Json> {
    answer.at(&["requestState"]).filter(|state| !state.is_null())
}

fn invalid(cause: String) -> Lost {
    Lost::unanswered(Cause::InvalidAnswer(cause))
}
