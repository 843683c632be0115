//! Matches what a server sends to the requests that are open.
//!
//! A client may reuse an id, even while it is open, so the server sees ids that never repeat. An answer can
//! then never be taken for that of another request, and slip past a filter or earn a refund.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use callgate_mcp::{Json, Message, Refusal, Role, code, key, method};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

/// A client's own id is kept while ids rise and stay below this, which every server can hold.
const MAX_KEPT_ID: u64 = 1 << 30;
/// How many of a server's own requests may wait for the client.
const MAX_ASKED: usize = 1024;
const PROGRESS_TOKEN: [&str; 2] = ["_meta", key::PROGRESS_TOKEN];
const SUBSCRIPTION_ID: [&str; 2] = ["_meta", key::SUBSCRIPTION_ID];

/// What becomes of a request.
#[derive(Debug)]
pub enum Event {
    /// A notification or a request from the server that belongs to it.
    Related(Message),
    /// Its answer, under the client's id.
    Answer(Message),
    /// There will be no answer.
    Lost(Lost),
    /// The server closed this subscription, with this notification.
    Closed(Message),
}

/// Why a request has no answer.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Lost {
    /// What happened, for the client.
    pub cause: String,
    /// False only if the server provably never received the request.
    pub may_have_run: bool,
}

/// Something from the server. Nothing more is read from it until this is dropped, which keeps its messages
/// in order and passes a slow client's pace on to it.
#[derive(Debug)]
pub struct Delivery<T> {
    /// What came.
    pub item: T,
    _turn: Option<OwnedSemaphorePermit>,
}

/// One open request. Once it is dropped, whatever else comes for the request is discarded.
pub struct Exchange {
    board: Arc<Board>,
    pub(crate) id: u64,
    events: mpsc::UnboundedReceiver<Box<Delivery<Event>>>,
}

pub(crate) struct Board {
    state: Mutex<State>,
    /// Where messages go that belong to no request. [`Turns`] bounds this queue, and the exchanges' too.
    unrelated: mpsc::UnboundedSender<Delivery<Message>>,
}

#[derive(Default)]
struct State {
    next_id: u64,
    open: HashMap<u64, Open>,
    progress_tokens: HashMap<Json, u64>,
    asked: HashSet<Json>,
    closed: Option<String>,
}

struct Open {
    client_id: Json,
    /// As the client knows it, and as the server does.
    progress_token: Option<(Json, Json)>,
    is_subscription: bool,
    events: mpsc::UnboundedSender<Box<Delivery<Event>>>,
}

/// Lets one reader have one delivery outstanding.
pub(crate) struct Turns(Arc<Semaphore>);

impl Lost {
    pub(crate) fn unsent(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), may_have_run: false }
    }

    pub(crate) fn unanswered(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), may_have_run: true }
    }
}

impl<T> Delivery<T> {
    /// The item, and an empty delivery that holds the server back in its place.
    pub fn split(self) -> (T, Delivery<()>) {
        (self.item, Delivery { item: (), _turn: self._turn })
    }

    /// The same delivery with another item.
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Delivery<U> {
        Delivery { item: change(self.item), _turn: self._turn }
    }
}

impl Turns {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Semaphore::new(1)))
    }

    pub(crate) async fn next(&self) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.0).acquire_owned().await.ok()
    }
}

