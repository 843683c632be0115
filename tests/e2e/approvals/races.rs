//! Whatever happens at once, a call runs once at most.

use std::thread;

use serde_json::json;

use super::{Agent, HELD, UNHELD, approve, first_pending, pending, ran, set_up, told_to_wait, write};
use crate::harness::{Site, cancel, outcome};

/// Runs the commands at once, and says which succeeded.
fn race<const N: usize>(site: &Site, id: &str, verbs: [&str; N]) -> [bool; N] {
    thread::scope(|scope| {
        verbs
            .map(|verb| scope.spawn(move || site.run(&["approvals", verb, id]).code == Some(0)))
            .map(|approver| approver.join().unwrap())
    })
}

#[test]
fn retries_join_the_request_and_only_one_runs() {
    let (site, server, agent) = set_up(HELD);
    let other = Agent::new(&site, &server);
    let id = agent.hold(write(1));
    assert_eq!([agent.hold(write(2)), other.hold(write(3))], [id.as_str(); 2]);
    assert_eq!(pending(&site).len(), 1);

    approve(&site, &id);
    let mut outcomes = [&agent, &agent, &other].map(|agent| outcome(&agent.reply()).to_owned());
    outcomes.sort();
    assert_eq!(outcomes, ["allowed", "approval_expired", "approval_expired"]);
    assert_eq!(ran(&server), json!([{"path": "a.txt"}]));
}

#[test]
fn cancelling_the_first_call_leaves_the_request_to_its_retry() {
    let (site, server, agent) = set_up(HELD);
    let id = agent.hold(write(1));
    agent.hold(write(2));
    agent.client.send(cancel(1));
    // The proxy reads in order, so it has seen the cancellation once this is answered.
    agent.ask(crate::harness::request(3, "ping", json!({})));
    approve(&site, &id);
    let reply = agent.reply();
    assert_eq!((&reply["id"], outcome(&reply)), (&json!(2), "allowed"));
    assert_eq!(ran(&server), json!([{"path": "a.txt"}]));
}

#[test]
fn of_approvers_who_race_one_is_heard() {
    let (site, server, agent) = set_up(HELD);
    let mut approved = 0;
    for round in 1..=5 {
        let heard = race(&site, &agent.hold(write(round)), ["approve", "deny", "approve"]);
        assert_eq!(heard.iter().filter(|heard| **heard).count(), 1, "{heard:?}");
        assert_eq!(outcome(&agent.reply()), if heard[1] { "approval_refused" } else { "allowed" });
        approved += usize::from(!heard[1]);
    }
    assert_eq!(server.got("tools/call").len(), approved);
}

#[test]
fn an_approval_that_races_a_cancellation_runs_the_call_once_at_most() {
    for cancel_first in [true, false, true, false] {
        let (site, server, agent) = set_up(HELD);
        let id = agent.hold(write(1));
        if cancel_first {
            agent.client.send(cancel(1));
        }
        let [approved] = race(&site, &id, ["approve"]);
        agent.client.send(cancel(1));
        agent.client.close();
        while agent.client.next_line().is_some() {}
        agent.proxy.exit_code();
        assert!(server.got("tools/call").len() <= usize::from(approved));
    }
}

#[test]
fn a_request_outlives_a_proxy_that_is_killed_during_the_hold() {
    let (site, server, agent) = set_up(HELD);
    let id = agent.hold(write(1));
    agent.proxy.kill();
    assert_eq!(first_pending(&site)["id"], id.as_str());

    let agent = Agent::new(&site, &server);
    assert_eq!(agent.hold(write(1)), id);
    approve(&site, &id);
    assert_eq!(outcome(&agent.reply()), "allowed");
    assert_eq!(ran(&server), json!([{"path": "a.txt"}]));
}

#[test]
fn an_approval_outlives_a_restart_and_so_does_its_spending() {
    let (site, server, agent) = set_up(UNHELD);
    let id = told_to_wait(&agent.ask(write(1)));
    agent.proxy.kill();
    approve(&site, &id);
    for expected in ["allowed", "approval_pending"] {
        assert_eq!(outcome(&Agent::new(&site, &server).ask(write(1))), expected);
    }
    assert_eq!(ran(&server), json!([{"path": "a.txt"}]));
}
