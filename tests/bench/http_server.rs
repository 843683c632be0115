//! The server that answers at once, over Streamable HTTP.

use std::io;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::Value;
use tokio::net::TcpListener;

use crate::server;
use crate::wire::{self, Connection};

/// The argument that makes this program the HTTP server.
pub(crate) const ROLE: &str = "--as-http-server";

const JSON: &str = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n";
const SILENT_STREAM: &str =
    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";

static SESSIONS: AtomicU64 = AtomicU64::new(0);

/// Listens on a free port, and names it as Callgate does.
pub(crate) fn serve() -> io::Result<()> {
    wire::block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        eprintln!("listening on http://{}/mcp", listener.local_addr()?);
        loop {
            // An error ends only its connection, and the client reports it.
            tokio::spawn(converse(Connection::new(listener.accept().await?.0)?));
        }
    })
}

async fn converse(mut connection: Connection) -> io::Result<()> {
    loop {
        let head = connection.head().await?;
        let body = connection.body(&head).await?;
        if head.starts_with("POST ") {
            answer(&mut connection, &serde_json::from_str(&body)?).await?;
        } else if head.starts_with("GET ") {
            // Waiting for the next request then holds the stream until the client hangs up.
            connection.write(SILENT_STREAM).await?;
        } else {
            connection.send("HTTP/1.1 405 Method Not Allowed\r\n", "").await?;
        }
    }
}

async fn answer(connection: &mut Connection, request: &Value) -> io::Result<()> {
    let Some(reply) = server::reply_to(request) else {
        return connection.send("HTTP/1.1 202 Accepted\r\n", "").await;
    };
    let reply = serde_json::to_string(&reply)?;
    if request.get("method").and_then(Value::as_str) == Some("initialize") {
        let session = SESSIONS.fetch_add(1, Ordering::Relaxed);
        connection.send(&format!("{JSON}Mcp-Session-Id: {session:032x}\r\n"), &reply).await
    } else {
        connection.send(JSON, &reply).await
    }
}
