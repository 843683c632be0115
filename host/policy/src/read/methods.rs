//! `methods`.

use callgate_mcp::{Json, Operation, OperationKind, method};

use super::Reader;
use crate::names::Pattern;
use crate::words::quote;
use crate::yaml::Node;

/// What MCP defines for servers to send. The policy never judges these.
const SERVER_METHODS: [&str; 10] = [
    "sampling/createMessage",
    "elicitation/create",
    "roots/list",
    "notifications/elicitation/complete",
    "notifications/resources/updated",
    method::LOG,
    method::ACKNOWLEDGED,
    method::TOOLS_CHANGED,
    method::PROMPTS_CHANGED,
    method::RESOURCES_CHANGED,
];

impl Reader {
    pub(super) fn methods(&mut self, node: &Node) -> Vec<(Pattern, ())> {
        self.each(node, |reader, item| {
            let pattern = reader.pattern(item)?;
            if is_defined(&pattern.text) {
                let message = format!("MCP defines the method {}", quote(&pattern.text));
                return reader.fail(pattern.span, message, fix_for(&pattern.text));
            }
            Some((pattern, ()))
        })
    }
}

/// Only a method that MCP defines can be refused for its lack of parameters.
fn is_defined(name: &str) -> bool {
    let operation = Operation::request(name, Json::empty_object());
    SERVER_METHODS.contains(&name) || !operation.is_ok_and(|it| it.kind() == OperationKind::Unknown)
}

fn fix_for(name: &str) -> &'static str {
    match name {
        method::CALL_TOOL => "remove it, and list the tools under `tools`",
        method::READ_RESOURCE | method::SUBSCRIBE => "remove it, and list the URIs under `resources`",
        method::GET_PROMPT => "remove it, and list the prompts under `prompts`",
        _ => "remove it; `methods` is only for methods that MCP does not define",
    }
}
