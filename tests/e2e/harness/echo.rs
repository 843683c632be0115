//! A server that answers by itself.

use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use super::Peer;

/// Lists the tools `read`, `write` and `delete`, but runs any, answering with the call's arguments.
/// The argument `"fail": "rpc"` asks for a JSON-RPC error, and `"fail": "tool"` for an `isError` result.
pub(crate) struct Echo {
    calls: Arc<Mutex<Vec<Value>>>,
}

impl Echo {
    pub(crate) fn new(peer: Peer) -> Self {
        let calls = Arc::new(Mutex::new(Vec::new()));
        let record = Arc::clone(&calls);
        thread::spawn(move || {
            while let Some(line) = peer.next_line() {
                let message: Value = serde_json::from_str(&line).unwrap();
                if message["method"] == "tools/call" {
                    record.lock().unwrap().push(message["params"].clone());
                }
                if message.get("id").is_some() {
                    respond(&peer, &message);
                }
            }
        });
        Self { calls }
    }

    /// The `params` of every call so far, in the order of arrival.
    pub(crate) fn calls(&self) -> Vec<Value> {
        self.calls.lock().unwrap().clone()
    }
}

fn respond(peer: &Peer, request: &Value) {
    let arguments = &request["params"]["arguments"];
    let result = match request["method"].as_str() {
        Some("initialize") => handshake(&request["params"]["protocolVersion"]),
        Some("tools/list") => tools(),
        Some("tools/call") if arguments["fail"] == "rpc" => return peer.answer_with_error(request, -32000),
        Some("tools/call") => json!({
            "content": [{"type": "text", "text": arguments.to_string()}],
            "isError": arguments["fail"] == "tool",
        }),
        _ => json!({"served": request["method"]}),
    };
    peer.answer(request, result);
}

/// A result for `tools/list`.
pub(super) fn tools() -> Value {
    let tools =
        ["read", "write", "delete"].map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
    json!({"tools": tools})
}

/// A result for `initialize`.
pub(super) fn handshake(revision: &Value) -> Value {
    json!({
        "protocolVersion": revision,
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "puppet", "version": "1"},
    })
}
