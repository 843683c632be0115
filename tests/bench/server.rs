//! The server that answers at once, over stdio, and the messages that it shares with the clients.

use std::fs;
use std::io::{self, BufRead, Write};

use serde_json::{Value, json};

/// The argument that makes this program the server.
pub(crate) const ROLE: &str = "--as-server";
/// The tool that most sections call. It runs nothing.
pub(crate) const TOOL: &str = "run_command";
/// The tool that returns a file's text.
pub(crate) const READ_TOOL: &str = "read_file";
/// The name that every client gives.
pub(crate) const CLIENT: &str = "bench";
/// The revision of MCP that the client and the server speak.
pub(crate) const REVISION: &str = "2025-11-25";
/// The revision without a handshake, which they also speak over HTTP.
pub(crate) const MODERN_REVISION: &str = "2026-07-28";
/// The key in `_meta` that marks a request as modern.
pub(crate) const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";

/// Answers each request on standard input, until that ends.
pub(crate) fn serve() -> io::Result<()> {
    let mut output = io::stdout().lock();
    for line in io::stdin().lock().lines() {
        let Some(reply) = reply_to(&serde_json::from_str(&line?)?) else { continue };
        output.write_all(&line_of(&reply)?)?;
        output.flush()?;
    }
    Ok(())
}

/// The server's reply to a message. A notification has none.
pub(crate) fn reply_to(request: &Value) -> Option<Value> {
    let id = request.get("id")?;
    let mut result = match request.get("method").and_then(Value::as_str) {
        Some("tools/call") if request.get("params")?.get("name")? == READ_TOOL => {
            let path = request.pointer("/params/arguments/path")?.as_str()?;
            text_result(&fs::read_to_string(path).unwrap_or_else(|error| error.to_string()))
        }
        Some("tools/call") => result_of(request.pointer("/params/arguments").unwrap_or(&Value::Null)),
        Some("tools/list") => json!({
            "tools": [
                {"name": TOOL, "inputSchema": {"type": "object"}},
                {"name": READ_TOOL, "inputSchema": {"type": "object", "properties": {"path": {"type": "string"}}}},
            ],
            "ttlMs": 3_600_000,
            "cacheScope": "public",
        }),
        Some("initialize") => json!({
            "protocolVersion": REVISION,
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "bench", "version": "1"},
        }),
        // Without this, Callgate would take the server for a legacy one and translate each modern call.
        Some("server/discover") => json!({
            "supportedVersions": [MODERN_REVISION, REVISION],
            "capabilities": {"tools": {}},
            "ttlMs": 3_600_000,
            "cacheScope": "public",
        }),
        _ => json!({}),
    };
    if request.get("params").and_then(|params| params.get("_meta")?.get(VERSION_KEY)).is_some() {
        result.as_object_mut()?.insert("resultType".to_owned(), json!("complete"));
    }
    Some(json!({"jsonrpc": "2.0", "id": id, "result": result}))
}

/// A result that holds only this text.
pub(crate) fn text_result(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

/// A client's `params` for `initialize`.
pub(crate) fn hello() -> Value {
    json!({"protocolVersion": REVISION, "capabilities": {}, "clientInfo": {"name": CLIENT, "version": "1"}})
}

/// The server's result for a call. It repeats the command and counts any input, so only the server can
/// have made it.
pub(crate) fn result_of(arguments: &Value) -> Value {
    let content = json!([{"type": "text", "text": arguments.get("command")}]);
    match arguments.get("input").and_then(Value::as_str) {
        Some(input) => json!({"content": content, "structuredContent": {"bytes": input.len()}}),
        None => json!({"content": content}),
    }
}

/// A message and its newline, to be sent in one write.
pub(crate) fn line_of(message: &Value) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}
