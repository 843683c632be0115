//! A legacy session that moves between replicas on one Redis.

use std::collections::HashSet;

use crate::harness::{Client, Gateway, Mock, Redis, Site, initialize, outcome, read};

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
