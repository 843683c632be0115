//! A stdio client in front of an HTTP server.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use serde_json::{Value, json};

use super::renewal::{forgetful, is_forgotten};
use super::{error_message, progress, watched};
use crate::harness::{
    Identity, Mock, Peer, Process, Site, assert_mentions, call, cancel, eventually, initialize, modern,
    names, notification, outcome, read, request,
};

struct Bridge {
    _proxy: Process,
    client: Peer,
    _site: Site,
}

impl Bridge {
    fn to(server: &Mock) -> Self {
        Self::start(Site::new("hide: [delete]"), &server.url("/mcp"), |command| command)
    }

    fn start(site: Site, url: &str, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let (proxy, client) =
            Process::spawn(adjust(&mut site.command(&["-c", "policy.yaml", "--upstream", url])));
        Self { _proxy: proxy, client, _site: site }
    }

    #[track_caller]
    fn initialized(self) -> Self {
        let reply = self.ask(initialize());
        assert_eq!(outcome(&reply), "allowed", "{reply}");
        self.client.send(notification("notifications/initialized", json!({})));
        self
    }

    #[track_caller]
    fn ask(&self, request: Value) -> Value {
        self.client.send(request.clone());
        loop {
            let message = self.client.recv();
            if message.get("method").is_none() {
                assert_eq!(message["id"], request["id"], "the client got {message}");
                return message;
            }
        }
    }
}

#[test]
fn the_url_headers_session_and_revision_are_sent_exactly() {
    let server = Mock::server();
    let url = server.url("/v1/mcp?team=a%20b");
    let bridge = Bridge::start(Site::new(""), &url, |command| command.args(["--header", "X-Key: k"]));
    assert_eq!(outcome(&bridge.initialized().ask(read())), "allowed");
    let call = server.first("tools/call");
    assert_eq!(call.path, "/v1/mcp?team=a%20b");
    assert_eq!(call.head.get("X-Key"), Some("k"));
    assert_eq!(call.head.get("Mcp-Session-Id"), Some("upstream-0"));
    assert_eq!(call.head.get("MCP-Protocol-Version"), Some("2025-11-25"));
}

#[test]
fn a_compressed_reply_is_never_asked_for() {
    let server = Mock::server();
    Bridge::to(&server).initialized();
    assert_eq!(server.first("initialize").head.get("Accept-Encoding").unwrap_or("identity"), "identity");
}

#[test]
fn connections_are_pooled() {
    let server = Mock::server();
    let bridge = Bridge::to(&server).initialized();
    for _ in 0..20 {
        assert_eq!(outcome(&bridge.ask(read())), "allowed");
    }
    assert!(server.got("tools/call").iter().all(|call| call.connection < 10));
}

#[test]
fn a_modern_stdio_client_has_its_headers_built() {
    let server = Mock::server();
    assert_eq!(
        outcome(&Bridge::to(&server).ask(modern(call(1, "locate", json!({"region": "eu"}))))),
        "allowed"
    );
    let head = server.first("tools/call").head;
    assert_eq!([head.get("Mcp-Name"), head.get("Mcp-Param-Region")], [Some("locate"), Some("eu")]);
}

#[test]
fn odd_event_streams_are_read_and_lists_still_filtered() {
    let server = Mock::on("tools/list", |http| {
        let reply = http.reply().to_string().replacen(',', ",\ndata:", 1);
        let events =
            format!(": hello\n\nid: 1\ndata:\n\nevent: junk\ndata: ?\n\ndata: no JSON\n\ndata: {reply}\n\n");
        http.stream();
        for byte in events.replace('\n', ["\n", "\r\n", "\r"][http.earlier % 3]).bytes() {
            http.write([byte]);
        }
    });
    let bridge = Bridge::to(&server).initialized();
    for id in 1..=3 {
        assert_eq!(names(&bridge.ask(request(id, "tools/list", json!({})))), ["read", "locate"]);
    }
}

#[test]
fn a_stream_that_the_server_breaks_off_is_resumed() {
    let reply = Mutex::new(Value::Null);
    let server = Mock::new(move |http| {
        if http.request.method == "tools/call" {
            *reply.lock().unwrap() = http.reply();
            http.stream();
            http.write("id: e1\nretry: 10\ndata:\n\n");
        } else if http.request.head.get("Last-Event-ID") == Some("e1") {
            http.stream();
            http.event(&reply.lock().unwrap());
        } else {
            http.serve();
        }
    });
    assert_eq!(outcome(&Bridge::to(&server).initialized().ask(read())), "allowed");
    assert_eq!(server.got("tools/call").len(), 1);
}

