//! The HTTP transports: Streamable HTTP in both eras, and the HTTP+SSE of 2024.

mod answers;
mod old;
mod outgoing;
mod shared_session;

use std::sync::Arc;
use std::time::Duration;

use callgate_mcp::{Message, Role, code, method, printable};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use url::Url;

use self::answers::{Rejection, settle};
use self::outgoing::SESSION_ID;
use crate::event::Lost;
use crate::exchange::Exchange;
use crate::link::{Extras, detached};
use crate::pending::{Asker, PendingRequests};
use crate::shared_session::SharedSessionEntry;
use crate::web::{Address, Departure, Web};

/// How long a server has to take a message that it need not answer.
const SEND_TIMEOUT: Duration = Duration::from_secs(30);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// Where an HTTP server is, and what it is sent.
pub struct Remote {
    /// Used exactly as it is.
    pub url: Url,
    /// Sent with every request.
    pub headers: HeaderMap,
    /// Copied from the client's request.
    pub forward: Vec<HeaderName>,
    /// Whether it is known to speak HTTP+SSE. Otherwise that is found out by trying.
    pub sse: bool,
}

pub(crate) struct Http {
    pending: Arc<PendingRequests>,
    web: Arc<Web>,
    remote: Arc<Remote>,
    /// Set if other replicas may serve the same session.
    shared_entry: Option<SharedSessionEntry>,
    state: Mutex<State>,
    /// Held during a handshake, since what follows needs the session that it opens.
    handshaking: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    /// Where the server is: at its URL, unless a redirect has said otherwise.
    home: Option<Arc<Address>>,
    /// Under HTTP+SSE, where messages are posted.
    endpoint: Option<Arc<Address>>,
    session: Option<HeaderValue>,
    version: Option<HeaderValue>,
    handshake: Option<(Message, Extras)>,
    /// The stream of unrelated messages is read while this lives.
    listening: Option<DropGuard>,
}

impl Http {
    pub(crate) fn new(
        pending: Arc<PendingRequests>,
        web: Arc<Web>,
        remote: Arc<Remote>,
        shared_entry: Option<SharedSessionEntry>,
    ) -> Arc<Self> {
        if let Some(shared_entry) = &shared_entry {
            pending.draw_ids_from(Arc::clone(&shared_entry.shared_session.ids));
        }
        Arc::new(Self {
            pending,
            web,
            remote,
            shared_entry,
            state: Mutex::default(),
            handshaking: tokio::sync::Mutex::default(),
        })
    }

    /// Returns once the request is on a connection, or has failed. The rest comes through the pending.
    pub(crate) async fn request(
        self: &Arc<Self>,
        exchange: &mut Exchange,
        request: Message,
        extras: &Extras,
    ) {
        let id = exchange.id;
        let (http, extras, (departure, departed)) = (Arc::clone(self), extras.clone(), oneshot::channel());
        exchange.carry(async move {
            match http.carry(id, &request, &extras, Some(departure)).await {
                Ok(()) => {}
                Err(Rejection::Lost(lost)) => http.pending.fail(id, lost),
                Err(Rejection::Status { error, .. }) => {
                    _ = http.pending.dispatch(
                        Ok(error.with_id(&id.into())),
                        crate::pending::Stream::Of(id),
                        None,
                    )
                }
            }
        });
        _ = exchange.until(departed).await;
    }

    async fn carry(
        self: &Arc<Self>,
        id: u64,
        request: &Message,
        extras: &Extras,
        departure: Departure,
    ) -> Result<(), Rejection> {
        if request.is_modern() {
            if self.remote.sse {
                let error = Message::error(None, code::METHOD_NOT_FOUND, "The server speaks only HTTP+SSE.");
                return Err(Rejection::Status { status: StatusCode::NOT_FOUND, error });
            }
            return self.attempt(id, request, extras, departure).await;
        }
        let handshaking = self.handshaking.lock().await;
        if request.method() == method::INITIALIZE {
            return Box::pin(self.shake_hands(id, request, extras, departure)).await;
        }
        self.follow();
        let session = self.state.lock().session.clone();
        drop(handshaking);
        match self.attempt(id, request, extras, departure).await {
            // The server turned the request away unread, so sending it again cannot run it twice.
            Err(rejection) if session.is_some() && rejection.is_of_session() => {
                self.renew_apart(session).await.unwrap_or_else(|_| Err(Lost::unsent("it is stopping")))?;
                self.attempt(id, request, extras, None).await
            }
            outcome => outcome,
        }
    }

    async fn attempt(
        self: &Arc<Self>,
        id: u64,
        request: &Message,
        extras: &Extras,
        departure: Departure,
    ) -> Result<(), Rejection> {
        let response = self.accepted(self.post(request, extras, departure).await?).await?;
        if request.method() == method::INITIALIZE {
            self.state.lock().session = response.headers().get(SESSION_ID).and_then(detached);
        }
        if !request.is_modern() && self.state.lock().endpoint.is_some() {
            let settled = timeout(SEND_TIMEOUT, settle(response)).await;
            return Ok(settled.map_err(|_| Lost::unanswered("it was too slow to take the request"))?);
        }
        Ok(self.read_answer(id, request, extras, response).await?)
    }

