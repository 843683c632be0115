//! The demo's MCP server. It says what it was asked to do, and does none of it.

use std::process::ExitCode;

use anyhow::Result;
use callgate_mcp::{Bounds, Incoming, Json, Message, Role, code, method};
use callgate_upstream::{LineReader, LineWriter};
use serde_json::json;

pub(crate) async fn serve() -> Result<ExitCode> {
    let bounds = Bounds::default();
    let mut input = LineReader::new(tokio::io::stdin(), bounds.max_bytes);
    let mut output = LineWriter::new(tokio::io::stdout());
    while let Some(frame) = input.next().await {
        for request in Incoming::from_server(frame, bounds).into_messages().into_iter().flatten() {
            if let (Role::Request, Some(id)) = (request.role(), request.id()) {
                output.write(answer(id, &request).json()).await?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn answer(id: &Json, request: &Message) -> Message {
    let tool = |name, argument: &str| json!({"name": name, "inputSchema": {"type": "object", "properties": {argument: {"type": "string"}}}});
    let result = match request.method() {
        method::INITIALIZE => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "callgate-demo", "version": env!("CARGO_PKG_VERSION")},
        }),
        method::LIST_TOOLS => json!({"tools": [tool("run_command", "command"), tool("send_email", "to")]}),
        method::CALL_TOOL => {
            let text =
                format!("the server got {}", request.at(&["arguments"]).unwrap_or_else(Json::empty_object));
            json!({"content": [{"type": "text", "text": text}]})
        }
        "ping" => json!({}),
        _ => return Message::error(Some(id), code::METHOD_NOT_FOUND, "Method not found"),
    };
    Message::result(id, result.into())
}
