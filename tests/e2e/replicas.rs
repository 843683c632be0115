//! A legacy session that moves between replicas on one Redis.

use std::collections::HashSet;
use std::sync::{Mutex, mpsc};

use serde_json::{Value, json};

use crate::harness::{Client, Echo, Gateway, Mock, Puppet, Redis, Site, call, initialize, outcome, read};

const ANN: &str = "ann-0123456789abcdef0123456789abcdef";
const BOB: &str = "bob-0123456789abcdef0123456789abcdef";

struct Pair {
    first: Gateway,
    second: Gateway,
    server: Mock,
    redis: Redis,
}

impl Pair {
    fn start() -> Self {
        let (redis, server) = (Redis::start(), Mock::server());
        let site = Site::new(&format!(
            "callers: {{ann: {{token: {ANN}}}, bob: {{token: {BOB}}}}}\n\
             tools: {{read: {{rate_limit: {{max: 3, window: 1h}}}}}}"
        ));
        let replica = || site.listen_for(&server, &["--state-dsn", &redis.dsn()]);
        let (first, second) = (replica(), replica());
        Self { first, second, server, redis }
    }

    /// One session of Ann's, opened on the first replica, as a client of each.
    fn session(&self) -> (Client, Client) {
        let ann = self.first.client.bearing(ANN);
        let response = ann.post(&initialize());
        let id = response.head.get("Mcp-Session-Id").unwrap().to_owned();
        (ann.join(response), self.second.client.bearing(ANN).with("Mcp-Session-Id", &id))
    }
}

#[test]
fn a_session_moves_and_survives_its_first_replica() {
    let pair = Pair::start();
    let (here, there) = pair.session();
    assert_eq!(outcome(&here.ask(&read())), "allowed");
    assert_eq!(outcome(&there.ask(&read())), "allowed");
    pair.first.proxy.kill();
    assert_eq!(outcome(&there.ask(&read())), "allowed");
    assert_eq!(outcome(&there.ask(&read())), "rate_limited");

    assert_eq!(pair.server.got("initialize").len(), 1);
    let calls = pair.server.got("tools/call");
    for call in &calls {
        assert_eq!(call.head.get("Mcp-Session-Id"), Some("upstream-0"));
        assert_eq!(call.head.get("MCP-Protocol-Version"), Some("2025-11-25"));
    }
    let ids: HashSet<_> = calls.iter().map(|call| call.message["id"].to_string()).collect();
    assert_eq!((calls.len(), ids.len()), (3, 3));
}

#[test]
fn a_replica_that_stops_leaves_the_session_and_its_counters() {
    let pair = Pair::start();
    let (here, there) = pair.session();
    for _ in 0..2 {
        assert_eq!(outcome(&here.ask(&read())), "allowed");
    }
    pair.first.proxy.signal("TERM");
    pair.first.proxy.exit_code();
    assert_eq!(pair.server.got("DELETE").len(), 0);
    assert_eq!(outcome(&there.ask(&read())), "allowed");
    assert_eq!(outcome(&there.ask(&read())), "rate_limited");
}

#[test]
fn another_caller_cannot_adopt_or_end_it() {
    let pair = Pair::start();
    let (_, there) = pair.session();
    there.bearing(BOB).post(&read()).refused(404);
    there.bearing(BOB).delete().refused(404);
    assert_eq!(outcome(&there.ask(&read())), "allowed");
    there.bearing(BOB).post(&read()).refused(404);
}

#[test]
fn a_delete_on_one_replica_ends_it_on_all() {
    let pair = Pair::start();
    let (here, there) = pair.session();
    assert_eq!(there.delete().status, 200);
    assert_eq!(pair.server.first("DELETE").head.get("Mcp-Session-Id"), Some("upstream-0"));
    here.post(&read()).refused(404);
    there.post(&read()).refused(404);
}

#[test]
fn without_the_store_a_known_session_goes_on_and_an_unknown_one_gets_503() {
    let pair = Pair::start();
    let (here, there) = pair.session();
    pair.redis.freeze();
    assert_eq!(outcome(&here.list("tools")), "allowed");
    there.post(&read()).refused(503);
}

#[test]
fn a_merged_session_moves_and_starts_its_children_again() {
    let (redis, web, puppet) = (Redis::start(), Mock::server(), Puppet::new());
    let [program, port] = puppet.command();
    let servers = json!({"shell": {"command": program, "args": [port]}, "web": {"url": web.url("/mcp")}});
    let site = Site::new(&format!("servers: {servers}"));
    std::thread::spawn(move || {
        loop {
            Echo::new(puppet.peer());
        }
    });
    let [first, second] = [(); 2].map(|()| site.listen(&["--state-dsn", &redis.dsn()]));
    let open_at = |path| {
        let response = first.client.at(path).post(&initialize());
        let there =
            second.client.at(path).with("Mcp-Session-Id", response.head.get("Mcp-Session-Id").unwrap());
        (first.client.at(path).join(response), there)
    };
    let use_both = |client: &Client| {
        for tool in ["shell__read", "web__read"] {
            assert_eq!(outcome(&client.ask(&call(1, tool, json!({})))), "allowed", "{tool}");
        }
    };
    let ((here, there), (_, alone)) = (open_at("/mcp"), open_at("/mcp/shell"));
    use_both(&here);
    first.proxy.kill();
    use_both(&there);
    assert_eq!(web.got("initialize").len(), 1);
    // A client that talks to the child alone is told that the child's session is gone.
    alone.post(&read()).refused(404);
}

#[test]
fn a_merged_session_opens_its_own_stream_to_a_2024_server_on_each_replica() {
    let stream = Mutex::new(mpsc::channel::<Value>().0);
    let old = Mock::new(move |http| {
        if http.request.method == "GET" {
            let (replies, queue) = mpsc::channel();
            *stream.lock().unwrap() = replies;
            http.stream();
            http.write("event: endpoint\ndata: /messages\n\n");
            queue.iter().for_each(|reply| http.event(&reply));
        } else if http.request.path == "/messages" {
            if http.request.message.get("id").is_some() {
                stream.lock().unwrap().send(http.reply()).unwrap();
            }
            http.respond(202, "", "");
        } else {
            http.respond(405, "", "");
        }
    });
    let (redis, site) =
        (Redis::start(), Site::new(&format!("servers: {{old: {{url: '{}'}}}}", old.url("/sse"))));
    let [first, second] = [(); 2].map(|()| site.listen(&["--state-dsn", &redis.dsn()]));
    let response = first.client.post(&initialize());
    let there = second.client.with("Mcp-Session-Id", response.head.get("Mcp-Session-Id").unwrap());
    for client in [first.client.join(response), there] {
        assert_eq!(outcome(&client.ask(&call(1, "old__read", json!({})))), "allowed");
    }
    assert_eq!(old.got("GET").len(), 2);
}