#[test]
fn a_call_whose_reply_is_lost_fails_and_is_not_sent_again() {
    let server = Mock::on("tools/call", |http| {
        if http.earlier == 0 {
            http.stream();
        }
    });
    let bridge = Bridge::to(&server).initialized();
    for sent in 1..=2 {
        assert_eq!(outcome(&bridge.ask(read())), "error");
        assert_eq!(server.got("tools/call").len(), sent);
    }
}

#[test]
fn the_servers_get_stream_reaches_the_client() {
    let server = Mock::on("GET", |http| {
        http.stream();
        http.event(&notification("notifications/prompts/list_changed", json!({})));
        http.linger();
    });
    assert_eq!(
        Bridge::to(&server).initialized().client.recv()["method"],
        "notifications/prompts/list_changed"
    );
}

/// Reports progress on a call and never answers. The flag is set once the proxy has hung up.
fn stalling() -> (Mock, Arc<AtomicBool>) {
    let hung_up = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&hung_up);
    let server = Mock::on("tools/call", move |http| {
        http.stream();
        http.event(&progress(&http.request.message));
        http.linger();
        flag.store(true, Ordering::SeqCst);
    });
    (server, hung_up)
}

#[test]
fn a_legacy_cancellation_is_posted() {
    let (server, _) = stalling();
    let bridge = Bridge::to(&server).initialized();
    bridge.client.send(watched());
    assert_eq!(bridge.client.recv()["params"]["progressToken"], "mine");
    bridge.client.send(cancel(1));
    let cancellation = server.first("notifications/cancelled").message;
    assert_eq!(cancellation["params"]["requestId"], server.first("tools/call").message["id"]);
}

#[test]
fn a_modern_cancellation_is_a_disconnect() {
    let (server, hung_up) = stalling();
    let bridge = Bridge::to(&server);
    bridge.client.send(modern(watched()));
    assert_eq!(bridge.client.recv()["params"]["progressToken"], "mine");
    bridge.client.send(cancel(1));
    eventually("the proxy to hang up", || hung_up.load(Ordering::SeqCst));
}

#[test]
fn a_redirect_on_the_same_origin_is_followed() {
    let server = Mock::new(|http| match http.request.path.as_str() {
        "/mcp" => http.respond(307, "Location: /mcp/\r\n", ""),
        _ => http.serve(),
    });
    assert_eq!(outcome(&Bridge::to(&server).initialized().ask(read())), "allowed");
}

