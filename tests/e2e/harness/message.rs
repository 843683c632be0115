//! Building and reading MCP messages.

use serde_json::{Value, json};

pub(crate) fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    let id: Value = id.into();
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub(crate) fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

pub(crate) fn call(id: impl Into<Value>, tool: &str, arguments: Value) -> Value {
    request(id, "tools/call", json!({"name": tool, "arguments": arguments}))
}

/// A call of the tool `read`, with id 1 and no arguments.
pub(crate) fn read() -> Value {
    call(1, "read", json!({}))
}

pub(crate) fn initialize() -> Value {
    let client = json!({"name": "e2e", "version": "1"});
    let params =
        json!({"protocolVersion": "2025-11-25", "capabilities": {"roots": {}}, "clientInfo": client});
    request(0, "initialize", params)
}

/// The request as a 2026-07-28 client sends it.
pub(crate) fn modern(mut request: Value) -> Value {
    let meta = &mut request["params"]["_meta"];
    meta["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
    meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
    request
}

pub(crate) fn answer(request: &Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": request["id"], "result": result})
}

pub(crate) fn cancel(id: impl Into<Value>) -> Value {
    let id: Value = id.into();
    notification("notifications/cancelled", json!({"requestId": id}))
}

/// What became of a call: a denial's code, `error` for a JSON-RPC error, or `allowed`.
pub(crate) fn outcome(reply: &Value) -> &str {
    let otherwise = if reply.get("result").is_some() { "allowed" } else { "error" };
    denial(reply)["code"].as_str().unwrap_or(otherwise)
}

pub(crate) fn denial(reply: &Value) -> &Value {
    &reply["result"]["_meta"]["callgate/denial"]
}

/// The text that the model would read.
#[track_caller]
pub(crate) fn text(reply: &Value) -> &str {
    let Some(text) = reply["result"]["content"][0]["text"].as_str() else { panic!("no text in {reply}") };
    text
}

/// The tools in a reply to `tools/list`.
pub(crate) fn names(reply: &Value) -> Vec<&str> {
    let tools = reply["result"]["tools"].as_array().unwrap_or_else(|| panic!("no tools in {reply}"));
    tools.iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}
