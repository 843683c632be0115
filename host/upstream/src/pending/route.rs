//! Finds the open request that a server's notification or request is about.

use callgate_mcp::{Json, Message, Role, key, method};

use super::{Asker, Open, SUBSCRIPTION_ID, State, as_id};
use crate::event::Event;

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

impl State {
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

    /// An HTTP client may have no stream open but its requests', so on a shared stream the newest is the guess.
    pub(super) fn route_by_stream(&self, message: Message, stream: Stream) -> Route {
        let owner = match stream {
            Stream::Of(id) => self.open.get_key_value(&id).filter(|(_, open)| open.asker == Asker::Client),
            Stream::Shared if message.role() == Role::Request || message.method() == method::LOG => {
                self.open.iter().rfind(|(_, open)| open.causes_talk)
            }
            _ => None,
        };
        match owner {
            Some((id, _)) => Route::To(*id, Event::Related(message)),
            None => Route::Unrelated(message),
        }
    }

    fn subscription(&self, id: &Json) -> Option<(u64, &Open)> {
        let id = as_id(id)?;
        Some((id, self.open.get(&id).filter(|open| open.is_subscription)?))
    }
}
