//! The programs that Callgate is measured with: a server that answers at once, and a plain relay.

use std::io::{self, BufRead, Read, Write};
use std::process::{Command, Stdio};
use std::{env, thread};

use serde_json::{Value, json};

/// The argument that makes this program the server.
pub(crate) const SERVER: &str = "--as-server";
/// The argument that makes this program a relay in front of the server.
pub(crate) const RELAY: &str = "--as-relay";
/// The server's one tool. It runs nothing.
pub(crate) const TOOL: &str = "run_command";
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
        Some("tools/call") => result_of(request.pointer("/params/arguments/command")),
        Some("tools/list") => json!({
            "tools": [{"name": TOOL, "inputSchema": {"type": "object"}}],
            "ttlMs": 3_600_000,
            "cacheScope": "public",
        }),
        Some("initialize") => json!({
            "protocolVersion": REVISION,
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "bench", "version": "1"},
        }),
        _ => json!({}),
    };
    if request.get("params").and_then(|params| params.get("_meta")?.get(VERSION_KEY)).is_some() {
        result.as_object_mut()?.insert("resultType".to_owned(), json!("complete"));
    }
    Some(json!({"jsonrpc": "2.0", "id": id, "result": result}))
}

/// A client's `params` for `initialize`.
pub(crate) fn hello() -> Value {
    json!({"protocolVersion": REVISION, "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}})
}

/// The server's result for a call. It repeats the command, so only the server can have made it.
pub(crate) fn result_of(command: Option<&Value>) -> Value {
    json!({"content": [{"type": "text", "text": command}]})
}

/// A message and its newline, to be sent in one write.
pub(crate) fn line_of(message: &Value) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// Starts the server and copies bytes to and from it, with one blocking thread each way.
pub(crate) fn relay() -> io::Result<()> {
    let mut server =
        Command::new(env::current_exe()?).arg(SERVER).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    if let (Some(input), Some(output)) = (server.stdin.take(), server.stdout.take()) {
        thread::spawn(move || copy(io::stdin().lock(), input));
        copy(output, io::stdout().lock())?;
    }
    server.wait().map(drop)
}

/// One read and one write for each message. `io::copy` may splice, which no proxy that reads can do.
fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let length = from.read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        to.write_all(buffer.split_at(length).0)?;
        to.flush()?;
    }
}
