//! Finding out that a server needs the handshake.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::{
    Pair, assert_discovered, capable, discover, expect, hello, legacy_mock, refuse_probe, shake_hands,
};
use crate::harness::{Mock, Site, initialize, modern, names, outcome, read, request};

#[test]
fn discovery_is_answered_from_the_handshake_without_tasks() {
    let Pair { client, server, .. } = &Pair::start("");
    let mut probe = modern(discover());
    probe["params"]["_meta"]["io.modelcontextprotocol/clientInfo"] = json!({"name": "agent", "version": "2"});
    probe["params"]["_meta"][super::CAPABILITIES] =
        json!({"sampling": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}});
    client.send(probe);
    refuse_probe(server);
    let params = &shake_hands(server)["params"];
    assert_eq!(params["clientInfo"]["name"], "agent");
    assert_eq!(params["capabilities"], json!({"sampling": {}, "extensions": {}}));

    let reply = client.recv();
    assert_discovered(&reply);
    let result = &reply["result"];
    assert_eq!(result["_meta"]["io.modelcontextprotocol/serverInfo"]["name"], "old");
    assert_eq!((&result["instructions"], &result["cacheScope"]), (&json!("Be brief."), &json!("private")));
    assert_eq!(result["capabilities"].get("tasks"), None);
}

#[test]
fn a_modern_server_gets_only_the_clients_own_discovery() {
    let pair = Pair::start("");
    pair.client.send(modern(discover()));
    let probe = pair.server.recv();
    assert_eq!(probe["params"], modern(discover())["params"]);
    pair.server.answer(&probe, json!({"supportedVersions": ["2026-07-28"], "own": 1}));
    assert_eq!(pair.client.recv()["result"]["own"], 1);
    pair.assert_quiet();
}

#[test]
fn a_client_that_skips_discovery_has_its_call_sent_once_after_the_handshake() {
    let pair = Pair::start("");
    pair.client.send(modern(read()));
    refuse_probe(&pair.server);
    shake_hands(&pair.server);
    let call = pair.server.recv();
    assert_eq!(call["params"], read()["params"]);
    pair.server.answer(&call, json!({"content": []}));
    assert_eq!(pair.client.recv()["result"]["resultType"], "complete");
    pair.assert_quiet();
}

#[test]
fn the_command_that_exits_on_the_probe_is_started_again_and_then_ends_the_proxy() {
    let Pair { proxy, client, server, puppet, .. } = &Pair::start("");
    client.send(modern(discover()));
    expect(server, "server/discover");
    server.close();
    let second = puppet.bare_peer();
    shake_hands(&second);
    assert_discovered(&client.recv());
    second.close();
    assert_eq!(proxy.exit_code(), Some(0));
}

#[test]
fn a_silent_server_is_sent_the_handshake() {
    let Pair { client, server, .. } = &Pair::start("");
    client.send(modern(discover()));
    expect(server, "server/discover");
    shake_hands(server);
    assert_discovered(&client.recv());
}

#[test]
fn a_slow_server_of_both_eras_is_not_left_in_the_legacy_one() {
    let Pair { client, server, puppet, .. } = &Pair::start("");
    client.send(modern(discover()));
    let (probe, initialize) = (expect(server, "server/discover"), expect(server, "initialize"));
    let discovery = json!({"supportedVersions": ["2026-07-28"], "own": 1});
    server.answer(&probe, discovery.clone());
    server.answer(&initialize, hello());
    let second = puppet.bare_peer();
    second.answer(&expect(&second, "server/discover"), discovery);
    assert_eq!(client.recv()["result"]["own"], 1);
}

#[test]
fn a_client_that_shakes_hands_after_all_gets_a_fresh_child() {
    let Pair { client, puppet, .. } = &Pair::discovered("");
    client.send(initialize());
    let second = puppet.bare_peer();
    let received = expect(&second, "initialize");
    assert_eq!(received["params"], initialize()["params"]);
    second.answer(&received, hello());
    assert_eq!(client.recv()["result"]["serverInfo"]["name"], "old");
}

#[test]
fn a_child_is_started_again_to_learn_of_a_further_capability() {
    let Pair { client, server, puppet, .. } = &Pair::start("");
    client.send(modern(discover()));
    refuse_probe(server);
    assert_eq!(shake_hands(server)["params"]["capabilities"], json!({}));
    client.recv();
    client.send(capable(read()));
    let second = puppet.bare_peer();
    assert_eq!(shake_hands(&second)["params"]["capabilities"]["sampling"], json!({}));
    expect(&second, "tools/call");
}