    async fn shake_hands(
        self: &Arc<Self>,
        id: u64,
        request: &Message,
        extras: &Extras,
        departure: Departure,
    ) -> Result<(), Rejection> {
        let is_old = {
            let mut state = self.state.lock();
            (state.session, state.version, state.listening) = (None, None, None);
            state.handshake = Some((request.clone(), extras.detached()));
            state.endpoint.is_some()
        };
        if self.remote.sse && !is_old {
            self.open_old_stream(extras).await?;
        }
        match self.attempt(id, request, extras, departure).await {
            Err(rejection) if !self.remote.sse && !is_old && rejection.may_be_of_transport() => {
                self.open_old_stream(extras).await.map_err(|_| rejection)?;
                self.attempt(id, request, extras, None).await
            }
            outcome => outcome,
        }
    }

    /// As a task, so that a request which is cancelled leaves no half-made session behind.
    fn renew_apart(self: &Arc<Self>, stale: Option<HeaderValue>) -> JoinHandle<Result<(), Lost>> {
        let http = Arc::clone(self);
        tokio::spawn(async move {
            let renewed =
                http.pending.ended.run_until_cancelled(timeout(SEND_TIMEOUT, http.renew(stale))).await;
            renewed
                .and_then(Result::ok)
                .unwrap_or_else(|| Err(Lost::unsent("it is too slow to open a new session")))
        })
    }

    /// Opens a new session in place of one that the server has forgotten, unless that has been done already.
    async fn renew(self: &Arc<Self>, stale: Option<HeaderValue>) -> Result<(), Lost> {
        let _handshaking = self.handshaking.lock().await;
        self.follow();
        let handshake = Some(self.state.lock())
            .filter(|state| state.session == stale)
            .and_then(|state| state.handshake.clone());
        let Some((request, extras)) = handshake else { return Ok(()) };
        tracing::info!("{} has forgotten its session, so a new one is opened", self.pending.inbox.server);
        let (exchange, request) = self.pending.open(request, Asker::Callgate)?;
        let renewed = self.attempt(exchange.id, &request, &extras, None).await.is_ok()
            && exchange.answer().await.is_ok_and(|answer| answer.role() == Role::Result);
        if !renewed {
            self.state.lock().session = stale;
            return Err(Lost::unsent("it has forgotten the session, and did not open another"));
        }
        self.deliver(&Message::notification(method::INITIALIZED, None), &extras).await;
        self.pending.tools_may_have_changed();
        self.pending.inbox.put(Message::notification(method::TOOLS_CHANGED, None), None);
        Ok(())
    }

    pub(crate) async fn send(self: &Arc<Self>, message: &Message, extras: &Extras) {
        // A server may ask something of the client before it answers the handshake.
        if !message.is_response() {
            drop(self.handshaking.lock().await);
        }
        self.deliver(message, extras).await;
    }

    async fn deliver(self: &Arc<Self>, message: &Message, extras: &Extras) {
        let posted = async {
            settle(self.accepted(self.post(message, extras, None).await?).await?).await;
            Ok::<_, Rejection>(())
        };
        if let Ok(Err(rejection)) = timeout(SEND_TIMEOUT, posted).await {
            tracing::debug!(
                "{} did not take a message: {}",
                self.pending.inbox.server,
                printable(&rejection.to_string())
            );
        }
        let mut state = self.state.lock();
        if message.method() == method::INITIALIZED && state.endpoint.is_none() {
            let stop = self.pending.ended.child_token();
            state.listening = Some(stop.clone().drop_guard());
            self.listen_until(
                stop,
                state.handshake.as_ref().map_or_else(|| extras.detached(), |(_, kept)| kept.clone()),
            );
        }
    }

    fn listen_until(self: &Arc<Self>, stop: CancellationToken, extras: Extras) {
        let http = Arc::clone(self);
        tokio::spawn(async move {
            let session = http.state.lock().session.clone();
            if stop.run_until_cancelled(Box::pin(http.listen(&extras))).await == Some(true)
                && session.is_some()
            {
                http.renew_apart(session);
            }
        });
    }

    pub(crate) async fn close(self: &Arc<Self>) {
        self.pending.end("the session has ended");
        if self.is_kept() {
            return;
        }
        self.follow();
        let extras = Some(self.state.lock())
            .filter(|state| state.session.is_some())
            .and_then(|state| state.handshake.clone());
        if let Some((_, extras)) = extras {
            _ = timeout(CLOSE_TIMEOUT, self.call(Method::DELETE, || self.headers(None, &extras), None, None))
                .await;
        }
    }
}
