//! A server's `timeout`, and the circuit breaker that all sessions share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::{error_message, progress};
use crate::harness::{
    Client, Gateway, Mock, Puppet, Site, assert_mentions, call, eventually, names, outcome, request,
    serve_until, text, wait_for,
};

const ANN: &str = "ann-0123456789abcdef0123456789abcdef";
const BOB: &str = "bob-0123456789abcdef0123456789abcdef";

/// Serves `server` as `wiki` with these further keys, beside an ordinary server, to Ann and Bob.
fn gateway(server: &Mock, keys: &str) -> Gateway {
    let (wiki, fine) = (server.url("/mcp"), Mock::server().url("/mcp"));
    Site::new(&format!(
        "callers: {{ann: {{token: {ANN}}}, bob: {{token: {BOB}}}}}\n\
         servers:\n  fine: {{url: '{fine}'}}\n  \
         wiki: {{url: '{wiki}', headers: {{X-User: '${{caller.id}}'}}, {keys}}}"
    ))
    .listen(&[])
}

/// A server that answers nothing while the flag is set.
fn hanging() -> (Mock, Arc<AtomicBool>) {
    let is_hung = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&is_hung);
    (Mock::new(move |http| if flag.load(Ordering::SeqCst) { http.linger() } else { http.serve() }), is_hung)
}

fn wiki(tool: &str) -> Value {
    call(1, &format!("wiki__{tool}"), json!({}))
}

fn lists_wiki(client: &Client) -> bool {
    let listed = client.list("tools");
    assert!(names(&listed).contains(&"fine__read"), "{listed}");
    names(&listed).contains(&"wiki__read")
}

fn open_breakers(gateway: &Gateway) -> Vec<Value> {
    let report: Value = serde_json::from_str(&gateway.site.run(&["status", "--json"]).stdout).unwrap();
    report["proxies"][0]["breakers"].as_array().cloned().unwrap_or_default()
}

#[test]
fn a_call_past_the_timeout_is_cancelled_and_trips_nothing() {
    let server = Mock::on("tools/call", |http| {
        if http.request.message["params"]["name"] == "read" {
            return http.serve();
        }
        http.stream();
        http.event(&progress(&http.request.message));
        http.linger();
    });
    let gateway = gateway(&server, "timeout: 1s");
    let (ann, bob) = (gateway.client.bearing(ANN).session(), gateway.client.bearing(BOB).session());
    let slow: Vec<_> = (0..8).map(|_| ann.start(&wiki("slow"))).collect();
    for pending in slow {
        assert_mentions(
            error_message(&pending.response().reply()),
            &["wiki", "timeout of 1s", "may have run"],
        );
    }
    let cancelled = server.first("notifications/cancelled").message["params"]["requestId"].clone();
    assert!(server.got("tools/call").iter().any(|call| call.message["id"] == cancelled));
    assert_mentions(error_message(&gateway.client.bearing(ANN).ask_modern(&wiki("slow"))), &["timeout"]);
    for client in [ann, bob] {
        assert!(lists_wiki(&client));
        assert_eq!(outcome(&client.ask(&wiki("read"))), "allowed");
    }
    assert_eq!(gateway.proxy.logged("circuit breaker"), 0);
}

#[test]
fn a_hung_server_is_left_out_for_all_sessions_and_rejoins_by_itself() {
    let (server, is_hung) = hanging();
    let gateway = gateway(&server, "");
    let ann = gateway.client.bearing(ANN).session();
    let mut news = ann.get();
    is_hung.store(true, Ordering::SeqCst);
    assert!(!lists_wiki(&ann));

    let bob = gateway.client.bearing(BOB);
    let replies = [ann.ask(&wiki("read")), bob.session().ask(&wiki("read")), bob.ask_modern(&wiki("read"))];
    for reply in replies {
        assert_mentions(error_message(&reply), &["wiki", "circuit breaker is open", "did not run"]);
    }
    assert!(server.got("tools/call").is_empty());
    assert!((0..20).all(|_| !lists_wiki(&ann)));
    assert!(server.got("tools/list").len() < 20);
    let open = wait_for("the breaker's state", || open_breakers(&gateway).pop());
    assert_eq!((&open["server"], &open["everyone"]), (&json!("wiki"), &json!(true)));
    assert_mentions(&gateway.site.run(&["status"]).exited(0), &["NOT ANSWERING", "wiki", "all sessions"]);

    is_hung.store(false, Ordering::SeqCst);
    while news.message()["method"] != "notifications/tools/list_changed" {}
    assert!(lists_wiki(&ann));
    assert_eq!(outcome(&ann.ask(&wiki("read"))), "allowed");
    gateway.proxy.wait_for_log("circuit breaker is closed");
}

