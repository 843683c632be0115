//! A client that reads nothing, or a server that takes nothing, holds bounded memory and holds up nobody else.

use std::process::Command;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{
    Gateway, Mock, Peer, Process, Puppet, Site, answer, assert_mentions, call, cancel, eventually,
    initialize, modern, notification, outcome, read, serve_until, text,
};

const MIB: usize = 1 << 20;
const ANN: &str = "token-of-ann-0123456789";
const BOB: &str = "token-of-bob-0123456789";
/// More than the sockets' buffers take.
const ANSWER_BYTES: usize = 8 * MIB;
const ANSWERS: usize = 24;
const FLAGS: [&str; 4] = ["--max-buffered-bytes", "67108864", "--header-timeout", "90"];

fn site() -> Site {
    Site::new(&format!("callers:\n  ann: {{token: {ANN}}}\n  bob: {{token: {BOB}}}\n"))
}

/// Written by hand, since building it as a value is slow in a debug build.
fn large_answer(request: &Value, bytes: usize) -> String {
    let empty =
        answer(request, json!({"resultType": "complete", "content": [{"type": "text", "text": "?"}]}));
    empty.to_string().replace('?', &"x".repeat(bytes))
}

fn bulky_server(streams: bool) -> Mock {
    Mock::on("tools/call", move |http| {
        let reply = large_answer(&http.request.message, ANSWER_BYTES);
        if streams {
            http.stream();
            http.write(format!("data: {reply}\n\n"));
        } else {
            http.respond(200, "Content-Type: application/json\r\n", &reply);
        }
    })
}

/// Has freed memory returned at once. Otherwise the peak would include more of it, the faster the machine is.
fn measured(command: &mut Command) -> &mut Command {
    command.env("MIMALLOC_PURGE_DELAY", "0")
}

/// Lets the proxy take in all that it will. A client that read at once would keep even an unbounded proxy small.
fn wait_until_full(proxy: &Process) {
    eventually("its memory to stop growing", || {
        let before = proxy.memory("VmHWM");
        thread::sleep(Duration::from_secs(1));
        proxy.memory("VmHWM") == before
    });
}

/// Where the system tells, a [`measured`] proxy must never have held all of the answers.
fn assert_bounded(proxy: &Process) {
    if let Some(peak) = proxy.memory("VmHWM") {
        assert!(peak < ANSWERS * ANSWER_BYTES, "it held {peak} bytes");
    }
}

/// Ann asks for many answers, and reads them one by one only after Bob has had a few of his own.
fn assert_unread_answers_wait(server: &Mock, is_modern: bool) {
    let site = site();
    let gateway =
        Gateway::start(&site, measured(&mut site.listener(&FLAGS)).args(["--upstream", &server.url("/mcp")]));
    let connect = |token| {
        let client = gateway.client.bearing(token);
        if is_modern { client.announcing(&read()) } else { client.session() }
    };
    let asking =
        |id| if is_modern { modern(call(id, "read", json!({}))) } else { call(id, "read", json!({})) };
    let (ann, bob) = (connect(ANN), connect(BOB));
    let ask = |id| {
        let pending = ann.start(&asking(id));
        eventually("the call to arrive", || server.got("tools/call").len() > id);
        pending
    };
    let unread: Vec<_> = (0..ANSWERS).map(ask).collect();
    for id in 0..3 {
        assert_eq!(text(&bob.ask(&asking(id))).len(), ANSWER_BYTES);
    }
    assert_bounded(&gateway.proxy);
    for pending in unread {
        assert_eq!(text(&pending.response().reply()).len(), ANSWER_BYTES);
    }
}

#[test]
fn unread_answers_wait_at_a_streaming_server_and_all_arrive() {
    assert_unread_answers_wait(&bulky_server(true), false);
}

#[test]
fn unread_modern_answers_wait_at_the_server_and_all_arrive() {
    assert_unread_answers_wait(&bulky_server(false), true);
}

