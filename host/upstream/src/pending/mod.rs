//! Matches what a server sends to the requests that are open.
//!
//! A client may reuse an id, even while it is open, so the server sees ids that never repeat. An answer can
//! then never be taken for that of another request, and slip past a filter or earn a refund.

mod route;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use callgate_mcp::{Bounds, Frame, Incoming, Json, Message, Refusal, Role, code, key, method, printable};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::route::Route;
pub(crate) use self::route::Stream;
use crate::event::{Delivery, Event, Inbox, Lost, Turn};
use crate::exchange::Exchange;

/// A client's own id is kept while ids rise and stay below this, which every server can hold.
const MAX_KEPT_ID: u64 = 1 << 30;
/// How many of a server's own requests may wait for the client.
const MAX_ASKED: usize = 1024;
const MAX_TOKEN_BYTES: usize = 1024;
const PROGRESS_TOKEN: [&str; 2] = ["_meta", key::PROGRESS_TOKEN];
const SUBSCRIPTION_ID: [&str; 2] = ["_meta", key::SUBSCRIPTION_ID];

/// Each stream has one delivery outstanding at most, which bounds this queue.
type Events = mpsc::UnboundedSender<Box<Delivery<Event>>>;

pub(crate) struct PendingRequests {
    state: Mutex<State>,
    pub(crate) inbox: Inbox,
    pub(crate) bounds: Bounds,
    /// Cancelled once nothing more can come from the server.
    pub(crate) ended: CancellationToken,
    /// Rises whenever the server's tools may have changed.
    pub(crate) tools_epoch: AtomicU64,
}

/// Whose request it is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Asker {
    Client,
    /// Only the answer is wanted. What else comes with it is unrelated.
    Callgate,
}

#[derive(Default)]
struct State {
    next_id: u64,
    /// Where ids come from instead, if other links use the same session of the server.
    shared_ids: Option<Arc<AtomicU64>>,
    open: BTreeMap<u64, Open>,
    progress_tokens: HashMap<Json, u64>,
    asked: HashSet<Json>,
    closed: Option<String>,
}

struct Open {
    client_id: Json,
    asker: Asker,
    /// As the client knows it, and as the server does.
    progress_token: Option<(Json, Json)>,
    is_subscription: bool,
    /// Whether a server's log messages and requests are likely to be about a request such as this.
    causes_talk: bool,
    events: Events,
}

impl PendingRequests {
    pub(crate) fn new(inbox: Inbox, bounds: Bounds) -> Arc<Self> {
        let (state, ended, tools_epoch) = Default::default();
        Arc::new(Self { state, inbox, bounds, ended, tools_epoch })
    }

    pub(crate) fn draw_ids_from(&self, ids: Arc<AtomicU64>) {
        self.state.lock().shared_ids = Some(ids);
    }

    /// Opens an exchange, and gives the request as the server must see it.
    pub(crate) fn open(
        self: &Arc<Self>,
        mut request: Message,
        asker: Asker,
    ) -> Result<(Exchange, Message), Lost> {
        let client_id = request.id().cloned().unwrap_or_else(Json::null);
        let meta = request.at(&["_meta"]);
        let in_meta = |key| meta.as_ref().and_then(|meta| meta.get(key));
        let token = in_meta(key::PROGRESS_TOKEN).filter(|token| token.text().len() <= MAX_TOKEN_BYTES);
        let modern = in_meta(key::PROTOCOL_VERSION).is_some();
        let is_subscription = request.method() == method::LISTEN;
        let causes_talk =
            if modern { in_meta(key::LOG_LEVEL).is_some() } else { request.method() != method::PING };
        if asker == Asker::Client && request.method() == method::LIST_TOOLS {
            self.tools_may_have_changed();
        }
        let (events, receiver) = mpsc::unbounded_channel();

        let mut state = self.state.lock();
        if let Some(cause) = &state.closed {
            return Err(Lost::unsent(cause));
        }
        let id = match &state.shared_ids {
            Some(ids) => ids.fetch_add(1, Ordering::Relaxed),
            None => client_id
                .as_u64()
                .filter(|id| (state.next_id..MAX_KEPT_ID).contains(id))
                .unwrap_or(state.next_id),
        };
        state.next_id = id + 1;
        let progress_token = token.map(|own| {
            let (own, taken) = (own.detached(), state.progress_tokens.contains_key(&own));
            let sent = if taken { Json::string(&format!("callgate-{id}")) } else { own.clone() };
            state.progress_tokens.insert(sent.clone(), id);
            (own, sent)
        });
        let renamed = progress_token.clone().filter(|(own, sent)| own != sent);
        let causes_talk = causes_talk && !is_subscription && asker == Asker::Client;
        state
            .open
            .insert(id, Open { client_id, asker, progress_token, is_subscription, causes_talk, events });
        drop(state);

        if let Some((_, sent)) = renamed {
            request = request.with_at(&PROGRESS_TOKEN, sent);
        }
        Ok((Exchange::new(Arc::clone(self), id, modern, receiver), request.with_id(&id.into())))
    }