#[test]
fn a_child_that_has_served_a_call_is_kept_when_a_further_capability_appears() {
    let Pair { client, server, .. } = &Pair::start("");
    client.send(modern(read()));
    refuse_probe(server);
    shake_hands(server);
    server.answer(&expect(server, "tools/call"), json!({"content": []}));
    client.recv();
    client.send(capable(read()));
    expect(server, "tools/call");
}

#[test]
fn any_plain_4xx_means_legacy_and_is_remembered_for_every_caller() {
    let (ann, bob) = ("token-of-ann-0123456789", "token-of-bob-0123456789");
    for status in [400, 403, 404, 405, 409, 418, 422] {
        let (old, new) = (legacy_mock(status), Mock::server());
        let (old_url, new_url) = (old.url("/mcp"), new.url("/mcp"));
        let gateway = Site::new(&format!(
            "servers: {{old: {{url: '{old_url}'}}, new: {{url: '{new_url}'}}}}
callers: {{ann: {{token: {ann}}}, bob: {{token: {bob}}}}}"
        ))
        .listen(&[]);
        for client in [ann, bob].map(|token| gateway.client.bearing(token)) {
            assert_discovered(&client.ask_modern(&discover()));
            let list = client.ask_modern(&request(1, "tools/list", json!({})));
            assert!(
                ["old__read", "new__read"].iter().all(|it| names(&list).contains(it)),
                "{status}: {list}"
            );
        }
        assert_eq!((old.got("server/discover").len(), old.got("initialize").len()), (1, 2), "{status}");
        assert!(new.got("initialize").is_empty());
    }
}

#[test]
fn a_clients_bad_discovery_does_not_mark_a_server_as_legacy() {
    let server = Mock::on("server/discover", |http| match http.request.message["params"].get("bad") {
        Some(_) => {
            let error = json!({"code": -32602, "message": "no"});
            http.json(&json!({"jsonrpc": "2.0", "id": http.request.message["id"], "error": error}));
        }
        None => http.serve(),
    });
    let gateway = Site::new("").listen_for(&server, &[]);
    gateway.client.ask_modern(&request(1, "server/discover", json!({"bad": true})));
    assert_eq!(outcome(&gateway.client.ask_modern(&read())), "allowed");
    assert!(server.got("initialize").is_empty());
}

#[test]
fn a_server_that_is_rolled_back_to_the_legacy_era_is_found_again() {
    let is_old = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&is_old);
    let server = Mock::on("server/discover", move |http| match flag.load(Ordering::SeqCst) {
        true => http.respond(400, "", ""),
        false => http.serve(),
    });
    let gateway = Site::new("").listen_for(&server, &[]);
    assert_discovered(&gateway.client.ask_modern(&discover()));
    is_old.store(true, Ordering::SeqCst);
    assert_discovered(&gateway.client.ask_modern(&discover()));
    assert_eq!(server.got("initialize").len(), 1);
}

#[test]
fn a_probe_leaves_no_child_behind() {
    let (gateway, puppet) = Site::new("").listen_for_children(&[]);
    let pending = gateway.client.announcing(&discover()).start(&modern(discover()));
    let first = puppet.bare_peer();
    expect(&first, "server/discover");
    first.close();
    let second = puppet.bare_peer();
    shake_hands(&second);
    assert_discovered(&pending.response().reply());
    assert_eq!(second.next_line(), None);
}

#[test]
fn clients_with_different_forwarded_tokens_share_no_session() {
    let server = legacy_mock(400);
    let policy = format!("servers: {{a: {{url: '{}', forward_headers: [X-Token]}}}}", server.url("/mcp"));
    let gateway = Site::new(&policy).listen(&[]);
    for token in ["ann", "bob", "ann"] {
        let client = gateway.client.at("/mcp/a").with("X-Token", token);
        assert_eq!(outcome(&client.ask_modern(&read())), "allowed");
    }
    let calls = server.got("tools/call");
    let seen: Vec<_> = calls
        .iter()
        .map(|it| (it.head.get("X-Token").unwrap(), it.head.get("Mcp-Session-Id").unwrap()))
        .collect();
    assert_eq!(seen, [("ann", "upstream-0"), ("bob", "upstream-1"), ("ann", "upstream-0")]);
}
