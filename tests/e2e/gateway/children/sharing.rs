//! Several sessions on one child.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Child, Program, clients, sessions};
use crate::gateway::{error_message, progress};
use crate::harness::{
    Client, Gateway, Site, answer, assert_mentions, call, cancel, eventually, initialize, modern, names,
    notification, outcome, read, request,
};

const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

/// Ann's and Bob's sessions on a running child that all share.
fn shared(flags: &[&str]) -> (Gateway, [Client; 2], Arc<Child>, Program) {
    let program = Program::new();
    let gateway = program.site(Some("all")).listen(flags);
    let sessions = sessions(&gateway);
    let child = program.child_of(&sessions[0], "read");
    (gateway, sessions, child, program)
}

/// A call that the test answers. Every client uses the same id and the same progress token.
fn held(by: &str) -> Value {
    let mut call = call(1, "hold", json!({"by": by}));
    call["params"]["_meta"] = json!({"progressToken": 7});
    call
}

fn log(text: &str) -> Value {
    notification("notifications/message", json!({"level": "info", "data": text}))
}

/// Returns what each session's standalone stream gets of `messages`, which a change of the tools follows.
fn heard<const N: usize>(child: &Child, sessions: [&Client; N], messages: &[Value]) -> [Vec<Value>; N] {
    let streams = sessions.map(Client::get);
    messages.iter().chain([&notification(TOOLS_CHANGED, json!({}))]).for_each(|message| child.send(message));
    streams.map(|mut stream| {
        std::iter::repeat_with(|| stream.message()).take_while(|it| it["method"] != TOOLS_CHANGED).collect()
    })
}

#[test]
fn share_says_who_has_the_same_child() {
    for (share, same_caller, other_caller) in
        [("session", false, false), ("caller", true, false), ("all", true, true)]
    {
        let program = Program::new();
        let gateway = program.site(Some(share)).listen(&[]);
        let ([ann, bob], [anns_second, _]) = (sessions(&gateway), clients(&gateway, "/mcp"));
        let first = program.child_of(&ann, "read").number;
        assert_eq!(
            program.child_of(&anns_second.session(), "a__read").number == first,
            same_caller,
            "{share}"
        );
        assert_eq!(program.child_of(&bob, "read").number == first, other_caller, "{share}");
    }
}

#[test]
fn answers_progress_and_cancellations_reach_only_their_own_call() {
    let (_gateway, [ann, bob], child, _program) = shared(&[]);
    let (_anns, anns_call) = (ann.start(&held("ann")), child.call_by("ann"));
    assert_eq!(ann.post(&cancel(1)).status, 202);
    let cancellation = child.wait_for("a cancellation", |it| it["method"] == "notifications/cancelled");
    assert_eq!(cancellation["params"]["requestId"], anns_call["id"]);

    // The child goes on with Ann's call, while Bob uses the id and the token that she had.
    let (bobs, bobs_call) = (bob.start(&held("bob")), child.call_by("bob"));
    assert_eq!(ann.post(&cancel(1)).status, 202);
    for (call, name) in [(&anns_call, "ann"), (&bobs_call, "bob")] {
        let mut progress = progress(call);
        progress["params"]["message"] = json!(name);
        child.send(&progress);
        child.send(&log(name));
        child.send(&answer(call, json!({"for": name})));
    }
    let mut stream = bobs.response();
    assert_eq!(stream.message()["params"], json!({"progressToken": 7, "progress": 1, "message": "bob"}));
    assert_eq!(stream.message(), json!({"jsonrpc": "2.0", "id": 1, "result": {"for": "bob"}}));
    let [to_ann, to_bob] = heard(&child, [&ann, &bob], &[log("idle"), notification("x/own", json!({}))]);
    assert!(to_ann.iter().all(|message| message["params"]["message"] == "ann"), "{to_ann:?}");
    assert!(to_bob.is_empty(), "{to_bob:?}");
    assert_eq!(child.got("notifications/cancelled").len(), 1);
}

#[test]
fn a_child_that_all_share_can_ask_no_client() {
    let (gateway, [ann, _], child, program) = shared(&[]);
    assert_eq!(child.got("initialize")[0]["params"]["capabilities"], json!({}));
    let (pending, call) = (ann.start(&held("ann")), child.call_by("ann"));
    for method in ["sampling/createMessage", "roots/list", "elicitation/create"] {
        child.send(&request(method, method, json!({})));
        assert_eq!(child.wait_for("a refusal", |it| it["id"] == method)["error"]["code"], -32601);
    }
    child.send(&answer(&call, json!({})));
    assert_eq!(pending.response().message()["result"], json!({}));

    let [ann, _] = clients(&gateway, "/mcp/a");
    let child = program.child_in(&ann.ask_modern(&read()));
    let mut asking = modern(held("ann"));
    let meta = &mut asking["params"]["_meta"];
    meta["io.modelcontextprotocol/clientCapabilities"] = json!({"elicitation": {}, "extensions": {}});
    meta["io.modelcontextprotocol/logLevel"] = json!("debug");
    let (pending, call) = (ann.announcing(&asking).start(&asking), child.call_by("ann"));
    assert_eq!(
        call["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"],
        json!({"extensions": {}})
    );
    assert_eq!(call["params"]["_meta"].get("io.modelcontextprotocol/logLevel"), None);
    let questions = json!({"q": {"method": "elicitation/create", "params": {}}});
    child.send(&answer(&call, json!({"resultType": "input_required", "inputRequests": questions})));
    assert_mentions(error_message(&pending.response().message()), &["share: all"]);
}

