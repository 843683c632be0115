//! A legacy server that asks for roots right after its handshake, and remembers them.

use serde_json::{Value, json};

use super::{Pair, capable, discover, expect, hello, refuse_probe};
use crate::harness::{Peer, modern, outcome, read, request};

fn roots(name: &str) -> Value {
    json!({"roots": [{"uri": format!("file:///{name}")}]})
}

/// Plays the server's part of the handshake.
fn ask_early(server: &Peer) {
    refuse_probe(server);
    server.answer(&expect(server, "initialize"), hello());
    expect(server, "notifications/initialized");
    let ping = expect(server, "ping");
    server.send(request("early", "roots/list", json!({})));
    assert_eq!(outcome(&server.recv()), "error");
    server.answer(&ping, json!({}));
}

/// Answers the question that the client has been asked about its call.
fn retry_with(client: &Peer, roots: Value) {
    let (result, mut retry) = (client.recv()["result"].clone(), capable(read()));
    let (key, input) = result["inputRequests"].as_object().unwrap().iter().next().unwrap();
    assert_eq!(input["method"], "roots/list");
    retry["params"]["inputResponses"][key] = roots;
    if let Some(state) = result.get("requestState") {
        retry["params"]["requestState"] = state.clone();
    }
    client.send(retry);
}

/// Serves one call, and returns the roots that the server was given before it.
fn serve(Pair { client, server, .. }: &Pair) -> Option<Value> {
    let mut given = None;
    loop {
        let message = server.recv();
        match message["method"].as_str() {
            Some("notifications/roots/list_changed") => {
                server.send(request("again", "roots/list", json!({})))
            }
            Some("ping") => server.answer(&message, json!({})),
            None => given = Some(message["result"].clone()),
            Some(_) => {
                assert_eq!(message["params"], read()["params"]);
                server.answer(&message, json!({"content": []}));
                assert_eq!(client.recv()["result"]["resultType"], "complete");
                return given;
            }
        }
    }
}

#[test]
fn it_gets_them_before_the_first_call_and_whenever_they_have_changed() {
    let pair = Pair::start("tools: {read: {rate_limit: {max: 4, window: 1h}}}");
    pair.client.send(capable(discover()));
    ask_early(&pair.server);
    pair.client.recv();
    for (name, is_new) in [("a", true), ("a", false), ("b", true)] {
        pair.client.send(capable(read()));
        retry_with(&pair.client, roots(name));
        assert_eq!(serve(&pair), is_new.then(|| roots(name)));
    }
    pair.client.send(modern(read()));
    assert_eq!(serve(&pair), None);
}

#[test]
fn it_gets_them_for_the_call_that_has_caused_the_handshake() {
    let pair = Pair::start("tools: {read: {rate_limit: {max: 1, window: 1h}}}");
    pair.client.send(capable(read()));
    ask_early(&pair.server);
    retry_with(&pair.client, roots("a"));
    assert_eq!(serve(&pair), Some(roots("a")));
}

#[test]
fn it_follows_a_change_if_it_first_asked_during_a_call() {
    let pair = Pair::discovered("");
    pair.client.send(capable(read()));
    let open = expect(&pair.server, "tools/call");
    pair.server.send(request("during", "roots/list", json!({})));
    retry_with(&pair.client, roots("a"));
    assert_eq!(pair.server.recv()["result"], roots("a"));
    pair.server.answer(&open, json!({"content": []}));
    pair.client.recv();

    pair.client.send(capable(read()));
    retry_with(&pair.client, roots("b"));
    assert_eq!(serve(&pair), Some(roots("b")));
}
