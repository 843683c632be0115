//! A 2026-07-28 client in front of a server that needs the handshake.

mod finding;
mod questions;
mod requests;
mod roots;

use serde_json::{Value, json};

use crate::harness::{Mock, Peer, Process, Puppet, Site, modern, request};

const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";

/// A stdio client and a child that the test scripts.
struct Pair {
    proxy: Process,
    client: Peer,
    server: Peer,
    puppet: Puppet,
    _site: Site,
}

impl Pair {
    /// No message has been sent yet.
    fn start(policy: &str) -> Self {
        let (site, puppet) = (Site::new(policy), Puppet::new());
        let (proxy, client) = Process::spawn(site.proxy(&[]).args(puppet.command()));
        Self { proxy, client, server: puppet.bare_peer(), puppet, _site: site }
    }

    /// The client, which has every capability, has discovered the server.
    fn discovered(policy: &str) -> Self {
        let pair = Self::start(policy);
        pair.client.send(capable(discover()));
        refuse_probe(&pair.server);
        shake_hands(&pair.server);
        assert_discovered(&pair.client.recv());
        pair
    }

    /// Proves with a marker that neither side has a message waiting.
    #[track_caller]
    fn assert_quiet(&self) {
        self.client.send(modern(request("marker", "prompts/list", json!({}))));
        self.server.answer(&expect(&self.server, "prompts/list"), json!({"prompts": []}));
        assert_eq!(self.client.recv()["id"], "marker");
    }
}

fn discover() -> Value {
    request("probe", "server/discover", json!({}))
}

/// The request as a modern client sends it that can be asked for anything.
fn capable(request: Value) -> Value {
    let mut request = modern(request);
    request["params"]["_meta"][CAPABILITIES] =
        json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}});
    request
}

#[track_caller]
fn expect(peer: &Peer, method: &str) -> Value {
    let message = peer.recv();
    assert_eq!(message["method"], method, "{message}");
    message
}

#[track_caller]
fn refuse_probe(server: &Peer) {
    server.answer_with_error(&expect(server, "server/discover"), -32601);
}

/// Plays the server's part, and returns the `initialize` that it got.
#[track_caller]
fn shake_hands(server: &Peer) -> Value {
    let initialize = expect(server, "initialize");
    server.answer(&initialize, hello());
    expect(server, "notifications/initialized");
    if initialize["params"]["capabilities"].get("roots").is_some() {
        server.answer(&expect(server, "ping"), json!({}));
    }
    initialize
}

fn hello() -> Value {
    json!({
        "protocolVersion": "2025-11-25",
        "capabilities": {
            "tools": {}, "prompts": {}, "logging": {}, "resources": {"subscribe": true, "listChanged": true},
            "tasks": {"list": {}},
        },
        "serverInfo": {"name": "old", "version": "1"},
        "instructions": "Be brief.",
    })
}

#[track_caller]
fn assert_discovered(reply: &Value) {
    assert_eq!(reply["result"]["supportedVersions"], json!(["2026-07-28"]), "{reply}");
}

/// An HTTP server that answers every modern request with this status and no body.
pub(crate) fn legacy_mock(status: u16) -> Mock {
    Mock::new(move |http| match http.request.head.get("MCP-Protocol-Version") {
        Some("2026-07-28") => http.respond(status, "", ""),
        _ => http.serve(),
    })
}