#[test]
fn a_redirect_to_another_origin_or_in_a_circle_is_an_error() {
    let elsewhere = Mock::server();
    for target in [elsewhere.url("/mcp"), "/mcp".to_owned()] {
        let server = Mock::new(move |http| http.respond(307, &format!("Location: {target}\r\n"), ""));
        assert_eq!(outcome(&Bridge::to(&server).ask(initialize())), "error");
    }
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_401_names_the_server_and_says_that_it_wants_credentials() {
    let server = Mock::new(|http| http.respond(401, "WWW-Authenticate: Bearer\r\n", ""));
    assert_mentions(error_message(&Bridge::to(&server).ask(initialize())), &["127.0.0.1", "credentials"]);
}

#[test]
fn a_failed_probe_is_answered_from_the_handshake_and_the_clients_own_still_works() {
    for status in [200, 400, 404, 500] {
        let server = Mock::on("server/discover", move |http| {
            http.respond(status, "Content-Type: text/html\r\n", "<p>")
        });
        let bridge = Bridge::to(&server);
        assert_eq!(outcome(&bridge.ask(modern(request("probe", "server/discover", json!({}))))), "allowed");
        assert_eq!(outcome(&bridge.initialized().ask(read())), "allowed");
    }
}

#[test]
fn a_404_starts_a_new_session_and_the_call_is_retried() {
    let server = forgetful();
    assert_eq!(outcome(&Bridge::to(&server).initialized().ask(read())), "allowed");
    assert_eq!(server.got("tools/call")[1].head.get("Mcp-Session-Id"), Some("upstream-1"));
}

#[test]
fn a_404_is_retried_only_once() {
    let server = Mock::new(|http| match http.request.method.as_str() {
        "tools/call" | "ping" => http.respond(404, "", ""),
        _ => http.serve(),
    });
    assert_eq!(outcome(&Bridge::to(&server).initialized().ask(read())), "error");
    assert_eq!(server.got("tools/call").len(), 2);
}

#[test]
fn a_2024_server_is_found_by_trying() {
    let (replies, queue) = mpsc::channel::<Value>();
    let queue = Mutex::new(queue);
    let server = Mock::new(move |http| {
        if http.request.method == "GET" {
            http.stream();
            http.write("event: endpoint\ndata: /messages?session=1\n\n");
            queue.lock().unwrap().iter().for_each(|reply| http.event(&reply));
        } else if http.request.path == "/messages?session=1" {
            http.respond(202, "", "");
            if http.request.message.get("id").is_some() {
                replies.send(http.reply()).unwrap();
            }
        } else {
            http.respond(405, "", "");
        }
    });
    let bridge = Bridge::to(&server).initialized();
    assert_eq!(names(&bridge.ask(request(1, "tools/list", json!({})))), ["read", "locate"]);
}

#[test]
fn an_https_server_is_trusted_only_with_its_ca_file() {
    let identity = Identity::new();
    let server = Mock::secure(&identity);
    assert_eq!(outcome(&Bridge::to(&server).ask(initialize())), "error");
    assert!(server.requests().is_empty());
    let site = Site::new("").with("ca.pem", identity.certificate());
    let bridge = Bridge::start(site, &server.url("/mcp"), |command| command.args(["--ca-file", "ca.pem"]));
    assert_eq!(outcome(&bridge.initialized().ask(read())), "allowed");
}

#[test]
fn the_proxy_variable_is_used_except_for_loopback() {
    let (relay, local) = (Mock::server(), Mock::server());
    // The name is reserved and resolves nowhere: the relay answers in its place.
    let remote = "http://server.invalid/mcp";
    for url in [remote, &local.url("/mcp")] {
        let bridge = Bridge::start(Site::new(""), url, |command| command.env("HTTP_PROXY", relay.url("")));
        assert_eq!(outcome(&bridge.initialized().ask(read())), "allowed");
    }
    assert_eq!(relay.first("tools/call").path, remote);
    assert_eq!([relay.got("tools/call").len(), local.got("tools/call").len()], [1, 1]);
}

#[test]
fn a_400_under_the_requests_id_is_not_resent_though_it_mentions_a_session() {
    let server = Mock::on("tools/call", |http| {
        let error = json!({"code": -32602, "message": "no such debug session"});
        let reply = json!({"jsonrpc": "2.0", "id": http.request.message["id"], "error": error});
        http.respond(400, "Content-Type: application/json\r\n", &reply.to_string());
    });
    assert_mentions(error_message(&Bridge::to(&server).initialized().ask(read())), &["debug session"]);
    assert_eq!([server.got("tools/call").len(), server.got("initialize").len()], [1, 1]);
}

#[test]
fn a_call_cancelled_while_the_session_is_renewed_is_never_sent() {
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let server = Mock::new(move |http| match (http.request.method.as_str(), http.earlier) {
        (method, _) if is_forgotten(method, http.request.head.get("Mcp-Session-Id")) => {
            http.respond(404, "", "")
        }
        ("initialize", 1) => {
            let _ = released.lock().unwrap().recv();
            http.serve();
        }
        _ => http.serve(),
    });
    let bridge = Bridge::to(&server).initialized();
    bridge.client.send(call(1, "first", json!({})));
    eventually("the renewal", || server.got("initialize").len() == 2);
    bridge.client.send(call(2, "unwanted", json!({})));
    // The proxy answers these itself, which shows that it has read all that came before.
    assert_eq!(outcome(&bridge.ask(call(3, "delete", json!({})))), "hidden");
    bridge.client.send(cancel(2));
    assert_eq!(outcome(&bridge.ask(call(4, "delete", json!({})))), "hidden");
    release.send(()).unwrap();

    while bridge.client.recv()["id"] != 1 {}
    assert_eq!(outcome(&bridge.ask(call(5, "unwanted", json!({"again": true})))), "allowed");
    let calls = server.got("tools/call");
    assert_eq!(calls.iter().filter(|call| call.body.contains("unwanted")).count(), 1, "{calls:?}");
}
