//! An MCP client over Streamable HTTP that times calls and checks every answer.

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::client;
use crate::server::{self, MODERN_REVISION, REVISION, TOOL, VERSION_KEY};
use crate::wire::{Connection, Head};

/// What a client keeps between calls. It can use any connection.
pub(crate) struct Session {
    /// Sent with every request, as whole lines.
    headers: String,
    /// The members of a call's `params` that never change.
    fixed_params: String,
    last_id: u64,
}

pub(crate) async fn connect(address: SocketAddr) -> io::Result<Connection> {
    Connection::new(TcpStream::connect(address).await?)
}

impl Session {
    /// Shakes hands, and keeps the session id.
    pub(crate) async fn legacy(address: SocketAddr, connection: &mut Connection) -> io::Result<Self> {
        let headers = format!("Host: {address}\r\n");
        let mut session = Self { headers, fixed_params: format!(r#""name":"{TOOL}""#), last_id: 0 };
        let (head, _) = session.request(connection, "initialize", &server::hello().to_string()).await?;
        let id = head.header("mcp-session-id").ok_or_else(|| io::Error::other("no session id came"))?;
        session.headers += &format!("Mcp-Session-Id: {id}\r\nMCP-Protocol-Version: {REVISION}\r\n");
        session
            .post(connection, r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#, "HTTP/1.1 202")
            .await?;
        let (_, tools) = session.request(connection, "tools/list", "{}").await?;
        if tools.get("result").is_none() {
            return Err(io::Error::other(format!("no tools were listed: {tools}")));
        }
        Ok(session)
    }

    /// There is no handshake: each call says what it needs to.
    pub(crate) fn modern(address: SocketAddr) -> Self {
        let meta = json!({(VERSION_KEY): MODERN_REVISION, "io.modelcontextprotocol/clientCapabilities": {}});
        let headers = format!(
            "Host: {address}\r\nMCP-Protocol-Version: {MODERN_REVISION}\r\n\
             Mcp-Method: tools/call\r\nMcp-Name: {TOOL}\r\n"
        );
        Self { headers, fixed_params: format!(r#""name":"{TOOL}","_meta":{meta}"#), last_id: 0 }
    }

    /// Times one call. Its arguments are new to the session, and an answer not the server's is an error.
    pub(crate) async fn timed_call(&mut self, connection: &mut Connection) -> io::Result<Duration> {
        let command = format!("ls -l src/{}", self.last_id);
        let started = Instant::now();
        let reply = self.call(connection, &command).await?;
        let elapsed = started.elapsed();
        if reply.pointer("/result/content/0/text").and_then(Value::as_str) != Some(command.as_str()) {
            return Err(io::Error::other(format!("the answer is not the server's: {reply}")));
        }
        Ok(elapsed)
    }

    /// Shows that the policy is in force.
    pub(crate) async fn expect_denial(
        &mut self,
        connection: &mut Connection,
        command: &str,
    ) -> io::Result<()> {
        let reply = self.call(connection, command).await?;
        if !client::is_denial(&reply) {
            return Err(io::Error::other(format!("{command:?} was not denied: {reply}")));
        }
        Ok(())
    }

    /// Turns the connection into the session's stream of notifications.
    pub(crate) async fn listen(&self, connection: &mut Connection) -> io::Result<()> {
        let request = format!("GET /mcp HTTP/1.1\r\n{}Accept: text/event-stream\r\n\r\n", self.headers);
        connection.write(&request).await?;
        let head = connection.head().await?;
        if !head.is_event_stream() {
            return Err(io::Error::other(format!("GET gave no stream: {}", head.first_line())));
        }
        Ok(())
    }

    async fn call(&mut self, connection: &mut Connection, command: &str) -> io::Result<Value> {
        let params = format!(r#"{{{},"arguments":{{"command":"{command}"}}}}"#, self.fixed_params);
        Ok(self.request(connection, "tools/call", &params).await?.1)
    }

    async fn request(
        &mut self,
        connection: &mut Connection,
        method: &str,
        params: &str,
    ) -> io::Result<(Head, Value)> {
        self.last_id += 1;
        let id = self.last_id;
        let request = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#);
        let (head, body) = self.post(connection, &request, "HTTP/1.1 200").await?;
        // Callgate turns to a stream when an answer is slow, as one may be on a busy machine.
        let text = if head.is_event_stream() { last_event(&body) } else { body.as_str() };
        let reply: Value = serde_json::from_str(text).unwrap_or_default();
        if reply.get("id").and_then(Value::as_u64) != Some(id) {
            return Err(io::Error::other(format!("not the reply to {method} {id}: {body:?}")));
        }
        Ok((head, reply))
    }

    async fn post(
        &self,
        connection: &mut Connection,
        message: &str,
        status: &str,
    ) -> io::Result<(Head, String)> {
        let request = format!(
            "POST /mcp HTTP/1.1\r\n{}Content-Type: application/json\r\n\
             Accept: application/json, text/event-stream\r\n",
            self.headers
        );
        connection.send(&request, message).await?;
        let head = connection.head().await?;
        let body = connection.body(&head).await?;
        if !head.starts_with(status) {
            return Err(io::Error::other(format!("{message} got {}: {body:?}", head.first_line())));
        }
        Ok((head, body))
    }
}

fn last_event(stream: &str) -> &str {
    stream.lines().rev().find_map(|line| line.strip_prefix("data:")).unwrap_or_default()
}
