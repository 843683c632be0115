//! A scriptable HTTP server on loopback.

use std::io::{BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use super::http::{Connection, Head, Socket};
use super::{Identity, answer, wait_for};

/// Records each request and hands it to a script, on a thread for each connection.
pub(crate) struct Mock {
    origin: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) head: Head,
    pub(crate) path: String,
    /// The JSON-RPC method, or else the HTTP one.
    pub(crate) method: String,
    pub(crate) body: String,
    pub(crate) message: Value,
    /// Connections are numbered as they come.
    pub(crate) connection: usize,
}

impl Mock {
    /// An ordinary MCP server of both eras.
    pub(crate) fn server() -> Self {
        Self::new(Exchange::serve)
    }

    /// An ordinary server, but for one method.
    pub(crate) fn on(method: &'static str, script: impl Fn(&mut Exchange) + Send + Sync + 'static) -> Self {
        Self::new(move |http| if http.request.method == method { script(http) } else { http.serve() })
    }

    /// A script that writes no response hangs up.
    pub(crate) fn new(script: impl Fn(&mut Exchange) + Send + Sync + 'static) -> Self {
        Self::start(None, script)
    }

    pub(crate) fn secure(identity: &Identity) -> Self {
        Self::start(Some(identity.server()), Exchange::serve)
    }

    fn start(tls: Option<Arc<ServerConfig>>, script: impl Fn(&mut Exchange) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let origin = format!("{scheme}://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::new((script, Arc::clone(&requests)));
        thread::spawn(move || {
            for (number, socket) in listener.incoming().map_while(Result::ok).enumerate() {
                socket.set_nodelay(true).unwrap();
                let socket: Box<dyn Socket> = match tls.clone() {
                    Some(config) => {
                        Box::new(StreamOwned::new(ServerConnection::new(config).unwrap(), socket))
                    }
                    None => Box::new(socket),
                };
                let shared = Arc::clone(&shared);
                thread::spawn(move || converse(BufReader::new(socket), number, &shared.0, &shared.1));
            }
        });
        Self { origin, requests }
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    /// The URI of the server's one resource.
    pub(crate) fn resource(&self) -> String {
        format!("note://{}/today", self.origin.split_once("://").unwrap().1)
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub(crate) fn got(&self, method: &str) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.method == method).collect()
    }

    /// Waits for the first request with this method.
    #[track_caller]
    pub(crate) fn first(&self, method: &str) -> Request {
        wait_for(method, || self.got(method).into_iter().next())
    }
}

fn converse(
    mut connection: Connection,
    number: usize,
    script: &impl Fn(&mut Exchange),
    record: &Mutex<Vec<Request>>,
) {
    while let Some(head) = Head::read(&mut connection) {
        let mut body = String::new();
        let _ = (&mut connection).take(head.length()).read_to_string(&mut body);
        let message: Value = serde_json::from_str(&body).unwrap_or_default();
        let method = message["method"].as_str().unwrap_or(head.word(0)).to_owned();
        let request =
            Request { path: head.word(1).to_owned(), head, method, body, message, connection: number };
        let mut record = record.lock().unwrap();
        let earlier = record.iter().filter(|earlier| earlier.method == request.method).count();
        record.push(request.clone());
        drop(record);

        let mut exchange = Exchange { request, earlier, connection, reusable: false };
        script(&mut exchange);
        if !exchange.reusable {
            return;
        }
        connection = exchange.connection;
    }
}

/// One request, and the means to answer it.
pub(crate) struct Exchange {
    pub(crate) request: Request,
    /// How many requests with this method came before.
    pub(crate) earlier: usize,
    connection: Connection,
    reusable: bool,
}

impl Exchange {
    /// Answers as an ordinary server. Its sessions are `upstream-0`, `upstream-1` and so on.
    pub(crate) fn serve(&mut self) {
        let is_request = ["id", "method"].iter().all(|key| self.request.message.get(*key).is_some());
        let headers = match self.request.method.as_str() {
            "GET" => return self.respond(405, "", ""),
            "DELETE" => return self.respond(200, "", ""),
            _ if !is_request => return self.respond(202, "", ""),
            "initialize" => format!("Mcp-Session-Id: upstream-{}\r\n", self.earlier),
            _ => String::new(),
        };
        self.respond(200, &format!("{headers}Content-Type: application/json\r\n"), &self.reply().to_string());
    }

