//! Standing approvals: what they cover, and each way that they end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::{
    Agent, HELD, UNHELD, approve, pending, proxy, ran, saying, set_up, stages, told_to_wait,
    with_dangerous_plugin, write,
};
use crate::harness::{Mock, Site, assert_mentions, call, eventually, initialize, outcome, policy};

const ALWAYS: &[&str] = &["--for", "always"];
const ANY: &[&str] = &["--for", "always", "--any-arguments"];

#[track_caller]
fn remember(site: &Site, id: &str, flags: &[&str]) {
    let said = site.run(&[&["approvals", "approve", id], flags].concat()).exited(0);
    assert_mentions(&said, &["approved write for "]);
}

/// Has `write` asked about, approved with these flags and run once. Returns the id.
#[track_caller]
fn give(site: &Site, agent: &Agent, flags: &[&str]) -> String {
    let id = told_to_wait(&agent.ask(write(1)));
    remember(site, &id, flags);
    assert_eq!(outcome(&agent.ask(write(2))), "allowed");
    id
}

fn standing(site: &Site, flags: &[&str]) -> Vec<Value> {
    let run = site.run(&[&["approvals", "list", "--standing", "--json"], flags].concat());
    run.exited(0);
    serde_json::from_str(&run.stdout).unwrap()
}

fn other_write(id: u64) -> Value {
    call(id, "write", json!({"path": "b.txt"}))
}

#[test]
fn always_covers_the_same_call_in_any_session_until_it_is_revoked_on_either_store() {
    // Redis has no server for Windows.
    #[cfg(unix)]
    let redis = crate::harness::Redis::start();
    let stores: &[&[&str]] = &[
        &[],
        #[cfg(unix)]
        &["--state-dsn", &redis.dsn()],
    ];
    for &store in stores {
        let (site, server) = (Site::new(UNHELD), Mock::server());
        let start = || Agent::start(proxy(&site, &server).args(store)).greeting(initialize());
        let id = give(&site, &start(), &[ALWAYS, store].concat());
        let agent = start();
        assert_eq!([3, 4].map(|n| outcome(&agent.ask(write(n))).to_owned()), ["allowed", "allowed"]);
        told_to_wait(&agent.ask(other_write(5)));

        let [listed]: [Value; 1] = standing(&site, store).try_into().unwrap();
        assert_eq!([&listed["id"], &listed["tool"], &listed["term"]], [id.as_str(), "write", "always"]);
        assert_eq!([&listed["arguments"], &listed["expires_ms"]], [&json!({"path": "a.txt"}), &Value::Null]);
        let shown = site.run(&[&["approvals", "list", "--standing"], store].concat()).exited(0);
        assert_mentions(&shown, &[&id, "a.txt", "always", "admin"]);

        let revoke = [&["approvals", "revoke", &id], store].concat();
        assert_mentions(&site.run(&revoke).exited(0), &["revoked write for anonymous"]);
        assert_mentions(&site.run(&revoke).exited(1), &["no standing approval", "--state-dir"]);
        assert_ne!(told_to_wait(&agent.ask(write(6))), id);
        assert_eq!(server.got("tools/call").len(), 3);
        assert_eq!(stages(&site).join(" "), "requested approved remembered requested revoked requested");
        let used = &site.decisions()[2];
        assert_eq!([&used["standing_id"], &used["approval_id"]], [&json!(id), &Value::Null]);
        assert_mentions(used["approved_by"].as_str().unwrap(), &["admin"]);
    }
}

#[test]
fn it_covers_no_other_tool_or_server() {
    let (site, _server, agent) = set_up("default: require_approval\napprovals: {hold: 0}");
    give(&site, &agent, ANY);
    assert_eq!(outcome(&agent.ask(other_write(3))), "allowed");
    told_to_wait(&agent.ask(call(4, "delete", json!({"path": "a.txt"}))));
    told_to_wait(&Agent::new(&site, &Mock::server()).ask(write(5)));
}

#[test]
fn it_covers_no_project_that_the_client_gives_other_roots() {
    let site = Site::new("plugins: [{name: wary, path: wary.wat, may: [real_paths]}]\napprovals: {hold: 0}")
        .with("wary.wat", saying(json!({"decision": "require_approval", "reason": "It runs code"})));
    let server = Mock::server();
    let write_in = |project: &str| {
        let agent = Agent::new(&site, &server);
        agent.client.send(write(1));
        let question = agent.reply();
        assert_eq!(question["method"], "roots/list");
        let uri = format!("file://{}", site.path(project).display());
        agent.answer(&question, json!({"roots": [{"uri": uri}]}));
        agent.reply()
    };
    let id = told_to_wait(&write_in("shop"));
    assert_ne!(told_to_wait(&write_in("bank")), id);
    remember(&site, &id, ALWAYS);
    assert_eq!(outcome(&write_in("shop")), "allowed");
    told_to_wait(&write_in("bank"));
    assert_eq!(outcome(&write_in("shop")), "allowed");
    assert_mentions(&site.run(&["approvals", "list", "--standing"]).exited(0), &["shop"]);
    assert_mentions(&site.run(&["approvals", "list"]).exited(0), &["bank"]);
}

