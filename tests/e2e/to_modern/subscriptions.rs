//! `subscriptions/listen` becomes the GET stream and `resources/subscribe`.

use std::sync::{Arc, Barrier};

use serde_json::{Value, json};

use super::{Translated, acknowledgement, discovery, on, refusal};
use crate::harness::{Mock, Site, cancel, notification, request};

const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
const UPDATED: &str = "notifications/resources/updated";

fn listening() -> Translated {
    let capabilities =
        json!({"tools": {"listChanged": true}, "prompts": {}, "resources": {"subscribe": true}});
    Translated::start(&Site::new(""), json!({}), capabilities)
}

/// Sends a subscribe or an unsubscribe, and returns the subscription that replaces `old`.
#[track_caller]
fn change(translated: &Translated, old: &Value, method: &str, uri: &str) -> Value {
    let (client, server) = translated.peers();
    client.send(request(1, method, json!({"uri": uri})));
    let new = server.recv();
    server.send(acknowledgement(&new));
    assert_eq!(server.recv(), cancel(old["id"].clone()));
    assert_eq!(client.recv()["result"], json!({}));
    new
}

#[test]
fn one_subscription_follows_what_the_client_wants() {
    let translated = listening();
    let (client, server) = translated.peers();
    assert_eq!(translated.listen["params"]["notifications"], json!({"toolsListChanged": true}));
    server.send(on(&translated.listen, TOOLS_CHANGED, json!({})));
    assert_eq!(client.recv(), notification(TOOLS_CHANGED, json!({})));

    let one = change(&translated, &translated.listen, "resources/subscribe", "note://a");
    let both = change(&translated, &one, "resources/subscribe", "note://b");
    let wanted = json!({"toolsListChanged": true, "resourceSubscriptions": ["note://a", "note://b"]});
    assert_eq!(both["params"]["notifications"], wanted);
    server.send(on(&both, UPDATED, json!({"uri": "note://a"})));
    assert_eq!(client.recv(), notification(UPDATED, json!({"uri": "note://a"})));

    let other = change(&translated, &both, "resources/unsubscribe", "note://a");
    assert_eq!(other["params"]["notifications"]["resourceSubscriptions"], json!(["note://b"]));
    server.send(on(&both, UPDATED, json!({"uri": "note://a"})));
    translated.assert_quiet();
}

#[test]
fn a_resource_that_the_server_does_not_agree_to_is_refused_and_the_rest_stays() {
    let translated = listening();
    let (client, server) = translated.peers();
    client.send(request(1, "resources/subscribe", json!({"uri": "note://a"})));
    let mut new = server.recv();
    new["params"]["notifications"] = json!({"toolsListChanged": true});
    server.send(acknowledgement(&new));
    assert_eq!(client.recv()["error"]["code"], -32602);
    assert_eq!(server.recv(), cancel(new["id"].clone()));
    server.send(on(&translated.listen, TOOLS_CHANGED, json!({})));
    assert_eq!(client.recv()["method"], TOOLS_CHANGED);
}

#[test]
fn a_subscription_that_ends_is_opened_again_and_the_client_told_to_look() {
    let translated = listening();
    let (client, server) = translated.peers();
    let first = change(&translated, &translated.listen, "resources/subscribe", "note://a");
    server.answer(&first, json!({"resultType": "complete"}));
    let second = server.recv();
    assert_eq!(second["params"], first["params"]);
    server.send(acknowledgement(&second));
    assert_eq!(client.recv()["method"], TOOLS_CHANGED);
    assert_eq!(client.recv(), notification(UPDATED, json!({"uri": "note://a"})));
    translated.assert_quiet();
}

#[test]
fn over_http_changes_come_on_the_get_stream_and_the_subscription_ends_with_the_session() {
    let barrier = Arc::new(Barrier::new(2));
    let step = Arc::clone(&barrier);
    let server = Mock::new(move |http| {
        let message = http.request.message.clone();
        match http.request.method.as_str() {
            "server/discover" => http.answer(discovery(&json!({"tools": {"listChanged": true}}))),
            "subscriptions/listen" => {
                http.stream();
                http.event(&acknowledgement(&message));
                step.wait();
                http.event(&on(&message, TOOLS_CHANGED, json!({})));
                http.linger();
                step.wait();
            }
            _ => http.respond(400, "Content-Type: application/json\r\n", &refusal(&message).to_string()),
        }
    });
    let gateway = Site::new("").listen_for(&server, &[]);
    let client = gateway.client.session();
    let mut stream = client.get();
    server.first("subscriptions/listen");
    barrier.wait();
    assert_eq!(stream.message(), notification(TOOLS_CHANGED, json!({})));
    client.delete();
    barrier.wait();
}
