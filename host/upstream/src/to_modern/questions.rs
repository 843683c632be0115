//! Puts the `inputRequests` of a result to the client, as a legacy server's own requests.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use callgate_mcp::{Json, Message, Role, method, shorten};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::translate::Client;
use crate::adapter::Responder;
use crate::pending::{MAX_ASKED, PendingRequests, Stream};

/// Each request that a server may make, with the capability that a client needs for it.
const CAPABILITIES: [(&str, &str); 3] =
    [("elicitation/create", "elicitation"), ("sampling/createMessage", "sampling"), ("roots/list", "roots")];

/// Counts for the whole process, so that a late answer cannot fit a question of a restarted server.
static NEXT_ID: AtomicU64 = AtomicU64::new(1);

pub(super) struct Questions {
    pending: Arc<PendingRequests>,
    waiting: Mutex<HashMap<Json, oneshot::Sender<Message>>>,
}

/// Why a request ends without the input that its server needs.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unanswered {
    #[error("The server asked the client for {0}, which is no request that MCP defines.")]
    UnknownMethod(String),
    #[error("The server needs {0}, which this client does not offer.")]
    NotOffered(&'static str),
    #[error("The server needs {capability}, which the client refused: {message}")]
    Refused { capability: &'static str, message: String },
    #[error("The server needs input, but {MAX_ASKED} of its requests are already waiting for the client.")]
    TooMany,
    #[error("The client's answers to the server are larger than the limit of {0} bytes.")]
    TooLarge(usize),
}

/// A question that is with the client. Dropping it before the answer withdraws it.
struct Asked<'a> {
    questions: &'a Questions,
    id: Json,
}

impl Questions {
    pub(super) fn new(pending: &Arc<PendingRequests>) -> Self {
        Self { pending: Arc::clone(pending), waiting: Mutex::default() }
    }

    /// Returns the `inputResponses` for a result, or `None` if it asks nothing. The questions are put one at a
    /// time, and none is put unless the client could answer all of them.
    pub(super) async fn ask_all(
        &self,
        result: &Message,
        client: &Client,
        responder: &mut Responder,
    ) -> Result<Option<Json>, Unanswered> {
        let questions = result.at(&["inputRequests"]).unwrap_or_else(Json::null);
        questions.members().try_for_each(|(_, question)| kind_of(&question, client).map(drop))?;
        let (mut responses, mut bytes, max_bytes) = (HashMap::new(), 0, self.pending.bounds.max_bytes);
        for (key, question) in questions.members() {
            let response = self.ask(kind_of(&question, client)?, question.get("params"), responder).await?;
            bytes += key.text().len() + response.text().len();
            if bytes > max_bytes {
                return Err(Unanswered::TooLarge(max_bytes));
            }
            responses.insert(key.as_str().unwrap_or_default().into_owned(), response);
        }
        Ok((!responses.is_empty()).then(|| Json::object(responses)))
    }

    /// Takes the client's answer to a question.
    pub(super) fn answer(&self, response: &Message) {
        if let Some(waiter) = response.id().and_then(|id| self.waiting.lock().remove(id)) {
            _ = waiter.send(response.clone());
        }
    }

    async fn ask(
        &self,
        (name, capability): (&str, &'static str),
        params: Option<Json>,
        responder: &mut Responder,
    ) -> Result<Json, Unanswered> {
        let (asked, answer) = self.open()?;
        let mut params = params.filter(|params| !params.is_null()).unwrap_or_else(Json::empty_object);
        // 2025-11-25 requires this id, which the modern era has dropped.
        if params.get("mode").is_some_and(|mode| mode.is_str("url")) {
            params = params.with("elicitationId", asked.id.clone());
        }
        responder.send(Message::request(asked.id.clone(), name, params.without("task"))).await;
        let answer = answer.await.ok();
        match answer.as_ref().map(|answer| (answer.role(), answer.body())) {
            Some((Role::Result, Some(result))) => Ok(result.clone()),
            _ => {
                let message = answer.and_then(|error| error.at(&["message"])).unwrap_or_else(Json::null);
                Err(Unanswered::Refused { capability, message: shorten(message.text(), 300).to_string() })
            }
        }
    }

    fn open(&self) -> Result<(Asked<'_>, oneshot::Receiver<Message>), Unanswered> {
        let mut waiting = self.waiting.lock();
        if waiting.len() >= MAX_ASKED {
            return Err(Unanswered::TooMany);
        }
        let id = Json::string(&format!("callgate-input-{}", NEXT_ID.fetch_add(1, Ordering::Relaxed)));
        let (waiter, answer) = oneshot::channel();
        waiting.insert(id.clone(), waiter);
        Ok((Asked { questions: self, id }, answer))
    }
}

impl Drop for Asked<'_> {
    fn drop(&mut self) {
        if self.questions.waiting.lock().remove(&self.id).is_some() {
            let params = Json::object([("requestId", self.id.clone())]);
            let cancelled = Message::notification(method::CANCELLED, Some(params));
            self.questions.pending.dispatch(Ok(cancelled), Stream::Standalone, None);
        }
    }
}

/// Returns a question's method and the capability that it needs, if the client has that.
fn kind_of(question: &Json, client: &Client) -> Result<(&'static str, &'static str), Unanswered> {
    let name = question.get("method").unwrap_or_else(Json::null);
    let kind = CAPABILITIES.into_iter().find(|(known, _)| name.is_str(known));
    let kind = kind.ok_or_else(|| Unanswered::UnknownMethod(shorten(name.text(), 80).to_string()))?;
    if client.offers(kind.1) { Ok(kind) } else { Err(Unanswered::NotOffered(kind.1)) }
}
