//! Keeps one `subscriptions/listen` open for all that a legacy session expects to hear.

use std::time::Duration;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Json, Message, code, method};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::listen::{Failure, Filter, Listener, Listening};
use crate::adapter::InnerRequest;
use crate::lost::{Cause, Lost};

const MAX_RESOURCES: usize = 1000;
/// How long the handshake waits for the subscription, so that a change caused by the first call is not missed.
const START_TIMEOUT: Duration = Duration::from_secs(2);
const CHANGE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Subscriptions {
    listener: Listener,
    /// Held while the subscription is replaced, so that changes apply in order.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` before the handshake.
    filter: Option<Filter>,
    listening: Option<Listening>,
}

impl Subscriptions {
    pub(super) fn new(listener: Listener) -> Self {
        Self { listener, state: Mutex::default() }
    }

    /// Listens for changes of the lists that the handshake's answer promises. `params` name the client.
    pub(super) async fn start(&self, params: Json, hello: &Message, headers: &ClientHeaders) {
        let mut state = self.state.lock().await;
        self.move_to(&mut state, Filter::of_lists(params, hello), headers).await;
    }

    /// Answers `resources/subscribe` or `resources/unsubscribe`.
    pub(super) async fn change(&self, request: &Message, headers: &ClientHeaders) -> Result<Message, Lost> {
        let refuse = |code, cause: &str| Ok(Message::error(None, code, cause));
        let Some(uri) = request.at(&["uri"]).and_then(|uri| Some(uri.as_str()?.into_owned())) else {
            return refuse(code::INVALID_PARAMS, "A subscription needs a uri that is a string.");
        };
        let mut state = self.state.lock().await;
        let Some(mut filter) = state.filter.clone() else {
            return refuse(code::INVALID_REQUEST, "A subscription needs the initialize handshake first.");
        };
        if request.method() == method::UNSUBSCRIBE {
            if filter.resources.remove(&uri) {
                self.move_to(&mut state, filter, headers).await;
            }
        } else if filter.resources.insert(uri.clone()) {
            if filter.resources.len() > MAX_RESOURCES {
                let cause = format!("A session may subscribe to {MAX_RESOURCES} resources of this server.");
                return refuse(code::INVALID_PARAMS, &cause);
            }
            let opened = timeout(CHANGE_TIMEOUT, self.listener.open(&filter, headers)).await;
            match opened.map_err(|_| Lost::unanswered(Cause::SendTimeout))? {
                Ok((stream, agreed)) if agreed.resources.contains(&uri) => {
                    self.replace(&mut state, filter, Some(stream)).await;
                }
                Ok(_) => {
                    return refuse(code::INVALID_PARAMS, "The server sends no updates of this resource.");
                }
                Err(Failure::Refused(error)) => return Ok(*error),
                Err(Failure::Lost(lost)) => return Err(lost),
            }
        }
        Ok(Message::result(&Json::null(), Json::empty_object()))
    }

    /// Moves to a filter that needs no consent from the server. If that fails now, it is tried again later.
    async fn move_to(&self, state: &mut State, filter: Filter, headers: &ClientHeaders) {
        let mut stream = None;
        if !filter.is_empty() {
            let opened = timeout(START_TIMEOUT, self.listener.open(&filter, headers)).await;
            stream = opened.ok().and_then(Result::ok).map(|(stream, _)| stream);
        }
        self.replace(state, filter, stream).await;
    }

    /// The new subscription is open before the old one ends, so that no notification falls between them.
    async fn replace(&self, state: &mut State, filter: Filter, stream: Option<InnerRequest>) {
        let listening = (!filter.is_empty()).then(|| self.listener.spawn(filter.clone(), stream));
        let old = std::mem::replace(state, State { filter: Some(filter), listening });
        if let Some(listening) = old.listening {
            listening.finish().await;
        }
    }

    /// Notes that the server has taken the session's credentials.
    pub(super) fn accepted(&self) {
        self.listener.accepted.notify_waiters();
    }
}
