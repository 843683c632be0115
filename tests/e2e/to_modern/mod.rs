//! A legacy client reaches a server that speaks only the modern era.

mod calls;
mod input;
mod subscriptions;

use serde_json::{Value, json};

use crate::harness::{Mock, Peer, Process, Puppet, Session, Site, answer, notification, request};

const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

/// A stdio session in which the test plays a modern-only server.
struct Translated {
    session: Session<Peer>,
    /// The client's answer to `initialize`.
    hello: Value,
    /// The server's first subscription, if it has promised any changes.
    listen: Value,
}

impl Translated {
    /// Starts a session whose client can be asked anything, and whose server announces no changes.
    fn new() -> Self {
        Self::start(
            &Site::new(""),
            json!({"elicitation": {}, "sampling": {}, "roots": {}}),
            json!({"tools": {}}),
        )
    }

    fn start(site: &Site, of_client: Value, of_server: Value) -> Self {
        let (puppet, mut listen) = (Puppet::new(), Value::Null);
        let (proxy, client) = Process::spawn(site.proxy(&[]).args(puppet.command()));
        let session = Session { proxy, client, server: puppet.bare_peer(), site: site.clone() };
        let info = json!({"name": "e2e", "version": "1"});
        let params = json!({"protocolVersion": "2025-06-18", "capabilities": of_client, "clientInfo": info});
        session.client.send(request(0, "initialize", params));
        let listens = of_server.to_string().contains("listChanged");
        loop {
            let message = session.server.recv();
            if message["method"] == "initialize" {
                session.server.send(refusal(&message));
            } else if message["method"] == "server/discover" {
                session.server.answer(&message, discovery(&of_server));
                let is_probe = message["params"]["_meta"]["io.modelcontextprotocol/clientInfo"] != info;
                if !is_probe && !listens {
                    break;
                }
            } else {
                session.server.send(acknowledgement(&message));
                listen = message;
                break;
            }
        }
        let hello = session.client.recv();
        session.client.send(notification("notifications/initialized", json!({})));
        Self { session, hello, listen }
    }

    fn peers(&self) -> (&Peer, &Peer) {
        (&self.session.client, &self.session.server)
    }

    /// Proves with a marker that neither side has a message waiting.
    #[track_caller]
    fn assert_quiet(&self) {
        self.session.exchange(request("marker", "prompts/list", json!({})), json!({"prompts": []}));
    }
}

/// An HTTP server that refuses whatever is not modern.
pub(crate) fn modern_only() -> Mock {
    Mock::new(|http| {
        if http.request.message["params"]["_meta"].get(VERSION).is_some() {
            return http.serve();
        }
        let body = refusal(&http.request.message).to_string();
        http.respond(400, "Content-Type: application/json\r\n", &body);
    })
}

fn refusal(request: &Value) -> Value {
    let data = json!({"supported": ["2026-07-28"], "requested": "2025-11-25"});
    let error = json!({"code": -32022, "message": "Unsupported protocol version", "data": data});
    json!({"jsonrpc": "2.0", "id": request["id"], "error": error})
}

fn discovery(capabilities: &Value) -> Value {
    json!({
        "resultType": "complete",
        "supportedVersions": ["2026-07-28"],
        "capabilities": capabilities,
        "instructions": "Be brief.",
        "ttlMs": 0,
        "cacheScope": "public",
        "_meta": {"io.modelcontextprotocol/serverInfo": {"name": "new", "version": "2"}},
    })
}

/// Agrees to all that a `subscriptions/listen` asks for.
#[track_caller]
fn acknowledgement(listen: &Value) -> Value {
    assert_eq!(listen["method"], "subscriptions/listen", "{listen}");
    let params = json!({"notifications": listen["params"]["notifications"]});
    on(listen, "notifications/subscriptions/acknowledged", params)
}

/// A notification on a subscription.
fn on(listen: &Value, method: &str, mut params: Value) -> Value {
    params["_meta"][SUBSCRIPTION_ID] = listen["id"].clone();
    notification(method, params)
}

fn done(request: &Value) -> Value {
    answer(request, json!({"resultType": "complete", "content": []}))
}
