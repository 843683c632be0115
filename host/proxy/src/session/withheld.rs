//! Denies the requests for a server that their caller may not reach, without starting that server.

use std::sync::Arc;

use callgate_gate::{Denial, Gate, RequestContext, ToolInfo};
use callgate_mcp::{ItemKind, Operation, merged_name};

use super::request::Request;
use crate::era::DenialForm;
use crate::servers::Servers;

/// A server that a request names, and why its caller may not reach it.
pub(super) struct Withheld {
    alias: String,
    /// The server's own name for the tool or prompt, if the request has the merged one.
    own_name: Option<String>,
    denial: Denial,
}

impl Withheld {
    pub(super) fn find(
        gate: &Gate,
        servers: &Servers,
        request: &Request,
        operation: &Operation,
    ) -> Option<Self> {
        let (alias, own_name) = match (servers.alias(), operation.item()) {
            (Some(alias), _) => (alias, None),
            (None, Some(ItemKind::Tool | ItemKind::Prompt)) if servers.is_merged() => {
                merged_name::split(operation.name()).map(|(alias, own)| (alias, Some(own)))?
            }
            _ => return None,
        };
        let denial = gate.server_denial(alias, &request.client.caller)?;
        Some(Self { alias: alias.into(), own_name: own_name.map(Into::into), denial })
    }

    /// Records the denial, and answers the client with it.
    pub(super) async fn deny(self, gate: &Gate, request: Request, operation: Operation) {
        let form = DenialForm::of(&operation);
        let renamed = self.own_name.and_then(|name| operation.clone().with_name(&name).ok());
        let (caller, tool) = (Arc::clone(&request.client.caller), ToolInfo::Assumed(None));
        let context = RequestContext {
            session: request.session.clone(),
            era: request.era,
            ..RequestContext::offline(caller, Some(&self.alias), tool)
        };
        let denial = gate.record_server_denial(renamed.unwrap_or(operation), &context, self.denial).await;
        request.answer(&form.answer(&request.open.id, &denial)).await;
    }
}