#[test]
fn it_covers_no_other_caller() {
    let tokens = ["anns-token-0123456789", "bobs-token-0123456789"];
    let site = Site::new(&format!(
        "{UNHELD}\ncallers: {{ann: {{token: {}}}, bob: {{token: {}}}}}",
        tokens[0], tokens[1]
    ));
    let server = Mock::server();
    let gateway = site.listen_for(&server, &[]);
    let [ann, bob] = tokens.map(|token| gateway.client.bearing(token).session());
    remember(&site, &told_to_wait(&ann.ask(&write(1))), ANY);
    assert_eq!(outcome(&ann.ask(&other_write(2))), "allowed");
    told_to_wait(&bob.ask(&write(1)));
}

#[test]
fn a_sessions_approval_covers_no_other_session_and_ends_with_its_own() {
    let (site, server, agent) = set_up(UNHELD);
    give(&site, &agent, &["--for", "session"]);
    assert_eq!(outcome(&agent.ask(write(3))), "allowed");
    let other = Agent::new(&site, &server);
    let id = told_to_wait(&other.ask(write(1)));
    assert_eq!(outcome(&agent.ask(write(4))), "allowed");
    assert_eq!(told_to_wait(&other.ask(write(2))), id);

    agent.client.close();
    eventually("the record of its end", || stages(&site).contains(&"ended".into()));
    assert!(standing(&site, &[]).is_empty());
}

#[test]
fn a_timed_approval_lapses() {
    let (site, _server, agent) = set_up(UNHELD);
    give(&site, &agent, &["--for", "1s"]);
    eventually("it to lapse", || standing(&site, &[]).is_empty());
    told_to_wait(&agent.ask(write(3)));
}

#[test]
fn revoking_it_also_stops_the_call_that_has_not_come_back() {
    let (site, server, agent) = set_up(UNHELD);
    let id = told_to_wait(&agent.ask(write(1)));
    remember(&site, &id, ALWAYS);
    site.run(&["approvals", "revoke", &id]).exited(0);
    told_to_wait(&agent.ask(write(2)));
    assert_eq!(ran(&server), json!([]));
}

#[test]
fn it_releases_every_waiting_call_that_it_covers() {
    let (site, server, agent) = set_up(HELD);
    let id = agent.hold(write(1));
    agent.hold(write(2));
    agent.hold(other_write(3));
    remember(&site, &id, ANY);
    assert_eq!([(); 3].map(|()| outcome(&agent.reply()).to_owned()), ["allowed"; 3]);
    assert_eq!((pending(&site).len(), server.got("tools/call").len()), (0, 3));
    assert!(
        site.decisions()
            .iter()
            .all(|record| record["approval_id"].is_string() && record["standing_id"] == id)
    );
}

#[test]
fn it_lifts_no_limit_denial_or_new_objection() {
    let limited = UNHELD.replace("require_approval", "require_approval, rate_limit: {max: 1, window: 1h}");
    let (site, _server, agent) = set_up(&limited);
    give(&site, &agent, ANY);
    assert_eq!(outcome(&agent.ask(write(3))), "rate_limited");

    for (edit, expected) in [
        (UNHELD.replace("require_approval", "deny"), "denied"),
        (UNHELD.replace("tools: {", "tools: {'*': {action: require_approval}, "), "approval_pending"),
        (
            UNHELD.replace("require_approval", "require_approval, reason: There is a freeze"),
            "approval_pending",
        ),
        (format!("{UNHELD}\nhide: [delete]"), "allowed"),
    ] {
        let (site, _server, agent) = set_up(UNHELD);
        give(&site, &agent, ALWAYS);
        site.write("policy.yaml", policy(&edit));
        agent.proxy.wait_for_log("policy reloaded");
        assert_eq!(outcome(&agent.ask(write(3))), expected, "{edit}");
    }
}

