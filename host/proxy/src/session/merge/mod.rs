//! Several servers as one. Callgate answers for the whole, and routes what is meant for a part.

mod handshake;
mod listen;
mod lists;
mod names;
mod resources;

use std::collections::HashMap;
use std::time::Duration;

use callgate_mcp::{Json, Message, ToolCall, code, key, method, revision};
use callgate_upstream::{Link, Lost};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::timeout;

use self::lists::{List, PROMPTS, RESOURCES, TASKS, TEMPLATES, TOOLS};
use super::Request;
use crate::servers::{Route, SEPARATOR};

/// How long the others wait for a slow server.
const TIMEOUT: Duration = Duration::from_secs(5);

/// What the last lists told of where things are, by server. Each list is bounded by the size of a message.
#[derive(Default)]
pub(super) struct Directory(Mutex<HashMap<(List, String), Vec<String>>>);

/// Whether every server is to hear a notification. Any other could be about one of them, and is dropped.
pub(super) fn is_for_all(message: &Message) -> bool {
    [method::INITIALIZED, "notifications/roots/list_changed"].contains(&message.method())
}

impl Request {
    pub(super) async fn pass_merged(mut self, request: Message) {
        if let Some(version) =
            request.at(&["_meta", key::PROTOCOL_VERSION]).filter(|version| !version.is_str(revision::MODERN))
        {
            let data =
                Json::object([("supported", Json::array([revision::MODERN.into()])), ("requested", version)]);
            let error = Message::error(
                Some(&self.open.id),
                code::UNSUPPORTED_VERSION,
                "Unsupported protocol version",
            );
            return self.answer(&error.with_at(&["data"], data)).await;
        }
        let routed = match (request.method(), self.modern) {
            (method::INITIALIZE, false) => return self.initialize(&request).await,
            (method::DISCOVER, true) => return self.discover(&request).await,
            (method::LISTEN, true) => {
                self.open.sent();
                return self.listen_to_all(&request).await;
            }
            (method::PING, false) => return self.succeed(Json::empty_object()).await,
            ("logging/setLevel", false) => {
                self.ask_all(&request).await;
                return self.succeed(Json::empty_object()).await;
            }
            (method::LIST_TOOLS, _) => return self.list(TOOLS, &request).await,
            (method::LIST_PROMPTS, _) => return self.list(PROMPTS, &request).await,
            (method::LIST_RESOURCES, _) => return self.list(RESOURCES, &request).await,
            (method::LIST_TEMPLATES, _) => return self.list(TEMPLATES, &request).await,
            ("tasks/list", false) => return self.list(TASKS, &request).await,
            ("prompts/get", _) => self.by_prompt(request, &["name"]).await,
            (method::COMPLETE, _) if request.at(&["ref", "uri"]).is_none() => {
                self.by_prompt(request, &["ref", "name"]).await
            }
            (method::COMPLETE, _) => self.by_resource(request, &["ref", "uri"]).await,
            ("resources/read" | "resources/subscribe" | "resources/unsubscribe", _) => {
                self.by_resource(request, &["uri"]).await
            }
            (name, _) if name.starts_with("tasks/") => self.by_task(request),
            _ => Err((code::METHOD_NOT_FOUND, "Method not found")),
        };
        match routed {
            Ok((route, request)) => self.pass_to(&route, request).await,
            Err((code, text)) => self.refuse(code, text).await,
        }
    }

    /// A tool's server, and its name there.
    pub(super) async fn find_tool(&self, call: &ToolCall) -> Option<(Route, String)> {
        self.session.servers.is_merged().then_some(())?;
        self.find_named(TOOLS, call.name(), call.message()).await
    }

    async fn by_prompt(
        &self,
        request: Message,
        path: &[&str],
    ) -> Result<(Route, Message), (i64, &'static str)> {
        let name = text_at(&request, path);
        let (route, own) = self
            .find_named(PROMPTS, &name, &request)
            .await
            .ok_or((code::INVALID_PARAMS, "Unknown prompt"))?;
        Ok((route, request.with_at(path, own.as_str())))
    }

    async fn by_resource(
        &self,
        request: Message,
        path: &[&str],
    ) -> Result<(Route, Message), (i64, &'static str)> {
        let code = if self.modern { code::INVALID_PARAMS } else { code::RESOURCE_NOT_FOUND };
        let route = self.find_resource(&text_at(&request, path), &request).await;
        Ok((
            route.ok_or((code, "Resource not found on any server that the policy allows resources of"))?,
            request,
        ))
    }

    fn by_task(&self, request: Message) -> Result<(Route, Message), (i64, &'static str)> {
        let id = text_at(&request, &["taskId"]);
        let route =
            id.split_once(SEPARATOR).and_then(|(alias, _)| self.session.servers.named(alias, self.modern));
        Ok((route.ok_or((code::INVALID_PARAMS, "Unknown task"))?, request))
    }

    async fn succeed(&self, result: Json) {
        self.answer(&Message::result(&self.open.id, result)).await;
    }

    /// Repeats a request to every server. `None` stands for one that was too slow.
    async fn ask_all(&self, request: &Message) -> Vec<(Route, Option<Result<Message, Lost>>)> {
        let params = request.body().cloned().unwrap_or_else(Json::empty_object);
        let ask = |link: Link| {
            let params = params.clone();
            async move { link.ask(request.method(), params, &self.client.extras).await }
        };
        each(self.session.servers.all(self.modern), ask).await
    }
}

/// Does something with several servers at once, and waits for none longer than [`TIMEOUT`].
async fn each<T, F: Future<Output = Result<T, Lost>>>(
    routes: Vec<Route>,
    work: impl Fn(Link) -> F,
) -> Vec<(Route, Option<Result<T, Lost>>)> {
    let work = &work;
    join_all(routes.into_iter().map(|route| async move {
        let outcome = timeout(TIMEOUT, async { work(route.connection.link().await?).await }).await;
        (route, outcome.ok())
    }))
    .await
}

fn text_at(message: &Message, path: &[&str]) -> String {
    message.at(path).and_then(|value| Some(value.as_str()?.into_owned())).unwrap_or_default()
}