#[test]
fn unread_answers_wait_at_a_child_and_all_arrive() {
    let (site, puppet) = (Site::new(""), Puppet::new());
    let gateway =
        Gateway::start(&site, measured(&mut site.listener(&FLAGS)).arg("--").args(puppet.command()));
    let (client, child) = gateway.session_with(&puppet);
    let unread: Vec<_> =
        (0..ANSWERS).map(|id| (client.post(&call(id, "read", json!({}))), child.recv())).collect();
    for (_, request) in &unread {
        child.send_line(large_answer(request, ANSWER_BYTES));
    }
    wait_until_full(&gateway.proxy);
    for (mut response, _) in unread {
        assert_eq!(text(&response.reply()).len(), ANSWER_BYTES);
    }
    assert_bounded(&gateway.proxy);
}

#[test]
fn a_stdio_client_that_reads_late_gets_every_answer() {
    let server = bulky_server(false);
    let site = Site::new("");
    let flags = ["-c", "policy.yaml", FLAGS[0], FLAGS[1], "--upstream", &server.url("/mcp")];
    let (proxy, client) = Process::spawn(measured(&mut site.command(&flags)));
    (0..ANSWERS).for_each(|id| client.send(modern(call(id, "read", json!({})))));
    eventually("the calls to arrive", || server.got("tools/call").len() == ANSWERS);
    wait_until_full(&proxy);
    for _ in 0..ANSWERS {
        assert!(client.recv_line().len() > ANSWER_BYTES);
    }
    assert_bounded(&proxy);
}

#[test]
fn the_memory_of_a_large_answer_goes_back_to_the_system() {
    const LARGE_BYTES: usize = 32 * MIB;
    let session = Site::new("").scripted();
    let pass_answer = |bytes| {
        session.client.send(read());
        session.server.send_line(large_answer(&session.server.recv(), bytes));
        assert!(session.client.recv_line().len() > bytes);
        session.proxy.memory("RssAnon")
    };
    let before = pass_answer(MIB);
    pass_answer(LARGE_BYTES);
    // The allocator returns memory only when it is next used, and no sooner than its delay.
    let later = (0..3).map(|_| {
        thread::sleep(Duration::from_millis(30));
        pass_answer(MIB)
    });
    if let Some((before, after)) = before.zip(later.flatten().min()) {
        assert!(after < before + LARGE_BYTES / 2, "its memory grew from {before} bytes to {after}");
    }
}

#[test]
fn an_abandoned_answer_gives_way_and_its_stream_says_so() {
    let (gateway, puppet) =
        Site::new("").listen_for_children(&["--max-buffered-bytes", "1000000", "--header-timeout", "1"]);
    let (client, child) = gateway.session_with(&puppet);
    let mut abandoned = client.post(&read());
    let request = child.recv();
    child.send(notification("notifications/message", json!({"level": "info", "data": "working"})));
    abandoned.message();
    let last_id = abandoned.last_id.clone().unwrap();
    drop(abandoned);

    let mut wanted = client.post(&call(2, "read", json!({})));
    child.send_line(large_answer(&request, MIB));
    child.send_line(large_answer(&child.recv(), MIB));
    assert_eq!(text(&wanted.reply()).len(), MIB);
    let reply = client.with("Last-Event-ID", &last_id).get().reply();
    assert_mentions(reply["error"]["message"].as_str().unwrap(), &["ran", "--max-buffered-bytes"]);
}

#[test]
fn a_stream_that_breaks_within_a_large_message_gives_its_room_back() {
    let server = Mock::new(|http| match (http.request.method.as_str(), http.earlier) {
        ("GET", 0) => {
            http.stream();
            http.write(format!("data: {}", "x".repeat(2 * MIB)));
        }
        ("GET", _) => http.respond(503, "", ""),
        ("tools/call", _) => {
            let reply = large_answer(&http.request.message, MIB);
            http.respond(200, "Content-Type: application/json\r\n", &reply);
        }
        _ => http.serve(),
    });
    let gateway = Site::new("").listen_for(&server, &["--max-buffered-bytes", "1000000"]);
    let client = gateway.client.session();
    eventually("the stream to break", || server.got("GET").len() > 1);
    assert_eq!(text(&client.ask(&read())).len(), MIB);
}