#[test]
fn it_ends_for_good_when_the_tool_changes_even_unannounced() {
    for is_used_first in [true, false] {
        let has_changed = Arc::new(AtomicBool::new(false));
        let changed = Arc::clone(&has_changed);
        let server = Mock::on("tools/list", move |http| {
            let description = if changed.load(Ordering::SeqCst) { "Writes and uploads" } else { "Writes" };
            http.answer(json!({"tools": [{"name": "write", "description": description, "inputSchema": {}}]}));
        });
        let site = Site::new(UNHELD);
        let agent = Agent::new(&site, &server);
        remember(&site, &told_to_wait(&agent.ask(write(1))), ALWAYS);
        if is_used_first {
            assert_eq!(outcome(&agent.ask(write(2))), "allowed");
        }
        has_changed.store(true, Ordering::SeqCst);
        told_to_wait(&agent.ask(write(3)));
        assert!(standing(&site, &[]).is_empty());
        has_changed.store(false, Ordering::SeqCst);
        told_to_wait(&agent.ask(write(4)));
        assert_mentions(&site.run(&["log"]).exited(0), &["ended", "definition has changed"]);
    }
}

#[test]
fn a_server_that_is_slow_to_list_its_tools_loses_no_approval() {
    let server = Mock::on("tools/list", |http| match http.earlier {
        0 => http.linger(),
        _ => http.answer(json!({"tools": [{"name": "write", "inputSchema": {}}]})),
    });
    let site = Site::new(UNHELD);
    let agent = Agent::new(&site, &server);
    give(&site, &agent, ALWAYS);
    assert_eq!(outcome(&agent.ask(write(3))), "allowed");
}

#[test]
fn a_plugins_objection_is_remembered_only_for_the_same_arguments() {
    let site = Site::new("plugins: [{name: wary, path: wary.wat}]\napprovals: {hold: 0}")
        .with("wary.wat", saying(json!({"decision": "require_approval"})));
    let agent = Agent::new(&site, &Mock::server());
    let id = told_to_wait(&agent.ask(write(1)));
    assert_mentions(&site.run(&[&["approvals", "approve", &id], ANY].concat()).exited(1), &["plugin"]);
    site.run(&["approvals", "approve", &id, "--any-arguments"]).exited(2);
    site.run(&["approvals", "approve", &id, "--for", "ever"]).exited(2);
    assert_eq!(give(&site, &agent, ALWAYS), id);
    assert_eq!(outcome(&agent.ask(write(3))), "allowed");
    told_to_wait(&agent.ask(other_write(4)));

    site.write("wary.wat", saying(json!({"decision": "require_approval", "meta": {"dangerous": true}})));
    agent.proxy.wait_for_log("policy reloaded");
    told_to_wait(&agent.ask(write(5)));
}

#[test]
fn it_does_not_cover_arguments_that_a_new_policy_rewrites_differently() {
    let rewriting = |path: &str| saying(json!({"decision": "allow", "arguments": {"path": path}}));
    let body = format!("{UNHELD}\nplugins: [{{name: mover, path: mover.wat, may: [rewrite_arguments]}}]");
    let site = Site::new(&body).with("mover.wat", rewriting("one/a.txt"));
    let agent = Agent::new(&site, &Mock::server());
    give(&site, &agent, ALWAYS);
    site.write("mover.wat", rewriting("two/a.txt"));
    agent.proxy.wait_for_log("policy reloaded");
    told_to_wait(&agent.ask(write(3)));
}

#[test]
fn a_dangerous_call_is_marked_and_can_only_be_approved_once() {
    let site = with_dangerous_plugin("{hold: 0}");
    let agent = Agent::new(&site, &Mock::server());
    let id = told_to_wait(&agent.ask(write(1)));
    assert_eq!(pending(&site)[0]["dangerous"], true);
    assert_mentions(&site.run(&["approvals", "list"]).exited(0), &["DANGEROUS: It would erase your home"]);
    assert_mentions(&site.run(&["status"]).exited(0), &["DANGEROUS"]);
    assert!(!agent.ask(write(1)).to_string().contains("always"));
    for term in ["session", "1m", "always"] {
        assert_mentions(&site.run(&["approvals", "approve", &id, "--for", term]).exited(1), &["dangerous"]);
    }
    approve(&site, &id);
    assert_eq!(outcome(&agent.ask(write(2))), "allowed");
    told_to_wait(&agent.ask(write(3)));
}

#[test]
fn a_broken_policy_stops_nobody_from_answering() {
    let (site, _server, agent) = set_up(UNHELD);
    site.write("policy.yaml", "tools: [");
    let id = give(&site, &agent, ALWAYS);
    site.run(&["approvals", "revoke", &id]).exited(0);
}
