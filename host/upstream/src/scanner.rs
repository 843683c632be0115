//! The client that a scan uses. It can greet a server and read its lists, and can call nothing.

use std::sync::Arc;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Era, Json, List, Message, Role, method};

use crate::child::Child;
use crate::link::Link;
use crate::lists;
use crate::lost::Lost;
use crate::upstream::Upstream;

/// Talks to one server on Callgate's own behalf, with no client behind it.
pub struct Scanner(Arc<Link>);

impl Scanner {
    /// Talks to a child that the caller runs and stops.
    pub fn of_child(child: &Child) -> Self {
        Self(Arc::clone(&child.link))
    }

    /// Talks to a server once it is up, for as long as `upstream` lives.
    pub async fn of_upstream(upstream: &Upstream) -> Result<Self, Lost> {
        Ok(Self(Arc::clone(&upstream.up(Era::default(), &ClientHeaders::default()).await?.link)))
    }

    /// Sends `initialize` and returns the answer. After a result, it also sends `notifications/initialized`.
    pub async fn initialize(&self, params: Json) -> Result<Message, Lost> {
        let headers = ClientHeaders::default();
        let answer = self.0.ask(method::INITIALIZE, params, &headers).await?;
        if answer.role() == Role::Result {
            _ = self.0.send(&Message::notification(method::INITIALIZED, None), &headers).await;
        }
        Ok(answer)
    }

    /// Sends `server/discover` and returns the answer.
    pub async fn discover(&self, params: Json) -> Result<Message, Lost> {
        self.0.ask(method::DISCOVER, params, &ClientHeaders::default()).await
    }

    /// Returns the items on every page of a list, asked for in the revision of the request `like`.
    pub async fn list(&self, list: List, like: &Message) -> Result<Vec<Json>, Lost> {
        lists::read(&self.0, list.method(), list.field(), like, &ClientHeaders::default()).await
    }

    /// Sends the answer to a request that the server made. Any other message is dropped.
    pub async fn respond(&self, response: &Message) {
        if response.is_response() {
            _ = self.0.send(response, &ClientHeaders::default()).await;
        }
    }
}
