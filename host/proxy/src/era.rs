//! Everything that differs between MCP's two eras in what a session says to its client.
//!
//! The session asks these functions instead of branching on an [`Era`]. What differs in HTTP itself is in `http`.

use callgate_gate::Denial;
use callgate_mcp::{Era, Json, List, Message, Operation, OperationKind, Role, code, key, method, revision};

/// How a request's denial is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DenialForm {
    /// A tool result, which the model gets to read.
    ToolResult(Era),
    /// Clients ask for lists unprompted, and take an error for a broken server.
    EmptyList(List, Era),
    /// A JSON-RPC error. A tool call that asked for a task also gets one, since its client accepts no plain result.
    Error,
}

impl DenialForm {
    pub(crate) fn of(operation: &Operation) -> Self {
        let (message, era) = (operation.message(), operation.message().era());
        let wants_task = || era == Era::Legacy && message.at(&["task"]).is_some_and(|task| !task.is_null());
        match operation.kind() {
            OperationKind::CallTool if !wants_task() => Self::ToolResult(era),
            OperationKind::List(list) => Self::EmptyList(list, era),
            _ => Self::Error,
        }
    }

    pub(crate) fn answer(self, id: &Json, denial: &Denial) -> Message {
        match self {
            Self::ToolResult(era) => with_result_type(era, Message::result(id, denial.to_result())),
            Self::EmptyList(list, era) => {
                Message::result(id, uncached(era, Json::object([(list.field(), Json::array([]))])))
            }
            Self::Error => Message::error(Some(id), code::POLICY_VIOLATION, &denial.to_string())
                .with_at(&["data"], denial.to_meta()),
        }
    }
}

/// Whether the era has this method. Only the methods that one era lacks are known here.
pub(crate) fn defines(era: Era, name: &str) -> bool {
    match name {
        method::INITIALIZE | method::PING | method::SET_LOG_LEVEL | method::LIST_TASKS => era == Era::Legacy,
        method::DISCOVER | method::LISTEN => era == Era::Modern,
        _ => true,
    }
}

/// Whether a request opens a session.
pub(crate) fn is_handshake(request: &Message) -> bool {
    request.method() == method::INITIALIZE && has_session(request.era())
}

/// Completes the result of an `initialize` or `server/discover` that Callgate answers itself.
pub(crate) fn own_greeting(asked: &Message, result: Json) -> Json {
    let identity = Json::object([("name", "callgate".into()), ("version", env!("CARGO_PKG_VERSION").into())]);
    if asked.method() != method::INITIALIZE {
        let result = result.with("supportedVersions", Json::array([revision::MODERN.into()]));
        return uncached(asked.era(), result).with_at(&["_meta", key::SERVER_INFO], identity);
    }
    let version = revision::legacy_for(asked.at(&["protocolVersion"]));
    result.with("protocolVersion", version).with("serverInfo", identity)
}

/// Whether a client's requests share a handshake, which each of its servers must be given.
pub(crate) fn has_session(era: Era) -> bool {
    era == Era::Legacy
}

/// Whether a tool call over HTTP repeats some of its arguments in `Mcp-Param-*` headers.
pub(crate) fn mirrors_arguments(era: Era) -> bool {
    era == Era::Modern
}

/// Whether a client is asked for input by a result, which it answers by calling again, instead of by a request.
pub(crate) fn asks_by_result(era: Era) -> bool {
    era == Era::Modern
}

/// Returns the client's capabilities, if it can be asked for input about this operation.
pub(crate) fn input_capabilities(
    operation: &Operation,
    of_handshake: impl FnOnce() -> Option<Json>,
) -> Option<Json> {
    let message = operation.message();
    if !asks_by_result(message.era()) {
        return of_handshake();
    }
    let may_ask = matches!(
        operation.kind(),
        OperationKind::CallTool | OperationKind::ReadResource | OperationKind::GetPrompt
    );
    // A request that carries a server's state has no room for Callgate's.
    let has_state = message.at(&["requestState"]).or(message.at(&["inputResponses"])).is_some();
    message.at(&["_meta", key::CLIENT_CAPABILITIES]).filter(|_| may_ask && !has_state)
}

/// Marks a result as complete, if the era needs a `resultType` and the result has none.
pub(crate) fn with_result_type(era: Era, answer: Message) -> Message {
    let lacks_type =
        era == Era::Modern && answer.role() == Role::Result && answer.at(&["resultType"]).is_none();
    if lacks_type { answer.with_at(&["resultType"], "complete") } else { answer }
}

/// Keeps caches from storing a result that depends on the caller, and on servers that come and go.
pub(crate) fn uncached(era: Era, result: Json) -> Json {
    match era {
        Era::Legacy => result,
        Era::Modern => {
            result.with("resultType", "complete").with("ttlMs", 0_u64).with("cacheScope", "private")
        }
    }
}

/// Returns a page of tools as a client of this era can read it. See [`readable_tool`].
pub(crate) fn readable_tools(era: Era, page: Message) -> Message {
    match page.at(&["tools"]).filter(|tools| tools.elements().any(|tool| is_unreadable(era, &tool))) {
        Some(all) => page.with_at(&["tools"], Json::array(all.elements().map(|it| readable_tool(era, it)))),
        None => page,
    }
}

/// Drops an output schema that describes no object, for which a legacy client would refuse the whole list. A pin
/// covers the schema, so this must follow the gate's filter.
pub(crate) fn readable_tool(era: Era, tool: Json) -> Json {
    if is_unreadable(era, &tool) { tool.without("outputSchema") } else { tool }
}

fn is_unreadable(era: Era, tool: &Json) -> bool {
    let is_of_object = |schema: Json| schema.get("type").is_some_and(|kind| kind.is_str("object"));
    era == Era::Legacy && tool.get("outputSchema").is_some_and(|it| !it.is_null() && !is_of_object(it))
}

/// The error code for a resource that no server has.
pub(crate) fn resource_not_found(era: Era) -> i64 {
    match era {
        Era::Legacy => code::RESOURCE_NOT_FOUND,
        Era::Modern => code::INVALID_PARAMS,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODERN: &str = r#""_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}"#;

    #[test]
    fn a_denial_takes_the_form_that_its_client_expects() {
        for (name, params, form) in [
            (method::CALL_TOOL, r#""name":"a""#.into(), DenialForm::ToolResult(Era::Legacy)),
            (method::CALL_TOOL, r#""name":"a","task":{}"#.into(), DenialForm::Error),
            (
                method::CALL_TOOL,
                format!(r#""name":"a","task":{{}},{MODERN}"#),
                DenialForm::ToolResult(Era::Modern),
            ),
            (method::LIST_PROMPTS, MODERN.into(), DenialForm::EmptyList(List::Prompts, Era::Modern)),
            (method::READ_RESOURCE, r#""uri":"a:b""#.into(), DenialForm::Error),
            ("admin/dropAll", String::new(), DenialForm::Error),
        ] {
            let operation =
                Operation::request(name, Json::parse(format!("{{{params}}}").as_str()).unwrap()).unwrap();
            assert_eq!(DenialForm::of(&operation), form, "{name} {params}");
        }
    }
}