#[test]
fn a_callers_child_asks_and_logs_to_that_caller_alone() {
    let program = Program::new();
    let gateway = program.site(Some("caller")).listen(&[]);
    let ([ann, bob], [anns_second, _]) = (sessions(&gateway), sessions(&gateway));
    let child = program.child_of(&ann, "read");
    let (pending, _call) = (ann.start(&held("ann")), child.call_by("ann"));
    child.send(&request("q", "elicitation/create", json!({})));
    let mut stream = pending.response();
    let question = stream.message();
    for (client, action) in [(&bob, "forged"), (&anns_second, "forged"), (&ann, "accept")] {
        assert_eq!(client.post(&answer(&question, json!({"action": action}))).status, 202);
    }
    assert_eq!(child.wait_for("the answer", |it| it["id"] == "q")["result"]["action"], "accept");
    child.send(&log("working"));
    assert_eq!(stream.message(), log("working"));
}

#[test]
fn a_task_is_its_owners_alone() {
    let (_gateway, [ann, bob], child, _program) = shared(&[]);
    for (client, id) in [(&ann, "anns"), (&bob, "bobs")] {
        let params = json!({"name": "read", "task": {}, "arguments": {"id": id, "by": id}, "_meta": {"progressToken": 7}});
        assert_eq!(client.ask(&request(1, "tools/call", params))["result"]["task"]["taskId"], id);
    }
    assert_eq!(bob.list("tasks")["result"], json!({"tasks": [{"taskId": "bobs", "status": "working"}]}));
    let about_anns = json!({"taskId": "anns"});
    for method in ["tasks/get", "tasks/result", "tasks/cancel", "tasks/update"] {
        assert_eq!(error_message(&bob.ask(&request(1, method, about_anns.clone()))), "Unknown task");
        assert!(child.got(method).is_empty());
    }
    let related = json!({"name": "read", "_meta": {"io.modelcontextprotocol/related-task": about_anns}});
    assert_eq!(error_message(&bob.ask(&request(1, "tools/call", related))), "Unknown task");
    assert_eq!(ann.ask(&request(1, "tasks/get", about_anns.clone()))["result"]["taskId"], "anns");

    let status = notification("notifications/tasks/status", about_anns);
    let [to_ann, to_bob] = heard(&child, [&ann, &bob], &[status.clone(), progress(&child.call_by("anns"))]);
    assert_eq!(
        to_ann,
        [status, notification("notifications/progress", json!({"progressToken": 7, "progress": 1}))]
    );
    assert!(to_bob.is_empty(), "{to_bob:?}");
}

#[test]
fn a_resource_is_watched_for_its_subscribers_until_the_last_has_gone() {
    let (_gateway, [ann, bob], child, program) = shared(&[]);
    let send = |client: &Client, method, uri| {
        assert_eq!(outcome(&client.ask(&request(1, method, json!({"uri": uri})))), "allowed");
    };
    for (client, uri) in
        [(&ann, "note://both"), (&bob, "note://both"), (&ann, "note://dir"), (&bob, "note://dir/bob")]
    {
        send(client, "resources/subscribe", uri);
    }
    send(&bob, "resources/unsubscribe", "note://both");
    send(&bob, "resources/unsubscribe", "note://dir");
    assert!(child.got("resources/unsubscribe").is_empty());
    let updates = ["note://both", "note://dir/part", "note://dir/bob", "note://other"]
        .map(|uri| notification("notifications/resources/updated", json!({"uri": uri})));
    assert_eq!(heard(&child, [&ann, &bob], &updates), [&updates[..2], &updates[2..3]]);

    assert_eq!(ann.delete().status, 200);
    eventually("Ann's subscriptions to end", || child.got("resources/unsubscribe").len() == 2);
    child.exit();
    eventually("a restart", || program.started() == 2);
    let heir = program.child_of(&bob, "read");
    let renewed = heir.wait_for("a subscription", |it| it["method"] == "resources/subscribe");
    assert_eq!(renewed["params"]["uri"], "note://dir/bob");
}

