//! `initialize` and `server/discover`, answered for all servers together.

use std::sync::Arc;

use callgate_gate::Gate;
use callgate_mcp::{ItemKind, Json, Message, Operation, Role, code, key, merged_name, revision};
use futures_util::future::join_all;
use serde_json::json;

use super::fan_out;
use crate::era;
use crate::servers::{Route, Servers};
use crate::session::forwarder::Forwarder;
use crate::session::negotiation::Negotiation;
use crate::session::request::Request;

const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

pub(super) struct MergedHandshake {
    pub(super) gate: Arc<Gate>,
    pub(super) servers: Arc<Servers>,
    pub(super) forwarder: Arc<Forwarder>,
    pub(super) negotiation: Arc<Negotiation>,
}

impl MergedHandshake {
    pub(super) async fn initialize(&self, request: &Request, asked: &Message) {
        self.servers.handshake.remember(asked, &request.client.headers);
        let greet = |route: Route| async move { route.upstream.hello().await.map(|hello| (route, hello)) };
        let hellos: Vec<_> = join_all(self.servers.all(request.era).into_iter().map(greet))
            .await
            .into_iter()
            .flatten()
            .collect();
        if let Some(limit) = self.servers.child_limit().filter(|_| hellos.is_empty()) {
            return request
                .refuse(code::INTERNAL_ERROR, &format!("Callgate cannot start the servers: {limit}."))
                .await;
        }
        let is_asked =
            |known: &&str| asked.at(&["protocolVersion"]).is_some_and(|version| version.is_str(known));
        let version = revision::LEGACY.into_iter().find(is_asked).unwrap_or(revision::LAST_LEGACY);
        let result =
            self.describe(request, &hellos).with("protocolVersion", version).with("serverInfo", identity());
        request.answer(&self.negotiation.initialized(Message::result(&request.open.id, result))).await;
    }

    /// A server that refuses this needs the handshake, and the client must fall back to it. So it must if all
    /// are silent, as some legacy servers are. Otherwise one that is slow or down is just left out.
    pub(super) async fn discover(&self, request: &Request, operation: &Operation) {
        let outcomes =
            fan_out::ask_each(&self.forwarder, self.servers.all(request.era), request, operation).await;
        let any_answered = outcomes.iter().any(|(_, outcome)| matches!(outcome, Some(Ok(_))));
        let mut hellos = Vec::new();
        for (route, outcome) in outcomes {
            match outcome {
                Some(Ok(answer)) if answer.role() == Role::Result => {
                    hellos.extend(answer.body().map(|hello| (route, hello.clone())))
                }
                Some(Err(_)) => {}
                None if any_answered => {}
                _ => {
                    let cause = format!("The server {} needs the initialize handshake.", route.name);
                    return request.refuse(code::METHOD_NOT_FOUND, &cause).await;
                }
            }
        }
        let result =
            self.describe(request, &hellos).with("supportedVersions", Json::array([revision::MODERN.into()]));
        let result = era::uncached(request.era, result).with_at(&["_meta", key::SERVER_INFO], identity());
        request.answer(&self.negotiation.discovered(Message::result(&request.open.id, result))).await;
    }

    /// The capabilities that some server has and that can be routed, and every server's instructions.
    fn describe(&self, request: &Request, hellos: &[(Route, Json)]) -> Json {
        let mut capabilities = Json::from(json!({"tools": {"listChanged": true}}));
        let mut instructions = Vec::new();
        for (route, hello) in hellos {
            let own = hello.get("capabilities").unwrap_or_else(Json::null);
            for (list, kind) in [("prompts", ItemKind::Prompt), ("resources", ItemKind::Resource)] {
                if own.get(list).is_some() && self.gate.responses().offers(kind, &request.requester(route)) {
                    capabilities = capabilities.with_at(&[list, "listChanged"], true);
                }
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
            if let Some(text) = hello.get("instructions").as_ref().and_then(Json::as_str) {
                instructions.push(format!(
                    "For the tools that start with {}:\n{text}",
                    merged_name::join(&*route.name, "")
                ));
            }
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
