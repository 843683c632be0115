//! A blocking HTTP and SSE client for a loopback port.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;
use std::time::Instant;

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use serde_json::{Value, json};

use super::http::{Chunks, Connection, Head, Socket};
use super::{DEADLINE, Identity, call, initialize, modern, notification, outcome, request};

/// A path and headers. Each request has a connection of its own.
#[derive(Clone)]
pub(crate) struct Client {
    port: u16,
    path: String,
    headers: BTreeMap<String, String>,
    tls: Option<Arc<ClientConfig>>,
}

impl Client {
    pub(crate) fn new(port: u16) -> Self {
        Self { port, path: "/mcp".to_owned(), headers: BTreeMap::new(), tls: None }
            .with("Host", &format!("127.0.0.1:{port}"))
            .with("Accept", "application/json, text/event-stream")
            .with("Content-Type", "application/json")
    }

    pub(crate) fn at(&self, path: &str) -> Self {
        Self { path: path.to_owned(), ..self.clone() }
    }

    pub(crate) fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(name.to_owned(), value.to_owned());
        client
    }

    pub(crate) fn bearing(&self, token: &str) -> Self {
        self.with("Authorization", &format!("Bearer {token}"))
    }

    pub(crate) fn trusting(&self, identity: &Identity) -> Self {
        self.trusting_any(&[identity])
    }

    pub(crate) fn trusting_any(&self, identities: &[&Identity]) -> Self {
        Self { tls: Some(Identity::client(identities)), ..self.clone() }
    }

    /// With the headers that 2026-07-28 wants for this request.
    pub(crate) fn announcing(&self, request: &Value) -> Self {
        let client = self.with("MCP-Protocol-Version", "2026-07-28");
        let client = client.with("Mcp-Method", request["method"].as_str().unwrap());
        match request["params"]["name"].as_str() {
            Some(name) => client.with("Mcp-Name", name),
            None => client,
        }
    }

    /// Shakes hands, and returns a client in the new session.
    #[track_caller]
    pub(crate) fn session(&self) -> Self {
        self.join(self.post(&initialize()))
    }

    /// Ends the handshake that `response` answers.
    #[track_caller]
    pub(crate) fn join(&self, mut response: Response) -> Self {
        let reply = response.reply();
        assert_eq!(outcome(&reply), "allowed", "{reply}");
        let client = self.with("Mcp-Session-Id", response.head.get("Mcp-Session-Id").expect("no session"));
        let client = client.with("MCP-Protocol-Version", "2025-11-25");
        assert_eq!(client.post(&notification("notifications/initialized", json!({}))).status, 202);
        client
    }

    #[track_caller]
    pub(crate) fn ask(&self, request: &Value) -> Value {
        let reply = self.post(request).reply();
        assert_eq!(reply["id"], request["id"], "the client got {reply}");
        reply
    }

    /// Calls a tool, and returns the [`outcome`].
    #[track_caller]
    pub(crate) fn judge(&self, tool: &str, arguments: Value) -> String {
        outcome(&self.ask(&call(1, tool, arguments))).to_owned()
    }

    #[track_caller]
    pub(crate) fn ask_modern(&self, request: &Value) -> Value {
        self.announcing(request).ask(&modern(request.clone()))
    }

    #[track_caller]
    pub(crate) fn list(&self, kind: &str) -> Value {
        self.ask(&request("list", &format!("{kind}/list"), json!({})))
    }

    pub(crate) fn post(&self, message: &Value) -> Response {
        self.start(message).response()
    }

    pub(crate) fn get(&self) -> Response {
        self.send("GET", "").response()
    }

    pub(crate) fn delete(&self) -> Response {
        self.send("DELETE", "").response()
    }

    /// Posts without waiting, so that the test can play the server.
    pub(crate) fn start(&self, message: &Value) -> Pending {
        self.send("POST", &message.to_string())
    }

    pub(crate) fn send(&self, method: &str, body: &str) -> Pending {
        self.send_raw(&(self.head(method, body.len()) + body))
    }

    pub(crate) fn head(&self, method: &str, length: usize) -> String {
        let headers: Vec<_> =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        format!("{method} {} HTTP/1.1\r\n{}Content-Length: {length}\r\n\r\n", self.path, headers.concat())
    }

    pub(crate) fn send_raw(&self, text: &str) -> Pending {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        socket.set_write_timeout(Some(DEADLINE)).unwrap();
        let mut socket: Box<dyn Socket> = match self.tls.clone() {
            Some(config) => {
                let name = ServerName::try_from("127.0.0.1").unwrap();
                Box::new(StreamOwned::new(ClientConnection::new(config, name).unwrap(), socket))
            }
            None => Box::new(socket),
        };
        // A refusal may come before all is written; reading the response tells.
        let _ = socket.write_all(text.as_bytes()).and_then(|()| socket.flush());
        Pending(BufReader::new(socket))
    }
}

