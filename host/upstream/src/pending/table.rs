//! The table of open requests, which finds the one that a server's message is about.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use callgate_mcp::{Json, Message, Role, key, method};
use tokio::sync::mpsc::UnboundedSender;

use crate::event::{Delivery, Event, Turn};
use crate::lost::Cause;

const SUBSCRIPTION_ID: [&str; 2] = ["_meta", key::SUBSCRIPTION_ID];

#[derive(Default)]
pub(super) struct Table {
    pub(super) next_id: u64,
    /// Where ids come from instead, if other replicas use the same session of the server.
    pub(super) shared_ids: Option<Arc<AtomicU64>>,
    /// The open requests, by the id that the server knows.
    pub(super) open: BTreeMap<u64, Open>,
    /// The id of the request that each progress token was sent with.
    pub(super) progress_tokens: HashMap<Json, u64>,
    /// The ids of the server's own requests that the client has yet to answer.
    pub(super) asked: HashSet<Json>,
    pub(super) has_asked: bool,
    /// Why no more requests can be opened.
    pub(super) closed: Option<Cause>,
    /// Where an adapter takes the messages that name no request. Each stream has one outstanding at most.
    pub(super) diverted: Option<UnboundedSender<Box<Delivery<Message>>>>,
}

/// A request that waits for the server's answer.
pub(super) struct Open {
    pub(super) client_id: Json,
    pub(super) asker: Asker,
    /// The token as the client knows it, and as the server does.
    pub(super) progress_token: Option<(Json, Json)>,
    pub(super) is_subscription: bool,
    /// Whether the server's log messages and requests on a shared stream may be about this request.
    pub(super) may_cause_messages: bool,
    pub(super) events: UnboundedSender<Box<Delivery<Event>>>,
}

/// Whose request it is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Asker {
    Client,
    /// Callgate wants only the answer, so whatever else comes with it counts as unrelated.
    Callgate,
}

/// On which stream a message came.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    /// The only one, which does not say what a message belongs to.
    Shared,
    /// The one for this request.
    Of(u64),
    /// The one for what belongs to no request.
    Standalone,
}

pub(super) enum Route {
    To(u64, Event),
    Unrelated(Message),
    Nowhere,
}

impl Table {
    pub(super) fn close(&mut self, id: u64) -> Option<Open> {
        let open = self.open.remove(&id)?;
        if let Some((_, sent)) = &open.progress_token {
            self.progress_tokens.remove(sent);
        }
        Some(open)
    }

    /// Routes a notification by the ids and tokens in it, or else by its stream.
    pub(super) fn route(&mut self, message: Message, stream: Stream) -> Route {
        if message.method() == method::CANCELLED
            && let Some(id) = message.at(&["requestId"])
        {
            if self.asked.remove(&id) {
                return self.route_by_stream(message, stream);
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
        self.route_by_stream(message, stream)
    }

    /// On a shared stream, a log message or a request goes to the newest request that may have caused it,
    /// because an HTTP client may have no other stream open to receive it.
    pub(super) fn route_by_stream(&self, message: Message, stream: Stream) -> Route {
        let owner = match stream {
            Stream::Of(id) => self.open.get_key_value(&id).filter(|(_, open)| open.asker == Asker::Client),
            Stream::Shared if self.diversion().is_some() => None,
            Stream::Shared if message.role() == Role::Request || message.method() == method::LOG => {
                self.open.iter().rfind(|(_, open)| open.may_cause_messages)
            }
            _ => None,
        };
        match owner {
            Some((id, _)) => Route::To(*id, Event::Related(message)),
            None => Route::Unrelated(message),
        }
    }

    pub(super) fn diversion(&self) -> Option<&UnboundedSender<Box<Delivery<Message>>>> {
        self.diverted.as_ref().filter(|sender| !sender.is_closed())
    }

    fn subscription(&self, id: &Json) -> Option<(u64, &Open)> {
        let id = as_id(id)?;
        Some((id, self.open.get(&id).filter(|open| open.is_subscription)?))
    }
}

impl Open {
    pub(super) fn send(&self, event: Event, turn: Turn) {
        _ = self.events.send(Box::new(Delivery::new(event, turn)));
    }

    pub(super) fn restore_answer(&self, answer: Message) -> Message {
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
pub(super) fn as_id(id: &Json) -> Option<u64> {
    let text = id.text().trim_matches('"');
    text.strip_suffix(".0").unwrap_or(text).parse().ok()
}