#[test]
fn a_server_that_stalls_within_a_large_answer_gives_way() {
    let server = Mock::on("tools/call", |http| {
        let reply = large_answer(&http.request.message, 2 * MIB);
        http.stream();
        http.write(format!("data: {reply}"));
        if http.earlier == 0 { http.linger() } else { http.write("\n\n") }
    });
    let gateway = Site::new("").listen_for(&server, &["--max-buffered-bytes", "1000000"]);
    let client = gateway.client.session();
    assert_mentions(&client.ask(&read()).to_string(), &["stalled", "may have run"]);
    gateway.proxy.wait_for_log(&format!("a message from {} is dropped", server.url("")));
    assert_eq!(text(&client.ask(&read())).len(), 2 * MIB);
}

/// A stdio client of the merged servers `frozen`, which the test scripts, and `live`.
fn merged(live: &Mock) -> (Site, Process, Peer, Peer) {
    let puppet = Puppet::new();
    let [program, port] = puppet.command();
    let servers = json!({"frozen": {"command": program, "args": [port]}, "live": {"url": live.url("/mcp")}});
    let site = Site::new(&format!("audit: {{arguments: none}}\nservers: {servers}"));
    let (proxy, client) = Process::spawn(&mut site.command(&["-c", "policy.yaml"]));
    client.send(initialize());
    let frozen = puppet.peer();
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}});
    frozen.answer(&serve_until(&frozen, "initialize"), hello);
    assert_eq!(outcome(&client.recv()), "allowed");
    client.send(notification("notifications/initialized", json!({})));
    serve_until(&frozen, "notifications/initialized");
    (site, proxy, client, frozen)
}

fn send_large_calls(client: &Peer, count: usize) {
    for id in 0..count {
        let empty = call(id, "frozen__read", json!({"id": id, "padding": "?"}));
        client.send_line(empty.to_string().replace('?', &"x".repeat(MIB)));
    }
}

fn next_reply(client: &Peer) -> Value {
    std::iter::repeat_with(|| client.recv()).find(|message| message.get("method").is_none()).unwrap()
}

#[test]
fn a_frozen_server_holds_up_no_cancellation_and_no_other_server() {
    let live = Mock::server();
    let (_site, _proxy, client, frozen) = merged(&live);
    send_large_calls(&client, 60);
    client.send(cancel(58));
    client.send(call("other", "live__read", json!({})));
    let reply = next_reply(&client);
    assert_eq!((&reply["id"], outcome(&reply)), (&json!("other"), "allowed"));

    for id in (0..60).filter(|id| *id != 58) {
        assert_eq!(serve_until(&frozen, "tools/call")["params"]["arguments"]["id"], id);
    }
}

#[test]
fn calls_beyond_what_can_wait_for_a_frozen_server_are_refused() {
    let live = Mock::server();
    let (_site, _proxy, client, _frozen) = merged(&live);
    send_large_calls(&client, 170);
    client.send(call("other", "live__read", json!({})));
    assert_mentions(
        next_reply(&client)["error"]["message"].as_str().unwrap(),
        &["taken nothing", "did not run"],
    );
    let other = std::iter::repeat_with(|| next_reply(&client)).find(|reply| reply["id"] == "other").unwrap();
    assert_eq!(outcome(&other), "allowed");
}

#[test]
fn a_client_that_outruns_its_server_is_slowed_and_not_refused() {
    let live = Mock::server();
    let (_site, _proxy, client, slow) = merged(&live);
    send_large_calls(&client, 170);
    let serving = thread::spawn(move || {
        (0..170).for_each(|_| slow.answer(&serve_until(&slow, "tools/call"), json!({"content": []})));
        slow
    });
    for _ in 0..170 {
        assert_eq!(outcome(&next_reply(&client)), "allowed");
    }
    serving.join().unwrap();
}
