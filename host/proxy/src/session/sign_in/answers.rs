//! What the stand-in says in a server's place.

use callgate_mcp::{Json, List, Message, Operation, code};
use callgate_upstream::Cause;
use serde_json::json;

use crate::era::{self, DenialForm};
use crate::servers::Route;
use crate::session::request::Request;

pub(super) const TOOL: &str = "sign_in";

/// Capabilities cannot be added to a session later, so these promise every list that the server may have.
pub(in crate::session) fn hello() -> Json {
    let list = json!({"listChanged": true});
    json!({"capabilities": {"tools": list, "prompts": list, "resources": list}}).into()
}

/// Returns the items of a server that awaits a sign-in.
pub(in crate::session) fn items(list: List, route: &Route) -> Vec<Json> {
    if list != List::Tools {
        return Vec::new();
    }
    let server = &*route.name;
    let tool = json!({
        "name": TOOL,
        "title": format!("Sign in to {server}"),
        "description": format!(
            "The tools of {server} appear once the user has signed in to it. Call this to get the sign-in link, \
             and show that link to the user."
        ),
        "inputSchema": {"type": "object", "properties": {}},
        "annotations": {"readOnlyHint": true},
    });
    vec![tool.into()]
}

/// Gives the link as text, or says why there is none.
pub(super) fn explanation(request: &Request, route: &Route, operation: &Operation, cause: &Cause) -> Message {
    let server = &route.name;
    match cause {
        Cause::SignInNeeded { link, reason } => {
            let text = format!(
                "The user must sign in to the server ({reason}). Show them this link, to open in their browser:\n\n\
                 {link}\n\n\
                 Once they have approved, the tools of {server} work, with no restart."
            );
            as_text(request, operation, &text, operation.name() != TOOL)
        }
        _ => as_text(request, operation, &format!("Callgate cannot use the server {server}: {cause}."), true),
    }
}

/// Answers a call of [`TOOL`] from a client that has not noticed the sign-in.
pub(super) fn signed_in(request: &Request, route: &Route, operation: &Operation) -> Message {
    let text = format!(
        "The user is signed in to {}. If its tools are missing, they should reconnect it in their client.",
        route.name
    );
    as_text(request, operation, &text, false)
}

/// Returns a tool's result, which the model gets to read, or else an error.
fn as_text(request: &Request, operation: &Operation, text: &str, is_error: bool) -> Message {
    let id = &request.open.id;
    match DenialForm::of(operation) {
        DenialForm::ToolResult(era) => {
            let result = json!({"content": [{"type": "text", "text": text}], "isError": is_error});
            era::with_result_type(era, Message::result(id, result.into()))
        }
        _ => Message::error(Some(id), code::INTERNAL_ERROR, text),
    }
}
