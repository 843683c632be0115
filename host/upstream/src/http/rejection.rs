//! Tells from an HTTP response whether the server took a message, and if not, what the client is told.

use std::time::Duration;

use callgate_mcp::{Incoming, Message, Role, code};
use http::StatusCode;
use http::header::CONTENT_ENCODING;
use tokio::time::timeout;

use super::body::read_body;
use crate::lost::{Cause, Lost};
use crate::pending::PendingRequests;
use crate::pool::Response;
use crate::remote::Remote;

/// The statuses that blame the request, so that the client is told that it was invalid.
const INVALID: [u16; 8] = [400, 404, 405, 406, 413, 415, 429, 431];
const MAX_ERROR_BYTES: usize = 64 << 10;
const ERROR_TIMEOUT: Duration = Duration::from_secs(1);

/// Why a message was not taken.
#[derive(Debug, thiserror::Error)]
pub(super) enum Rejection {
    /// The server refused the message. `error` is only ever the server's own.
    #[error("HTTP {status}")]
    Status { status: StatusCode, error: Option<Box<Message>> },
    /// The message needs Streamable HTTP, so it was not sent.
    #[error("The server speaks only HTTP+SSE.")]
    OnlySse,
    #[error(transparent)]
    Lost(#[from] Lost),
}

/// Returns the response if the server took the message.
pub(super) async fn accepted(
    response: Response,
    remote: &Remote,
    pending: &PendingRequests,
) -> Result<Response, Rejection> {
    let status = response.status();
    if status.is_success() {
        let is_compressed = response.headers().get(CONTENT_ENCODING).is_some_and(|it| it != "identity");
        return if is_compressed { Err(Lost::unanswered(Cause::Compressed).into()) } else { Ok(response) };
    }
    let mut body = None;
    if wants_credentials(status) {
        tracing::warn!("{}: {}", pending.inbox.server, Cause::WantsCredentials(status));
    } else if status.is_client_error() {
        let read = timeout(ERROR_TIMEOUT, read_body(response, MAX_ERROR_BYTES)).await;
        body = read.ok().and_then(Result::ok).flatten().map(|frame| remote.without_tokens(frame));
    }
    let message =
        body.and_then(|body| Incoming::from_server(body, pending.bounds).into_messages().pop()?.ok());
    Err(Rejection::of(status, message))
}

pub(super) fn wants_credentials(status: StatusCode) -> bool {
    matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}

impl Rejection {
    /// Classifies a status other than success, with the message in its body if there is one.
    fn of(status: StatusCode, body: Option<Message>) -> Self {
        let error = body.filter(|body| body.role() == Role::Error).map(Box::new);
        if wants_credentials(status) {
            Lost::unanswered(Cause::WantsCredentials(status)).into()
        } else if status.is_client_error() && (error.is_some() || INVALID.contains(&status.as_u16())) {
            Self::Status { status, error }
        } else {
            Lost::unanswered(Cause::Status(status)).into()
        }
    }

    /// Whether this is how a server says that it has forgotten the session. The specification
    /// says 404. Many servers instead say 400, with an error that mentions the session and has no id.
    pub(super) fn is_session_gone(&self) -> bool {
        let Self::Status { status, error } = self else { return false };
        let mentions_session = |error: &Message| {
            error.id().is_none() && error.json().text().to_ascii_lowercase().contains("session")
        };
        let lacks_method = error.as_ref().is_some_and(|it| it.error_code() == Some(code::METHOD_NOT_FOUND));
        (*status == StatusCode::NOT_FOUND && !lacks_method)
            || (*status == StatusCode::BAD_REQUEST && error.as_deref().is_some_and(mentions_session))
    }

    pub(super) fn wants_credentials(&self) -> bool {
        matches!(self, Self::Lost(lost) if lost.cause.wants_credentials())
    }

    /// Whether this is how an HTTP+SSE server answers a POST to the URL of its stream.
    pub(super) fn suggests_sse(&self) -> bool {
        matches!(self, Self::Status { status, .. } if [400, 404, 405].contains(&status.as_u16()))
    }

    /// Says what became of a message that expects no answer.
    pub(super) fn into_lost(self) -> Lost {
        match self {
            Self::Status { status, .. } => Lost::unanswered(Cause::Status(status)),
            Self::OnlySse => Lost::unsent(Cause::OnlySse),
            Self::Lost(lost) => lost,
        }
    }

    /// Returns the JSON-RPC error that answers the request, or else why there is no answer.
    pub(super) fn into_answer(self, server: &str) -> Result<Message, Lost> {
        match self {
            Self::Status { error: Some(error), .. } => Ok(*error),
            Self::Status { status, error: None } => {
                Ok(Message::error(None, code::INVALID_REQUEST, &format!("{server} answered HTTP {status}")))
            }
            Self::OnlySse => Ok(Message::error(None, code::METHOD_NOT_FOUND, &Self::OnlySse.to_string())),
            Self::Lost(lost) => Err(lost),
        }
    }
}

#[cfg(test)]
mod tests {
    use callgate_mcp::Json;

    use super::*;

    fn rejection(status: u16, body: Option<Message>) -> Rejection {
        Rejection::of(StatusCode::from_u16(status).unwrap(), body)
    }

    #[test]
    fn only_a_404_or_the_servers_own_words_mean_that_the_session_is_gone() {
        let error = |id: Option<u64>, text| Some(Message::error(id.map(Json::from).as_ref(), -32000, text));
        assert!(rejection(404, None).is_session_gone());
        assert!(rejection(400, error(None, "No valid Session ID")).is_session_gone());
        assert!(!rejection(400, None).is_session_gone());
        assert!(!rejection(404, Some(Message::error(None, code::METHOD_NOT_FOUND, "No"))).is_session_gone());
        assert!(!rejection(400, error(None, "Bad arguments")).is_session_gone());
        assert!(!rejection(400, error(Some(1), "No such debug session")).is_session_gone());
        assert!(!rejection(409, error(None, "The session is busy")).is_session_gone());
    }

    #[test]
    fn no_status_proves_that_a_message_did_not_run() {
        for status in 300..600 {
            assert!(rejection(status, None).into_lost().may_have_run, "{status}");
            assert!(rejection(status, None).into_answer("a").err().is_none_or(|lost| lost.may_have_run));
        }
        let answer = rejection(429, None).into_answer("a").unwrap();
        assert!(answer.at(&["message"]).unwrap().is_str("a answered HTTP 429 Too Many Requests"));
    }

    #[test]
    fn a_servers_own_error_is_the_answer_but_a_result_is_not() {
        let error = Message::error(None, -32020, "Header mismatch");
        assert_eq!(rejection(422, Some(error)).into_answer("a").unwrap().error_code(), Some(-32020));
        let result = Message::result(&1_u64.into(), Json::empty_object());
        assert!(rejection(422, Some(result)).into_answer("a").unwrap_err().may_have_run);
    }

    #[test]
    fn only_some_statuses_lead_to_trying_sse() {
        let suggesting: Vec<u16> = (300..600).filter(|it| rejection(*it, None).suggests_sse()).collect();
        assert_eq!(suggesting, [400, 404, 405]);
    }
}
