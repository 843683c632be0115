//! A client and a server with the proxy between them.

use std::process::Command;

use serde_json::{Value, json};

use super::echo::handshake;
use super::{Echo, Peer, Process, Puppet, Site, call, notification, outcome, request};

/// The server is a [`Peer`] that the test scripts, or an [`Echo`].
pub(crate) struct Session<Server> {
    pub(crate) proxy: Process,
    pub(crate) client: Peer,
    pub(crate) server: Server,
    /// Last, so that the folder outlives the process.
    pub(crate) site: Site,
}

impl Session<Peer> {
    /// Runs `command` with the puppet's command line added to its end.
    pub(crate) fn start(site: &Site, command: &mut Command) -> Self {
        let puppet = Puppet::new();
        let (proxy, client) = Process::spawn(command.args(puppet.command()));
        let server = if site.needs_definitions() { puppet.peer().listing_tools() } else { puppet.peer() };
        Self { proxy, client, server, site: site.clone() }
    }

    /// Leaves the server to answer by itself, and shakes hands with it.
    pub(crate) fn echoing(self) -> Session<Echo> {
        self.initialize("2025-11-25");
        let Self { proxy, client, server, site } = self;
        Session { proxy, client, server: Echo::new(server), site }
    }

    /// Returns the reply that the client got.
    pub(crate) fn initialize(&self, revision: &str) -> Value {
        let client = json!({"name": "e2e", "version": "1"});
        let params = json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": client});
        let (_, reply) = self.exchange(request(0, "initialize", params), handshake(&json!(revision)));
        self.client.send(notification("notifications/initialized", json!({})));
        assert_eq!(self.server.recv()["method"], "notifications/initialized");
        reply
    }

    /// Takes a request to the server and `result` back. Returns what the server and the client got.
    #[track_caller]
    pub(crate) fn exchange(&self, request: Value, result: Value) -> (Value, Value) {
        self.client.send(request.clone());
        let received = self.server.recv();
        assert_eq!(received["method"], request["method"], "the server got {received}");
        self.server.answer(&received, result);
        let reply = self.client.recv();
        assert_eq!(reply["id"], request["id"], "the client got {reply}");
        (received, reply)
    }

    /// Sends a message that the proxy must answer by itself, and returns that answer.
    #[track_caller]
    pub(crate) fn stopped(&self, line: impl AsRef<[u8]>) -> Value {
        self.client.send_line(line);
        let reply = self.client.recv();
        self.assert_quiet();
        reply
    }

    /// Proves with a marker that neither side has a message waiting, and that the session still works.
    #[track_caller]
    pub(crate) fn assert_quiet(&self) {
        self.exchange(request("marker", "ping", json!({})), json!({}));
    }
}

impl Session<Echo> {
    /// Sends a request and returns its reply, passing over notifications.
    #[track_caller]
    pub(crate) fn ask(&self, request: Value) -> Value {
        let id = request["id"].clone();
        self.client.send(request);
        loop {
            let message = self.client.recv();
            if message.get("method").is_none() {
                assert_eq!(message["id"], id, "the client got {message}");
                return message;
            }
        }
    }

    #[track_caller]
    pub(crate) fn call(&self, tool: &str, arguments: Value) -> Value {
        self.ask(call(1, tool, arguments))
    }

    /// Calls a tool, and returns the [`outcome`].
    #[track_caller]
    pub(crate) fn judge(&self, tool: &str, arguments: Value) -> String {
        outcome(&self.call(tool, arguments)).to_owned()
    }

    /// The outcomes of calling each tool in turn, with no arguments.
    pub(crate) fn outcomes(&self, tools: &[&str]) -> Vec<String> {
        tools.iter().map(|tool| self.judge(tool, json!({}))).collect()
    }
}
