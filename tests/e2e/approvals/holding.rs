//! A hold, and each way that it ends.

use serde_json::{Value, json};

use super::{
    Agent, HELD, UNHELD, approve, awaited, first_pending, pending, proxy, ran, set_up, told_to_wait, watched,
    write,
};
use crate::harness::{
    Mock, Site, assert_mentions, call, cancel, denial, eventually, modern, outcome, read, text,
};

#[test]
fn a_held_call_runs_once_it_is_approved_and_the_log_says_by_whom() {
    let (site, server, agent) = set_up(HELD);
    let id = agent.hold(write(2));
    let request = first_pending(&site);
    assert_eq!([&request["id"], &request["tool"]], [id.as_str(), "write"]);
    assert_eq!(request["arguments"], json!({"path": "a.txt"}));
    assert_mentions(&site.run(&["approvals", "list"]).exited(0), &[&id, "a.txt", "Writing needs a person"]);
    assert_eq!(ran(&server), json!([]));

    approve(&site, &id);
    assert_eq!(text(&agent.reply()), r#"{"path":"a.txt"}"#);
    assert_eq!(ran(&server), json!([{"path": "a.txt"}]));
    assert!(pending(&site).is_empty());
    let record = site.decisions().pop().unwrap();
    assert_eq!([&record["decision"], &record["approval_id"]], ["allow", id.as_str()]);
    assert_mentions(record["approved_by"].as_str().unwrap(), &["admin"]);
}

#[test]
fn a_modern_call_is_held_on_stdio() {
    let (site, server) = (Site::new(HELD), Mock::server());
    let agent = Agent::start(&mut proxy(&site, &server));
    approve(&site, &agent.hold(modern(write(1))));
    assert_eq!(outcome(&agent.reply()), "allowed");
    assert_eq!(ran(&server), json!([{"path": "a.txt"}]));
}

#[test]
fn a_call_is_held_on_http_in_both_eras_with_progress() {
    let (site, server) = (Site::new(HELD), Mock::server());
    let gateway = site.listen_for(&server, &[]);
    for (client, call) in
        [(gateway.client.session(), write(1)), (gateway.client.announcing(&write(1)), modern(write(1)))]
    {
        let mut response = client.post(&watched(call));
        let progress = response.message();
        assert_eq!(progress["params"]["progressToken"], 1);
        approve(&site, &awaited(&progress));
        assert_eq!(text(&response.reply()), r#"{"path":"a.txt"}"#);
    }
    assert_eq!(server.got("tools/call").len(), 2);
}

#[test]
fn no_progress_comes_unless_it_was_asked_for() {
    let (site, _server, agent) = set_up(HELD);
    agent.client.send(write(2));
    approve(&site, first_pending(&site)["id"].as_str().unwrap());
    assert_eq!(agent.client.recv()["id"], 2);
}

#[test]
fn other_calls_go_on_even_to_the_same_tool() {
    let (_site, server, agent) = set_up(
        "tools: {write: {rules: [{name: r, when: [{path: args.path, op: eq, value: a.txt}], action: require_approval}]}}",
    );
    agent.hold(write(2));
    for other in [read(), call(3, "write", json!({"path": "b.txt"}))] {
        assert_eq!(outcome(&agent.ask(other)), "allowed");
    }
    assert_eq!(ran(&server), json!([{}, {"path": "b.txt"}]));
}

#[test]
fn after_the_hold_one_retry_redeems_the_approval() {
    let (site, server, agent) = set_up(&HELD.replace("5m", "1s"));
    let reply = agent.ask(write(1));
    let id = told_to_wait(&reply);
    assert_mentions(text(&reply), &["Writing needs a person", "Call again"]);
    approve(&site, &id);
    assert_eq!(ran(&server), json!([]));

    assert_eq!(outcome(&agent.ask(write(2))), "allowed");
    assert_ne!(told_to_wait(&agent.ask(write(3))), id);
    site.run(&["approvals", "approve", &id]).exited(1);
    assert_eq!(ran(&server), json!([{"path": "a.txt"}]));
}

#[test]
fn a_refusal_passes_its_reason_on() {
    let (site, server, agent) = set_up(HELD);
    let id = agent.hold(write(1));
    site.run(&["approvals", "deny", &id, "--reason", "Use the staging folder"]).exited(0);
    let reply = agent.reply();
    assert_eq!([&denial(&reply)["code"], &denial(&reply)["approval_id"]], ["approval_refused", id.as_str()]);
    assert_mentions(text(&reply), &["Use the staging folder"]);
    assert_eq!(ran(&server), json!([]));
}

#[test]
fn a_refusal_after_the_hold_reaches_the_retry() {
    let (site, _server, agent) = set_up(UNHELD);
    let id = told_to_wait(&agent.ask(write(1)));
    site.run(&["approvals", "deny", &id, "--reason", "Not today"]).exited(0);
    assert_mentions(text(&agent.ask(write(2))), &["Not today"]);
    assert_ne!(told_to_wait(&agent.ask(write(3))), id);
}

#[test]
fn a_request_that_nobody_answers_expires() {
    let (site, server, agent) = set_up(&HELD.replace("hold: 5m", "hold: 5m, timeout: 1s"));
    let reply = agent.ask(write(1));
    assert_eq!(outcome(&reply), "approval_expired", "{reply}");
    site.run(&["approvals", "approve", denial(&reply)["approval_id"].as_str().unwrap()]).exited(1);
    assert_eq!(ran(&server), json!([]));
}

#[test]
fn a_cancelled_call_takes_its_request_with_it() {
    let (site, server, agent) = set_up(HELD);
    let id = agent.hold(write(2));
    agent.client.send(cancel(2));
    eventually("the request to go", || pending(&site).is_empty());
    site.run(&["approvals", "approve", &id]).exited(1);
    assert_eq!(outcome(&agent.ask(read())), "allowed");
    assert_eq!(ran(&server), json!([{}]));
}

#[test]
fn a_modern_http_client_cancels_by_hanging_up() {
    let (site, server) = (Site::new(HELD), Mock::server());
    let gateway = site.listen_for(&server, &[]);
    let mut response = gateway.client.announcing(&write(1)).post(&modern(watched(write(1))));
    awaited(&response.message());
    drop(response);
    eventually("the request to go", || pending(&site).is_empty());
    assert_eq!(ran(&server), json!([]));
}

#[test]
fn a_session_has_32_requests_pending_at_most() {
    let (site, server, agent) = set_up(UNHELD);
    let numbered = |n: u32| -> Value { call(n, "write", json!({"n": n})) };
    let ids: Vec<_> = (0..32).map(|n| told_to_wait(&agent.ask(numbered(n)))).collect();
    let over = agent.ask(numbered(32));
    assert_eq!(outcome(&over), "rate_limited");
    assert_mentions(text(&over), &["32"]);
    assert_eq!(pending(&site).len(), 32);

    assert_eq!(told_to_wait(&agent.ask(numbered(0))), ids[0]);
    told_to_wait(&Agent::new(&site, &server).ask(numbered(33)));
    approve(&site, &ids[0]);
    told_to_wait(&agent.ask(numbered(32)));
}