    /// What an ordinary server would answer.
    pub(crate) fn reply(&self) -> Value {
        usual_reply(&self.request.message, self.request.head.get("Host").unwrap())
    }

    pub(crate) fn json(&mut self, body: &Value) {
        self.respond(200, "Content-Type: application/json\r\n", &body.to_string());
    }

    pub(crate) fn answer(&mut self, result: Value) {
        self.json(&answer(&self.request.message, result));
    }

    /// Each line of `headers` ends in CRLF.
    pub(crate) fn respond(&mut self, status: u16, headers: &str, body: &str) {
        self.write(format!(
            "HTTP/1.1 {status} Mock\r\n{headers}Content-Length: {}\r\n\r\n{body}",
            body.len()
        ));
        self.reusable = true;
    }

    /// Starts an SSE stream, which ends with the script.
    pub(crate) fn stream(&mut self) {
        self.write("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n");
    }

    pub(crate) fn event(&mut self, message: &Value) {
        self.write(format!("event: message\ndata: {message}\n\n"));
    }

    pub(crate) fn write(&mut self, bytes: impl AsRef<[u8]>) {
        let socket = self.connection.get_mut();
        // If the proxy has gone, the test notices on the client's side.
        let _ = socket.write_all(bytes.as_ref()).and_then(|()| socket.flush());
    }

    /// Waits until the proxy hangs up.
    pub(crate) fn linger(&mut self) {
        let _ = self.connection.read_to_end(&mut Vec::new());
    }
}

/// The reply of a server with the tools `read`, `delete` and `locate`, one prompt and one resource.
pub(super) fn usual_reply(request: &Value, host: &str) -> Value {
    let params = &request["params"];
    let capabilities = json!({
        "tools": {}, "prompts": {}, "resources": {}, "completions": {},
        "tasks": {"requests": {"tools": {"call": {}}}},
    });
    let mut result = match request["method"].as_str().unwrap_or_default() {
        "initialize" => json!({
            "protocolVersion": params["protocolVersion"],
            "capabilities": capabilities,
            "serverInfo": {"name": "mock", "version": "1"},
        }),
        "server/discover" => json!({"supportedVersions": ["2026-07-28"], "capabilities": capabilities}),
        "tools/list" => {
            let region = json!({"region": {"type": "string", "x-mcp-header": "Region"}});
            json!({"tools": [
                {"name": "read", "inputSchema": {"type": "object"}},
                {"name": "delete", "inputSchema": {"type": "object"}},
                {"name": "locate", "inputSchema": {"type": "object", "properties": region}},
            ]})
        }
        "tools/call" if params.get("task").is_some() => {
            json!({"task": {"taskId": "t1", "status": "working"}})
        }
        "tools/call" => json!({"content": [{"type": "text", "text": params["arguments"].to_string()}]}),
        "tasks/get" => json!({"taskId": params["taskId"], "status": "completed"}),
        "prompts/list" => json!({"prompts": [{"name": "greet"}]}),
        "resources/list" => json!({"resources": [{"name": "today", "uri": format!("note://{host}/today")}]}),
        "resources/templates/list" => json!({"resourceTemplates": []}),
        _ => json!({}),
    };
    if params["_meta"].get("io.modelcontextprotocol/protocolVersion").is_some() {
        result["resultType"] = json!("complete");
        result["ttlMs"] = json!(60_000);
        result["cacheScope"] = json!("public");
    }
    answer(request, result)
}
