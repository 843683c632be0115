//! `initialize` and `server/discover`, answered for all servers together.

use callgate_mcp::{Json, Message, Role, code, key, revision};
use futures_util::future::join_all;
use serde_json::json;

use super::text_at;
use crate::servers::{Route, SEPARATOR};
use crate::session::Request;

const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

impl Request {
    pub(super) async fn initialize(&self, request: &Message) {
        self.session.servers.handshake.remember(request, &self.client.extras);
        let greet = |route: Route| async move { route.connection.hello().await.map(|hello| (route, hello)) };
        let hellos: Vec<_> = join_all(self.session.servers.all(false).into_iter().map(greet))
            .await
            .into_iter()
            .flatten()
            .collect();
        if let Some(limit) = self.session.servers.no_room().filter(|_| hellos.is_empty()) {
            return self
                .refuse(code::INTERNAL_ERROR, &format!("Callgate cannot start the servers: {limit}."))
                .await;
        }
        let asked = text_at(request, &["protocolVersion"]);
        let version =
            revision::LEGACY.into_iter().find(|known| *known == asked).unwrap_or(revision::LAST_LEGACY);
        let result = self.describe(&hellos).with("protocolVersion", version).with("serverInfo", identity());
        self.answer(&self.agreed(Message::result(&self.open.id, result))).await;
    }

    /// A server that refuses this needs the handshake, and the client must fall back to it. So it must if all
    /// are silent, as some legacy servers are. Otherwise one that is slow or down is just left out.
    pub(super) async fn discover(&self, request: &Message) {
        let (mut hellos, outcomes) = (Vec::new(), self.ask_all(request).await);
        let any_answered = outcomes.iter().any(|(_, outcome)| matches!(outcome, Some(Ok(_))));
        for (route, outcome) in outcomes {
            match outcome {
                Some(Ok(answer)) if answer.role() == Role::Result => {
                    hellos.extend(answer.body().map(|hello| (route, hello.clone())))
                }
                Some(Err(_)) => {}
                None if any_answered => {}
                _ => {
                    return self
                        .refuse(
                            code::METHOD_NOT_FOUND,
                            &format!("The server {} needs the initialize handshake.", route.name),
                        )
                        .await;
                }
            }
        }
        let result = self.describe(&hellos).with("supportedVersions", Json::array([revision::MODERN.into()]));
        let result = super::lists::uncached(result).with_at(&["_meta", key::SERVER_INFO], identity());
        self.answer(&self.session.promise_news(Message::result(&self.open.id, result), true)).await;
    }

    /// The capabilities that some server has and that can be routed, and everyone's instructions.
    fn describe(&self, hellos: &[(Route, Json)]) -> Json {
        let version = self.session.gate.snapshot();
        let mut capabilities = Json::from(json!({"tools": {"listChanged": true}}));
        let mut instructions = Vec::new();
        for (route, hello) in hellos {
            let own = hello.get("capabilities").unwrap_or_else(Json::null);
            let allowed = [
                ("prompts", version.policy().allows_prompts(route.alias())),
                ("resources", version.policy().allows_resources(route.alias())),
            ];
            for (list, _) in allowed.into_iter().filter(|(list, allowed)| *allowed && own.get(list).is_some())
            {
                capabilities = capabilities.with_at(&[list, "listChanged"], true);
            }
            let subscribe = capabilities.get("resources").map(|_| &["resources", "subscribe"][..]);
            for path in [&["completions"][..], &["logging"], &["tasks"], &["extensions", TASKS_EXTENSION]]
                .into_iter()
                .chain(subscribe)
            {
                if let Some(value) = own.at(path).filter(|value| value.as_bool() != Some(false)) {
                    capabilities = capabilities.with_at(path, value);
                }
            }
            let text = hello.get("instructions").and_then(|text| Some(text.as_str()?.into_owned()));
            instructions.extend(
                text.map(|text| format!("For the tools that start with {}{SEPARATOR}:\n{text}", route.name)),
            );
        }
        let result = Json::object([("capabilities", capabilities)]);
        if instructions.is_empty() {
            result
        } else {
            result.with("instructions", instructions.join("\n\n").as_str())
        }
    }
}

fn identity() -> Json {
    json!({"name": "callgate", "version": env!("CARGO_PKG_VERSION")}).into()
}