/// A request that has been sent. Dropping it disconnects.
pub(crate) struct Pending(Connection);

impl Pending {
    #[track_caller]
    pub(crate) fn response(self) -> Response {
        let mut connection = self.0;
        let head = Head::read(&mut connection).expect("no response arrived");
        let body: Box<dyn BufRead> = match head.get("Transfer-Encoding") {
            Some(_) => Box::new(BufReader::new(Chunks::new(connection))),
            None => Box::new(connection.take(head.length())),
        };
        Response { status: head.word(1).parse().unwrap(), head, body, last_id: None }
    }

    /// Whether the other end hangs up before the deadline.
    pub(crate) fn is_cut_off(&mut self) -> bool {
        let error = io::copy(&mut self.0, &mut io::sink()).err();
        error.is_none_or(|error| !matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut))
    }
}

/// Dropping it disconnects.
pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) head: Head,
    /// The id of the last event read.
    pub(crate) last_id: Option<String>,
    body: Box<dyn BufRead>,
}

impl Response {
    pub(crate) fn is_stream(&self) -> bool {
        self.head.get("Content-Type").is_some_and(|kind| kind.starts_with("text/event-stream"))
    }

    /// The name and data of the next event that has data; `None` at the stream's end.
    #[track_caller]
    pub(crate) fn event(&mut self) -> Option<(String, String)> {
        let start = Instant::now();
        let (mut name, mut data) = (String::new(), String::new());
        for line in (&mut self.body).lines() {
            assert!(start.elapsed() < DEADLINE, "no event arrived");
            let line = line.unwrap();
            match line.split_once(':') {
                Some(("event", value)) => name = value.trim().to_owned(),
                Some(("data", value)) => data.push_str(value.trim()),
                Some(("id", value)) => self.last_id = Some(value.trim().to_owned()),
                None if !data.is_empty() => return Some((name, data)),
                _ => {}
            }
        }
        None
    }

    /// The whole body.
    pub(crate) fn text(&mut self) -> String {
        io::read_to_string(&mut self.body).unwrap()
    }

    /// The JSON body, or the next message of a stream.
    #[track_caller]
    pub(crate) fn message(&mut self) -> Value {
        let text = if self.is_stream() {
            let (name, data) = self.event().expect("the stream ended");
            assert_eq!(name, "message");
            data
        } else {
            self.text()
        };
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in {}: {text}", self.status))
    }

    /// The next message that is neither a notification nor a request.
    #[track_caller]
    pub(crate) fn reply(&mut self) -> Value {
        loop {
            let message = self.message();
            if message.get("method").is_none() {
                return message;
            }
        }
    }

    /// The JSON-RPC error of a refusal, once its status has proved to be `status`.
    #[track_caller]
    pub(crate) fn refused(&mut self, status: u16) -> Value {
        assert_eq!(self.status, status, "{:?}", self.head);
        let reply = self.message();
        assert!(reply["error"]["message"].is_string(), "{reply}");
        reply["error"].clone()
    }
}