#[test]
fn modern_subscriptions_with_one_id_stay_apart_and_name_no_foreign_task() {
    let program = Program::new();
    let gateway = program.site(Some("all")).listen(&[]);
    let [ann, bob] = clients(&gateway, "/mcp/a");
    let child = program.child_in(&ann.ask_modern(&read()));
    let open = [(&ann, "note://ann"), (&bob, "note://bob")].map(|(client, uri)| {
        let filter = json!({"resourceSubscriptions": [uri], "taskIds": ["foreign"]});
        let listen = modern(request("news", "subscriptions/listen", json!({"notifications": filter})));
        let pending = client.announcing(&listen).start(&listen);
        let sent = child.wait_for(uri, |it| it["params"]["notifications"]["resourceSubscriptions"][0] == uri);
        assert_eq!(sent["params"]["notifications"]["taskIds"], json!([]));
        (pending, sent["id"].clone(), uri)
    });
    let update = |id: &Value, uri| {
        let meta = json!({"io.modelcontextprotocol/subscriptionId": id});
        notification("notifications/resources/updated", json!({"uri": uri, "_meta": meta}))
    };
    open.iter().for_each(|(_, id, uri)| child.send(&update(id, *uri)));
    for (pending, _, uri) in open {
        assert_eq!(pending.response().message(), update(&json!("news"), uri));
    }
}

#[test]
fn a_client_that_reads_no_progress_holds_nobody_up() {
    let (_gateway, [ann, bob], child, _program) = shared(&[]);
    let (pending, call) = (ann.start(&held("ann")), child.call_by("ann"));
    let mut flood = progress(&call);
    flood["params"]["message"] = json!("x".repeat(10_000));
    // More than the sockets' buffers and the queues take, so that some must be dropped if the child is still read.
    (0..3000).for_each(|_| child.send(&flood));
    child.send(&answer(&call, json!({})));
    assert_eq!(outcome(&bob.ask(&read())), "allowed");

    let mut stream = pending.response();
    let messages = std::iter::repeat_with(|| stream.message());
    assert!(messages.take_while(|message| message.get("result").is_none()).count() < 3000);
}

#[test]
fn a_client_that_reads_no_answers_loses_its_own_and_nobody_elses() {
    let (_gateway, [ann, bob], child, _program) = shared(&["--max-buffered-bytes", "16000000"]);
    let large = json!({"padding": "x".repeat(6 << 20)});
    let exchange = |client: &Client, by: &str| {
        let pending = client.start(&held(by));
        child.send(&answer(&child.call_by(by), large.clone()));
        pending
    };
    let unread = ["1", "2", "3", "4"].map(|by| exchange(&ann, by));
    assert_eq!(exchange(&bob, "bob").response().reply()["result"], large);
    let [first, .., last] = unread;
    assert_mentions(error_message(&last.response().reply()), &["has not read", "may have run"]);
    assert_eq!(first.response().reply()["result"], large);
}

#[test]
fn only_a_shared_child_stops_when_idle_and_not_while_it_works() {
    let (own, shared) = (Program::new(), Program::new());
    let servers =
        json!({"own": own.entry(None), "a": shared.entry(Some("caller")), "b": shared.entry(Some("caller"))});
    let gateway = Site::new(&format!("servers: {servers}")).listen(&["--session-idle", "1"]);
    let client = gateway.client.session();
    let _news = client.get();
    let (private, busy) = (own.child_of(&client, "own__read"), shared.child_of(&client, "a__read"));
    let pending = client.start(&call(2, "a__hold", json!({"by": "ann"})));
    let open = busy.call_by("ann");
    let idle = shared.child_of(&client, "b__read");
    eventually("the idle child to stop", || shared.running() == 1);

    busy.send(&answer(&open, json!({})));
    assert_eq!(outcome(&pending.response().reply()), "allowed");
    shared.wait_until_none_runs();
    assert_eq!(names(&client.list("tools")).len(), 6);
    assert_eq!(shared.running(), 0);
    assert_ne!(shared.child_of(&client, "b__read").number, idle.number);
    assert_eq!(own.child_of(&client, "own__read").number, private.number);
}

#[test]
fn an_older_client_keeps_its_revision_and_no_client_repeats_the_handshake() {
    let (gateway, [ann, _], child, _program) = shared(&[]);
    let mut older = initialize();
    older["params"]["protocolVersion"] = json!("2025-03-26");
    let [_, bob] = clients(&gateway, "/mcp/a");
    assert_eq!(bob.ask(&older)["result"]["protocolVersion"], "2025-03-26");
    assert_eq!(outcome(&ann.ask(&request(1, "logging/setLevel", json!({"level": "debug"})))), "allowed");
    let counts =
        ["initialize", "notifications/initialized", "logging/setLevel"].map(|it| child.got(it).len());
    assert_eq!(counts, [1, 1, 0]);
}