impl Board {
    pub(crate) fn new(unrelated: mpsc::UnboundedSender<Delivery<Message>>) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), unrelated })
    }

    /// Opens an exchange, and gives the request as the server must see it.
    pub(crate) fn open(self: &Arc<Self>, mut request: Message) -> Result<(Exchange, Message), Lost> {
        let client_id = request.id().cloned().unwrap_or_else(Json::null);
        let token =
            request.at(&PROGRESS_TOKEN).filter(|token| token.text().len() <= 1024).map(|t| t.detached());
        let is_subscription = request.method() == method::LISTEN;
        let (events, receiver) = mpsc::unbounded_channel();

        let mut state = self.state.lock();
        if let Some(cause) = &state.closed {
            return Err(Lost::unsent(cause));
        }
        let id = client_id
            .as_u64()
            .filter(|id| (state.next_id..MAX_KEPT_ID).contains(id))
            .unwrap_or(state.next_id);
        state.next_id = id + 1;
        let progress_token = token.map(|own| {
            let taken = state.progress_tokens.contains_key(&own);
            let sent = if taken { Json::string(&format!("callgate-{id}")) } else { own.clone() };
            state.progress_tokens.insert(sent.clone(), id);
            (own, sent)
        });
        state
            .open
            .insert(id, Open { client_id, progress_token: progress_token.clone(), is_subscription, events });
        drop(state);

        if let Some((_, sent)) = progress_token.filter(|(own, sent)| own != sent) {
            request = request.with_at(&PROGRESS_TOKEN, sent);
        }
        Ok((Exchange { board: Arc::clone(self), id, events: receiver }, request.with_id(&id.into())))
    }

    /// Hands a server's message on. Where the server is owed an error instead, that is returned.
    pub(crate) async fn dispatch(&self, message: Result<Message, Refusal>, turns: &Turns) -> Option<Message> {
        let turn = turns.next().await;
        let mut state = self.state.lock();
        let message = match message {
            Ok(message) => message,
            Err(refusal) if refusal.role == Role::Request => return Some(refusal.to_error()),
            Err(refusal) => {
                let lost = Lost::unanswered(format!("the server's answer was refused: {refusal}"));
                state.close(as_id(refusal.id.as_ref()?)?)?.send(Event::Lost(lost), turn);
                return None;
            }
        };
        let unrelated = match (message.role(), message.id()) {
            (Role::Request, Some(id)) if state.asked.len() >= MAX_ASKED => {
                let cause = format!("more than {MAX_ASKED} requests are waiting for the client");
                return Some(Message::error(Some(id), code::INTERNAL_ERROR, &cause));
            }
            (Role::Request, Some(id)) => {
                state.asked.insert(id.clone());
                message
            }
            (_, Some(id)) => {
                let open = state.close(as_id(id)?)?;
                drop(state);
                open.send(Event::Answer(open.restore_answer(message)), turn);
                return None;
            }
            (_, None) => match state.route(message) {
                Route::To(id, event) => {
                    state.open.get(&id)?.send(event, turn);
                    return None;
                }
                Route::Unrelated(message) => message,
                Route::Nowhere => return None,
            },
        };
        _ = self.unrelated.send(Delivery { item: unrelated, _turn: turn });
        None
    }

    /// Whether the server is waiting for an answer with this id. It is true once for each request.
    pub(crate) fn take_asked(&self, id: &Json) -> bool {
        self.state.lock().asked.remove(id)
    }

    pub(crate) fn fail(&self, id: u64, lost: Lost) {
        if let Some(open) = self.state.lock().close(id) {
            open.send(Event::Lost(lost), None);
        }
    }

    /// Fails every open request, and every later one.
    pub(crate) fn close(&self, cause: &str) {
        let mut state = self.state.lock();
        state.closed.get_or_insert_with(|| cause.into());
        state.progress_tokens.clear();
        state.open.drain().for_each(|(_, open)| open.send(Event::Lost(Lost::unanswered(cause)), None));
    }
}

enum Route {
    To(u64, Event),
    Unrelated(Message),
    Nowhere,
}

impl State {
    fn close(&mut self, id: u64) -> Option<Open> {
        let open = self.open.remove(&id)?;
        if let Some((_, sent)) = &open.progress_token {
            self.progress_tokens.remove(sent);
        }
        Some(open)
    }

    fn route(&mut self, message: Message) -> Route {
        if message.method() == method::CANCELLED
            && let Some(id) = message.at(&["requestId"])
        {
            if self.asked.remove(&id) {
                return Route::Unrelated(message);
            }
            return self.subscription(&id).map_or(Route::Nowhere, |(id, open)| {
                let message =
                    open.restore_subscription(message).with_at(&["requestId"], open.client_id.clone());
                Route::To(id, Event::Closed(message))
            });
        }
        if let Some(id) = message.at(&SUBSCRIPTION_ID) {
            let to =
                |(id, open): (u64, &Open)| Route::To(id, Event::Related(open.restore_subscription(message)));
            return self.subscription(&id).map_or(Route::Nowhere, to);
        }
        if message.method() == method::PROGRESS
            && let Some(id) =
                message.at(&[key::PROGRESS_TOKEN]).and_then(|token| self.progress_tokens.get(&token))
            && let Some((own, _)) = self.open.get(id).and_then(|open| open.progress_token.clone())
        {
            return Route::To(*id, Event::Related(message.with_at(&[key::PROGRESS_TOKEN], own)));
        }
        Route::Unrelated(message)
    }

    fn subscription(&self, id: &Json) -> Option<(u64, &Open)> {
        let id = as_id(id)?;
        Some((id, self.open.get(&id).filter(|open| open.is_subscription)?))
    }
}

impl Open {
    fn send(&self, event: Event, turn: Option<OwnedSemaphorePermit>) {
        _ = self.events.send(Box::new(Delivery { item: event, _turn: turn }));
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

impl Exchange {
    /// Waits for the next event. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Delivery<Event> {
        let ended = || Delivery { item: Event::Lost(Lost::unanswered("the request has ended")), _turn: None };
        self.events.recv().await.map_or_else(ended, |delivery| *delivery)
    }

    /// Discards what has come and what will, so that none of it holds the server back.
    pub(crate) fn abandon(&mut self) {
        self.board.state.lock().close(self.id);
        self.events.close();
        while self.events.try_recv().is_ok() {}
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.abandon();
    }
}