    /// The messages in a frame. What is no message is logged, and kept only if someone may be waiting on it.
    pub(crate) fn read(&self, frame: Frame) -> Vec<Result<Message, Refusal>> {
        let start = match &frame {
            Frame::Whole(bytes) => bytes.get(..200).unwrap_or(bytes).to_vec(),
            Frame::Oversized(_) => Vec::new(),
        };
        let mut messages = Incoming::from_server(frame, self.bounds).into_messages();
        messages.retain(|message| {
            let Err(refusal) = message else { return true };
            let (server, start) = (&self.inbox.server, String::from_utf8_lossy(&start));
            tracing::warn!(
                "{server} sent no MCP message ({}): {}",
                printable(&refusal.cause),
                printable(&start)
            );
            refusal.is_attempt && refusal.id.is_some()
        });
        messages
    }

    /// Hands a server's message on. Where the server is owed an error instead, that is returned.
    pub(crate) fn dispatch(
        &self,
        message: Result<Message, Refusal>,
        stream: Stream,
        turn: Turn,
    ) -> Option<Message> {
        let message = match message {
            Ok(message) => message,
            Err(refusal) if refusal.role == Role::Request => return Some(refusal.to_error()),
            Err(refusal) => {
                self.fail(
                    as_id(refusal.id.as_ref()?)?,
                    Lost::unanswered(format!("its answer was refused: {refusal}")),
                );
                return None;
            }
        };
        if message.method() == method::TOOLS_CHANGED || message.error_code() == Some(code::HEADER_MISMATCH) {
            self.tools_may_have_changed();
        }
        let mut state = self.state.lock();
        let route = match (message.role(), message.id()) {
            (Role::Request, Some(id)) if state.asked.len() >= MAX_ASKED => {
                let cause = format!("more than {MAX_ASKED} requests are waiting for the client");
                return Some(Message::error(Some(id), code::INTERNAL_ERROR, &cause));
            }
            (Role::Request, Some(id)) => {
                state.asked.insert(id.clone());
                state.route_by_stream(message, stream)
            }
            (_, Some(id)) => {
                let open = state.close(as_id(id)?)?;
                drop(state);
                open.send(Event::Answer(open.restore_answer(message)), turn);
                return None;
            }
            (_, None) => state.route(message, stream),
        };
        match route {
            Route::To(id, event) => state.open.get(&id)?.send(event, turn),
            Route::Unrelated(message) => self.inbox.put(message, turn),
            Route::Nowhere => {}
        }
        None
    }

    /// Whether the server is waiting for an answer with this id. It is true once for each request.
    pub(crate) fn take_asked(&self, id: &Json) -> bool {
        self.state.lock().asked.remove(id)
    }

    /// Whether a request still waits for its answer.
    pub(crate) fn is_open(&self, id: u64) -> bool {
        self.state.lock().open.contains_key(&id)
    }

    pub(crate) fn forget(&self, id: u64) {
        self.state.lock().close(id);
    }

    pub(crate) fn fail(&self, id: u64, lost: Lost) {
        if let Some(open) = self.state.lock().close(id) {
            open.send(Event::Lost(lost), None);
        }
    }

    /// Fails every open request and every later one, and stops the reading.
    pub(crate) fn end(&self, cause: &str) {
        let mut state = self.state.lock();
        state.closed.get_or_insert_with(|| cause.into());
        state.progress_tokens.clear();
        for open in std::mem::take(&mut state.open).into_values() {
            open.send(Event::Lost(Lost::unanswered(cause)), None);
        }
        self.ended.cancel();
    }

    pub(crate) fn tools_may_have_changed(&self) {
        self.tools_epoch.fetch_add(1, Ordering::Relaxed);
    }
}

impl State {
    fn close(&mut self, id: u64) -> Option<Open> {
        let open = self.open.remove(&id)?;
        if let Some((_, sent)) = &open.progress_token {
            self.progress_tokens.remove(sent);
        }
        Some(open)
    }
}

impl Open {
    fn send(&self, event: Event, turn: Turn) {
        _ = self.events.send(Box::new(Delivery::new(event, turn)));
    }

    fn restore_answer(&self, answer: Message) -> Message {
        let answer = if self.is_subscription { self.restore_subscription(answer) } else { answer };
        answer.with_id(&self.client_id)
    }

    fn restore_subscription(&self, message: Message) -> Message {
        match message.at(&SUBSCRIPTION_ID) {
            Some(id) if id != self.client_id => message.with_at(&SUBSCRIPTION_ID, self.client_id.clone()),
            _ => message,
        }
    }
}

/// Some servers echo 7 as `7.0` or `"7"`.
fn as_id(id: &Json) -> Option<u64> {
    let text = id.text().trim_matches('"');
    text.strip_suffix(".0").unwrap_or(text).parse().ok()
}
