//! Why a request has no answer, and whether it is safe to send it again.

use callgate_oauth::Challenge;
use http::StatusCode;

/// A request that will get no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Lost {
    /// What happened.
    pub cause: Cause,
    /// False only if the request provably never reached the server, so that a refund is safe. No HTTP status
    /// proves that by itself, since a server can send any of them after it has acted.
    pub may_have_run: bool,
}

/// What went wrong with a server. The texts reach clients, so they hold no secret. In them, "it" is the server.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message describes it")]
pub enum Cause {
    #[error("the request was cancelled")]
    Cancelled,
    #[error("the request has ended")]
    RequestEnded,
    #[error("a notification has no answer")]
    NotARequest,
    #[error("the session has ended")]
    SessionEnded,

    #[error("{0} children are running, which is the limit (raise --max-children, or set a server's `share`)")]
    TooManyChildren(usize),
    #[error("it cannot be started for this request, because {0}")]
    ChildShare(String),
    #[error(
        "its answer was dropped, because the client has not read its earlier ones (--max-buffered-bytes)"
    )]
    Unread,
    #[error("the tool's definition changed while the call was being judged, so call it again")]
    ToolChanged,
    #[error("it did not answer {0}")]
    ListTimeout(&'static str),
    #[error("cannot start {program:?}: {error}")]
    CannotStart { program: std::ffi::OsString, error: String },
    #[error("it is still starting")]
    Starting,
    #[error("it did not answer the handshake")]
    HandshakeTimeout,
    #[error("it refused the handshake: {0}")]
    HandshakeRefused(String),
    #[error("it is being started again, to change the protocol that it speaks")]
    Restarting,
    #[error("it did not answer within its timeout of {0:?}")]
    TimedOut(std::time::Duration),
    #[error("it has stopped answering")]
    Silent,
    #[error("{0}, so its circuit breaker is open until it answers again")]
    BreakerOpen(Box<Cause>),
    #[error("it is stopping")]
    Stopping,
    #[error("it has stopped")]
    Stopped,
    #[error("it has exited")]
    Exited,
    #[error("it has exited with status {0}")]
    ExitedWith(i32),
    #[error("it has exited, or closed its stream")]
    Gone,
    #[error("it closed its output")]
    OutputClosed,
    #[error("it no longer reads its input")]
    InputClosed,

    #[error("its URL is no HTTP address")]
    InvalidUrl,
    #[error("it needs the header {name}, but {cause}")]
    CallerHeader { name: String, cause: String },
    #[error("it cannot be reached: {0}")]
    Unreachable(String),
    #[error("the connection broke: {0}")]
    ConnectionBroke(String),
    #[error("it redirects to another origin, which is not followed")]
    ForeignRedirect,
    #[error("it redirects more than {0} times")]
    TooManyRedirects(usize),
    #[error("it answered HTTP {0}")]
    Status(StatusCode),
    #[error("it answered HTTP {0}: it wants credentials, or other ones, in its headers")]
    WantsCredentials(StatusCode),
    #[error("{reason}: sign in at {link}")]
    SignInNeeded { link: String, reason: String },
    #[error("it takes a token, and none can be had now: {0}")]
    SignInFailed(String),
    #[error("it needs a sign-in")]
    NotSignedIn(Box<Challenge>),
    #[error("Callgate has no token that it accepts: {0}")]
    NoToken(String),
    #[error("it was too slow to take the request")]
    SendTimeout,
    #[error("it is too slow to open a new session")]
    RenewalTimeout,
    #[error("it has forgotten the session, and did not open another")]
    RenewalFailed,

    #[error("it does not speak HTTP+SSE at this URL")]
    NotSse,
    #[error("it speaks only HTTP+SSE")]
    OnlySse,
    #[error("it named no endpoint for messages")]
    NoEndpoint,
    #[error("its endpoint is on another origin")]
    ForeignEndpoint,
    #[error("it closed its stream")]
    StreamClosed,

    #[error("it closed the stream before the answer")]
    StreamClosedEarly,
    #[error(
        "it stalled in the middle of a large message, and others needed the memory (--max-buffered-bytes)"
    )]
    Stalled,
    #[error("its response held no answer")]
    NoAnswer,
    #[error("its answer is compressed, though it was asked for a plain one")]
    Compressed,
    #[error("its answer is larger than the limit of {0} bytes")]
    AnswerTooLarge(usize),
    #[error("its answer was refused: {0}")]
    InvalidAnswer(String),
    #[error("it refused {method}, with code {code}")]
    ListRefused { method: &'static str, code: i64 },
    #[error("its list is over the size limit, or {max_pages} pages")]
    ListTooLong { max_pages: usize },
}

impl Cause {
    /// Whether the server refused the credentials, so that only new ones are likely to help.
    pub fn wants_credentials(&self) -> bool {
        self.awaits_sign_in()
            || matches!(self, Self::WantsCredentials(_) | Self::NotSignedIn(_) | Self::NoToken(_))
    }

    /// Whether the server works again once a person has signed in, which the session is then told.
    pub fn awaits_sign_in(&self) -> bool {
        matches!(self, Self::SignInNeeded { .. } | Self::SignInFailed(_))
    }
}

impl Lost {
    /// A request that the server did not run.
    pub fn unsent(cause: Cause) -> Self {
        Self { cause, may_have_run: false }
    }

    /// A request that the server may have run.
    pub(crate) fn unanswered(cause: Cause) -> Self {
        Self { cause, may_have_run: true }
    }
}
