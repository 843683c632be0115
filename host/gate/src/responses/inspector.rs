//! Shows a server's response to each plugin's `inspect` in turn.

use std::sync::Arc;

use callgate_mcp::{ItemKind, Json, Message, Role};
use callgate_policy::{Decision, Stage};

use crate::denial::{Code, Denial};
use crate::notes::AuditNotes;
use crate::plugins::{InputKind, LoadedPlugin, PluginInput, PluginRunner, Response, StateUpdates};
use crate::request::RequestInfo;
use crate::secrets::masks_server_secrets;
use crate::snapshot::PolicySnapshot;

/// The members by which a modern client reads and caches a result. A replacement that lacks them inherits them.
const ENVELOPE_KEYS: [&str; 3] = ["resultType", "ttlMs", "cacheScope"];

#[derive(Clone)]
pub(super) struct Inspector {
    runner: Arc<PluginRunner>,
    /// Whether verdicts are only recorded.
    pub(super) monitor: bool,
}

/// What the plugins made of a response.
pub(super) struct Inspection {
    /// What replaces the response, if anything does. A denial withholds it.
    pub(super) replacement: Result<Option<Response>, Denial>,
    pub(super) notes: AuditNotes,
}

impl Inspector {
    pub(super) fn new(runner: Arc<PluginRunner>, monitor: bool) -> Self {
        Self { runner, monitor }
    }

    /// Inspects a response to a request, with the plugins that apply to that request.
    pub(super) async fn response(
        &self,
        snapshot: &PolicySnapshot,
        request: &RequestInfo,
        response: Response,
        updates: &mut StateUpdates,
    ) -> Inspection {
        let plugins = inspecting(snapshot, request).collect();
        let mut inspection = self.run(plugins, PluginInput::of(request), response, updates).await;
        if snapshot.policy().audit().arguments.keeps_all() {
            inspection.notes.states = updates.to_json();
            inspection.notes.found = request.lookups.as_ref().and_then(|all| all.to_json(Stage::Inspect));
        }
        inspection
    }

    /// Each plugin sees what the one before it left, and none sees the server's own secrets if redact-secrets is
    /// among them. The first that objects or fails withholds the response.
    pub(super) async fn run(
        &self,
        plugins: Vec<&LoadedPlugin>,
        input: PluginInput<'_>,
        original: Response,
        updates: &mut StateUpdates,
    ) -> Inspection {
        let masks = plugins.iter().any(|plugin| masks_server_secrets(&plugin.spec));
        let masked = masks.then(|| input.requester.server.secrets.masked(original.body())).flatten();
        let mut replacement = masked.map(|body| match original {
            Response::Result(_) => Response::Result(body),
            Response::Error(_) => Response::Error(body),
        });
        let mut notes = AuditNotes::default();
        for plugin in plugins {
            let shown = replacement.as_ref().unwrap_or(&original);
            let reason = match self
                .runner
                .run(plugin, PluginInput { response: Some(shown), ..input }, updates)
                .await
            {
                Ok(mut verdict) => {
                    notes.meta.extend(verdict.meta.take().map(|meta| (plugin.name.clone(), meta)));
                    if verdict.decision == Decision::Allow {
                        if let Some(body) = verdict.result.filter(|_| !plugin.is_monitored()) {
                            replacement = Some(replaced(shown, body, input.kind));
                        }
                        continue;
                    }
                    plugin.reason(&verdict)
                }
                Err(failure) => failure.reason,
            };
            let denial = plugin.objection(Code::ResultBlocked, reason);
            if !plugin.is_monitored() && !self.monitor {
                return Inspection { replacement: Err(denial), notes };
            }
            notes.monitored.push(denial);
            if !plugin.is_monitored() {
                break;
            }
        }
        Inspection { replacement: Ok(replacement.filter(|_| !self.monitor)), notes }
    }
}

/// The plugins that inspect the response to this request.
pub(super) fn inspecting<'a>(
    snapshot: &'a PolicySnapshot,
    request: &'a RequestInfo,
) -> impl Iterator<Item = &'a LoadedPlugin> {
    snapshot
        .plugins()
        .iter()
        .filter(|plugin| plugin.inspects() && plugin.applies_to(request.item(), &request.requester.caller))
}

pub(super) fn response_in(answer: &Message) -> Response {
    let body = answer.body().cloned().unwrap_or_else(Json::null);
    if answer.role() == Role::Error { Response::Error(body) } else { Response::Result(body) }
}

/// Puts a replacement in an answer, under the same id.
pub(super) fn replace_body(answer: Message, replacement: Option<Response>) -> Message {
    match (replacement, answer.id()) {
        (Some(Response::Result(result)), Some(id)) => Message::result(id, result),
        (Some(Response::Error(error)), _) => answer.with_at(&[], error),
        _ => answer,
    }
}

/// A tool's result can say that it failed. A resource's or a prompt's cannot, so there a rewritten error stays
/// an error.
fn replaced(shown: &Response, body: Json, kind: InputKind) -> Response {
    match shown {
        Response::Error(_) if kind != InputKind::Item(ItemKind::Tool) && body.get("code").is_some() => {
            Response::Error(body)
        }
        Response::Error(_) => Response::Result(body),
        Response::Result(old) => Response::Result(ENVELOPE_KEYS.into_iter().fold(body, |body, key| {
            match old.get(key).filter(|_| body.get(key).is_none()) {
                Some(value) => body.with(key, value),
                None => body,
            }
        })),
    }
}
