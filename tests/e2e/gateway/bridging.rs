//! HTTP clients in front of children.

use serde_json::json;

use super::{progress, watched};
use crate::harness::{Site, answer, call, cancel, initialize, modern, outcome, read, request, serve_until};

#[test]
fn each_session_has_a_child_that_ends_with_it() {
    let (gateway, puppet) = Site::new("").listen_for_children(&[]);
    let (leaver, leavers_child) = gateway.session_with(&puppet);
    let (client, child) = gateway.session_with(&puppet);
    assert_eq!(leaver.delete().status, 200);
    assert_eq!(leavers_child.next_line(), None);
    let pending = client.start(&read());
    child.answer(&child.recv(), json!({"content": []}));
    assert_eq!(outcome(&pending.response().reply()), "allowed");
}

#[test]
fn modern_requests_share_a_child_that_no_legacy_session_has() {
    let (gateway, puppet) = Site::new("").listen_for_children(&[]);
    let _legacy = gateway.session_with(&puppet);
    let start = || gateway.client.announcing(&read()).start(&modern(watched()));
    let first = start();
    let child = puppet.peer();
    let one = serve_until(&child, "tools/call");
    let second = start();
    let two = serve_until(&child, "tools/call");
    assert_ne!(one["id"], two["id"]);
    assert_ne!(progress(&one), progress(&two));

    for (turn, pending, open) in [(2, second, two), (1, first, one)] {
        child.send(progress(&open));
        child.answer(&open, json!({"resultType": "complete", "content": [], "turn": turn}));
        let mut stream = pending.response();
        assert_eq!(stream.message()["params"]["progressToken"], "mine");
        assert_eq!(stream.message()["result"]["turn"], turn);
    }
}

#[test]
fn concurrent_calls_with_one_id_each_get_their_own_reply() {
    let (gateway, puppet) = Site::new("").listen_for_children(&[]);
    let (client, child) = gateway.session_with(&puppet);
    let ids = [json!(1), json!(1), json!("1")];
    let calls =
        [0, 1, 2].map(|n| (n, client.start(&call(ids[n].clone(), "read", json!({"n": n}))), child.recv()));
    for (n, pending, open) in calls.into_iter().rev() {
        child.answer(&open, open["params"]["arguments"].clone());
        assert_eq!(pending.response().reply(), json!({"jsonrpc": "2.0", "id": ids[n], "result": {"n": n}}));
    }
}

#[test]
fn a_legacy_cancellation_names_the_call_as_the_child_knows_it() {
    let (gateway, puppet) = Site::new("").listen_for_children(&[]);
    let (client, child) = gateway.session_with(&puppet);
    let _pending = client.start(&call("slow", "read", json!({})));
    let open = child.recv();
    assert_eq!(client.post(&cancel("slow")).status, 202);
    assert_eq!(child.recv()["params"]["requestId"], open["id"]);
}

#[test]
fn a_modern_disconnect_is_the_cancellation() {
    let (gateway, puppet) = Site::new("").listen_for_children(&[]);
    let pending = gateway.client.announcing(&read()).start(&modern(read()));
    let child = puppet.peer();
    let open = serve_until(&child, "tools/call");
    drop(pending);
    assert_eq!(serve_until(&child, "notifications/cancelled")["params"]["requestId"], open["id"]);
}

#[test]
fn a_childs_request_is_answered_by_its_own_session_alone() {
    let (gateway, puppet) = Site::new("").listen_for_children(&[]);
    let (client, child) = gateway.session_with(&puppet);
    let (stranger, _strangers_child) = gateway.session_with(&puppet);
    let pending = client.start(&read());
    child.recv();
    child.send(request("q", "roots/list", json!({})));
    let mut stream = pending.response();
    let question = stream.message();
    assert_eq!(stranger.post(&answer(&question, json!({"roots": "forged"}))).status, 202);
    assert_eq!(client.post(&answer(&question, json!({"roots": []}))).status, 202);
    assert_eq!(child.recv(), json!({"jsonrpc": "2.0", "id": "q", "result": {"roots": []}}));
}

#[test]
fn a_child_that_dies_fails_its_call_and_is_restarted_with_the_handshake() {
    let (gateway, puppet) = Site::new("").listen_for_children(&[]);
    let (client, child) = gateway.session_with(&puppet);
    let pending = client.start(&call(1, "delete", json!({})));
    child.recv();
    child.close();
    assert_eq!(outcome(&pending.response().reply()), "error");

    let heir = puppet.peer();
    let handshake = heir.recv();
    assert_eq!(handshake["params"], initialize()["params"]);
    heir.answer(&handshake, json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}));
    serve_until(&heir, "notifications/initialized");
    let pending = client.start(&read());
    let open = serve_until(&heir, "tools/call");
    assert_eq!(open["params"]["name"], "read", "the lost call must not be sent again");
    heir.answer(&open, json!({"content": []}));
    assert_eq!(outcome(&pending.response().reply()), "allowed");
}

#[cfg(unix)]
#[test]
fn a_child_that_has_stopped_reading_is_reaped_after_delete() {
    use std::fs;
    use std::process::Command;

    use crate::harness::{Gateway, eventually};

    // Answers the handshake, takes the start of a call, and reads no more.
    let script = r#"echo $$ > pid; read -r line
        id=$(echo "$line" | sed 's/.*"id":\([^,}]*\).*/\1/')
        echo '{"jsonrpc":"2.0","id":'$id',"result":{"protocolVersion":"2025-11-25","capabilities":{}}}'
        head -c 10000 > /dev/null; touch stalled; exec sleep 60"#;
    let site = Site::new("");
    let gateway = Gateway::start(&site, &mut site.listener(&["--", "sh", "-c", script]));
    let client = gateway.client.session();
    let _pending = client.start(&call(1, "read", json!({"padding": "x".repeat(2 << 20)})));
    eventually("the child to stall", || site.path("stalled").exists());
    let probe = format!("kill -0 {}", fs::read_to_string(site.path("pid")).unwrap());
    let lives = || Command::new("sh").args(["-c", &probe]).output().unwrap().status.success();
    assert!(lives());
    assert_eq!(client.delete().status, 200);
    eventually("the child to be reaped", || !lives());
}