#[test]
fn timeouts_open_the_breaker_of_a_hung_server_at_its_own_path_and_take_no_limit_afterwards() {
    let (server, is_hung) = hanging();
    let site = Site::new(&format!(
        "servers: {{wiki: {{url: '{}', timeout: 1s}}}}\n\
         tools: {{wiki__locate: {{rate_limit: {{max: 1, window: 1h}}}}}}",
        server.url("/mcp")
    ));
    let gateway = site.listen(&[]);
    let client = gateway.client.at("/mcp/wiki").session();
    let ask = |tool| client.ask(&call(1, tool, json!({})));
    assert_eq!(outcome(&ask("read")), "allowed");
    is_hung.store(true, Ordering::SeqCst);
    eventually("the breaker to open", || error_message(&ask("read")).contains("circuit breaker"));
    assert_mentions(error_message(&ask("locate")), &["did not run"]);
    is_hung.store(false, Ordering::SeqCst);
    eventually("the server to rejoin", || outcome(&ask("read")) == "allowed");
    assert_eq!(outcome(&ask("locate")), "allowed");
}

#[test]
fn a_server_that_never_answers_its_handshake_opens_the_breaker() {
    let gateway = gateway(&Mock::new(|http| http.linger()), "");
    assert!(!lists_wiki(&gateway.client.bearing(ANN).session()));
    let reply = gateway.client.bearing(BOB).session().ask(&wiki("read"));
    assert_mentions(error_message(&reply), &["wiki", "circuit breaker is open"]);
}

#[test]
fn a_server_that_hangs_for_one_caller_serves_the_other() {
    let server = Mock::on("tools/list", |http| {
        if http.request.head.get("X-User") == Some("ann") { http.linger() } else { http.serve() }
    });
    let gateway = gateway(&server, "");
    let (ann, bob) = (gateway.client.bearing(ANN).session(), gateway.client.bearing(BOB).session());
    assert!(!lists_wiki(&ann));
    eventually("Bob's call", || outcome(&bob.ask(&wiki("read"))) == "allowed");
    assert!(lists_wiki(&bob) && !lists_wiki(&ann));
    eventually("the breaker's state", || open_breakers(&gateway).iter().any(|it| it["everyone"] == false));
}

#[test]
fn refused_credentials_trip_nothing() {
    let server = Mock::new(|http| match http.request.head.get("X-User") {
        Some("ann") => http.respond(403, "", ""),
        _ => http.serve(),
    });
    let gateway = gateway(&server, "timeout: 1m");
    let (ann, bob) = (gateway.client.bearing(ANN).session(), gateway.client.bearing(BOB).session());
    for _ in 0..10 {
        assert!(!lists_wiki(&ann));
        assert_mentions(error_message(&ann.ask(&wiki("read"))), &["credentials"]);
    }
    assert_eq!(outcome(&bob.ask(&wiki("read"))), "allowed");
    assert_eq!(gateway.proxy.logged("circuit breaker"), 0);
}

#[test]
fn a_long_call_that_blocks_a_shared_child_is_not_cut_and_other_calls_wait() {
    let puppet = Puppet::new();
    let [program, port] = puppet.command();
    let servers = json!({"wiki": {"command": program, "args": [port], "share": "all"}});
    let gateway = Site::new(&format!("servers: {servers}")).listen(&[]);
    let (calls, received) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        loop {
            let (child, calls) = (puppet.peer(), calls.clone());
            std::thread::spawn(move || _ = calls.send((serve_until(&child, "tools/call"), child)));
        }
    });
    let (first, second) = (gateway.client.session(), gateway.client.session());
    let long = first.start(&wiki("slow"));
    let (blocking, child) = wait_for("the long call", || received.try_recv().ok());
    assert_eq!(outcome(&second.ask(&request(2, "tools/list", json!({})))), "allowed");
    let waiting = second.start(&wiki("read"));
    let answer = |call: &Value| child.answer(call, json!({"content": [{"type": "text", "text": "done"}]}));
    let queued = std::iter::repeat_with(|| child.recv()).find(|it| it["method"] == "tools/call").unwrap();
    for (call, pending) in [(blocking, long), (queued, waiting)] {
        answer(&call);
        assert_eq!(text(&pending.response().reply()), "done");
    }
}

#[test]
fn a_call_does_not_wait_for_a_child_that_never_starts() {
    let puppet = Puppet::new();
    let [program, port] = puppet.command();
    let servers = json!({"wiki": {"command": program, "args": [port]}});
    let gateway = Site::new(&format!("servers: {servers}")).listen(&[]);
    let replies = [gateway.client.session().ask(&wiki("read")), gateway.client.ask_modern(&wiki("read"))];
    for reply in replies {
        assert_mentions(error_message(&reply), &["wiki", "circuit breaker is open", "did not run"]);
    }
}
